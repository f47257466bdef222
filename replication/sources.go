package replication

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// renewEvery leaves an answer half of the lease to arrive in, with ticks 50 ms apart.
	renewEvery = protocol.LeaseFor * 3 / 10
	// keepWarm is how long after the last request the lease is still renewed. An idle node asks nobody.
	keepWarm = 5 * time.Second
	// lateAfter is how long the quorum may take before the witnesses are asked too.
	lateAfter = 100 * time.Millisecond
	// patience is how long requests wait for a source that is silent. It covers an
	// election, and counts from when the silence began, so that requests do not add it up.
	patience = 2 * time.Second

	// theQuorum stands for the metadata quorum among the sources, which are otherwise nodes.
	theQuorum = ids.NoNode
)

// sources decides when to question those whose answers renew the lease: the quorum, and the witnesses.
type sources struct {
	// used says that a request has relied on the lease since the last tick.
	used atomic.Bool

	mu     sync.Mutex
	usedAt time.Time
	byNode map[ids.Node]*source
	// news is closed and replaced at each answer, and when the metadata changes.
	news chan struct{}
}

// source is the quorum, or a witness.
type source struct {
	due   await.Signal
	asked time.Time
	heard time.Time
	// silentSince is when the oldest question was put that has had no answer, or zero.
	silentSince time.Time
	// needed means that a request has missed this witness since the quorum last answered.
	needed bool
}

func (s *source) silentFor(d time.Duration) bool {
	return !s.silentSince.IsZero() && time.Since(s.silentSince) > d
}

// get needs the lock.
func (ss *sources) get(n ids.Node) *source {
	if ss.byNode[n] == nil {
		ss.byNode[n] = &source{due: await.NewSignal()}
	}
	return ss.byNode[n]
}

// due returns the signal on which a source is to be questioned. It takes the lock.
func (ss *sources) due(n ids.Node) await.Signal {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.get(n).due
}

// use takes no lock, and mostly does not write, since every request calls it.
func (ss *sources) use() {
	if !ss.used.Load() {
		ss.used.Store(true)
	}
}

// nextNews returns a channel that the next announce closes. It takes the lock.
func (ss *sources) nextNews() <-chan struct{} {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.news
}

// announce wakes the requests that wait for a confirmation. It takes the lock.
func (ss *sources) announce() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	close(ss.news)
	ss.news = make(chan struct{})
}

// renew asks again before the lease runs out, while it is in use or the quorum is silent. It takes the lock.
func (ss *sources) renew() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	used := ss.used.Swap(false)
	if used {
		ss.usedAt = time.Now()
	}
	idle := time.Since(ss.usedAt) > keepWarm
	if idle && ss.get(theQuorum).silentSince.IsZero() {
		return
	}
	for n, s := range ss.byNode {
		wanted := n == theQuorum || s.needed
		if wanted && time.Since(s.asked) > renewEvery {
			s.due.Wake()
		}
	}
}

// demand has questions put for a request that came at a moment, and reports
// whether it is worth waiting for the answers. It takes the lock.
func (ss *sources) demand(since time.Time, witnesses metadata.Nodes) (hope bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	quorum := ss.get(theQuorum)
	if quorum.asked.Before(since) {
		quorum.due.Wake()
	}
	if !quorum.silentFor(lateAfter) {
		return true
	}
	for _, n := range witnesses {
		s := ss.get(n)
		s.needed = true
		if s.asked.Before(since) {
			s.due.Wake()
		}
	}
	givenUp := func(n ids.Node) bool { return ss.get(n).silentFor(patience) }
	witnessesMayAnswer := len(witnesses) > 0 && !slices.ContainsFunc(witnesses, givenUp)
	return !givenUp(theQuorum) || witnessesMayAnswer
}

// asking notes that a question is about to be put, and returns the moment. It takes the lock.
func (ss *sources) asking(n ids.Node) time.Time {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.get(n)
	s.asked = time.Now()
	if s.silentSince.IsZero() {
		s.silentSince = s.asked
	}
	return s.asked
}

// answered notes an answer. One from the quorum makes the witnesses needless. It takes the lock.
func (ss *sources) answered(n ids.Node) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	answering := ss.get(n)
	answering.heard = time.Now()
	answering.silentSince = time.Time{}
	if n != theQuorum {
		return
	}
	for _, s := range ss.byNode {
		s.needed = false
		s.silentSince = time.Time{}
	}
}

// quorumIsLate reports whether a question to the quorum has been open for too long. It takes the lock.
func (ss *sources) quorumIsLate() bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.get(theQuorum).silentFor(lateAfter)
}

// quorumAnswers reports whether the quorum has just answered, and is not late with its next answer. It takes the lock.
func (ss *sources) quorumAnswers() bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	quorum := ss.get(theQuorum)
	return time.Since(quorum.heard) < protocol.LeaseFor && !quorum.silentFor(lateAfter)
}
