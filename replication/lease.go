package replication

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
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
	// reconsider is how often a request that waits for a confirmation looks again without news.
	reconsider = 10 * time.Millisecond

	// theQuorum stands for the metadata quorum among the sources, which are otherwise nodes.
	theQuorum = ids.NoNode

	askWitness peer.Method[protocol.Question, protocol.Testimony] = "witness"
)

// lease schedules the questions whose answers confirm this node's leaderships. See protocol.LeaseFor.
type lease struct {
	// used says that a request has relied on the lease since the last tick.
	used atomic.Bool

	mu      sync.Mutex
	usedAt  time.Time
	sources map[ids.Node]*source
	// news is closed and replaced at each answer, and when the metadata changes.
	news chan struct{}
}

// source is the quorum, or a witness.
type source struct {
	wake  chan struct{}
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

func (l *lease) init() { l.sources, l.news = map[ids.Node]*source{}, make(chan struct{}) }

// source needs the lock.
func (l *lease) source(n ids.Node) *source {
	if l.sources[n] == nil {
		l.sources[n] = &source{wake: make(chan struct{}, 1)}
	}
	return l.sources[n]
}

func (l *lease) use() {
	if !l.used.Load() {
		l.used.Store(true)
	}
}

func (l *lease) next() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.news
}

func (l *lease) announce() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.news)
	l.news = make(chan struct{})
}

// renew asks again before the lease runs out, while it is in use or the quorum is silent.
func (l *lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.used.Swap(false) {
		l.usedAt = time.Now()
	}
	if time.Since(l.usedAt) > keepWarm && l.source(theQuorum).silentSince.IsZero() {
		return
	}
	for n, s := range l.sources {
		if (n == theQuorum || s.needed) && time.Since(s.asked) > renewEvery {
			nudge(s.wake)
		}
	}
}

// demand has questions put for a request that came at a moment, and reports whether it is worth waiting for the answers.
func (l *lease) demand(since time.Time, witnesses metadata.Nodes) (hope bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	quorum := l.source(theQuorum)
	if quorum.asked.Before(since) {
		nudge(quorum.wake)
	}
	if !quorum.silentFor(lateAfter) {
		return true
	}
	for _, n := range witnesses {
		s := l.source(n)
		s.needed = true
		if s.asked.Before(since) {
			nudge(s.wake)
		}
	}
	givenUp := func(n ids.Node) bool { return l.source(n).silentFor(patience) }
	witnessesMay := len(witnesses) > 0 && !slices.ContainsFunc(witnesses, givenUp)
	return !givenUp(theQuorum) || witnessesMay
}

// asking notes that a question is about to be put, and returns the moment.
func (l *lease) asking(n ids.Node) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.source(n)
	s.asked = time.Now()
	if s.silentSince.IsZero() {
		s.silentSince = s.asked
	}
	return s.asked
}

func (l *lease) answered(n ids.Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.source(n).heard, l.source(n).silentSince = time.Now(), time.Time{}
	if n == theQuorum {
		for _, s := range l.sources {
			s.needed, s.silentSince = false, time.Time{}
		}
	}
}

// quorumAnswers reports whether the quorum has just answered, and is not late with its next answer.
func (l *lease) quorumAnswers() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	quorum := l.source(theQuorum)
	return time.Since(quorum.heard) < protocol.LeaseFor && !quorum.silentFor(lateAfter)
}

// confirm returns nil once the tenure may answer a request that came at a moment. Any error is an ErrNotLeader.
func (m *Manager) confirm(ctx context.Context, tenure *protocol.Tenure, since time.Time) error {
	m.lease.use()
	if _, err := tenure.Confirm(since); err == nil {
		return nil
	}
	for {
		news := m.lease.next()
		missing, err := tenure.Confirm(since)
		switch {
		case errors.Is(err, protocol.ErrTakingOver):
		case !errors.Is(err, protocol.ErrUnconfirmed), !m.lease.demand(since, missing):
			return err
		}
		select {
		case <-news:
		case <-time.After(reconsider):
		case <-ctx.Done():
			return protocol.ErrUnconfirmed
		}
	}
}

// question puts one question at a time to a source, whenever it is woken.
func (m *Manager) question(ctx context.Context, n ids.Node) {
	m.lease.mu.Lock()
	wake := m.lease.source(n).wake
	m.lease.mu.Unlock()
	for {
		select {
		case <-wake:
		case <-ctx.Done():
			return
		}
		if m.ask(ctx, n, m.lease.asking(n)) {
			m.lease.answered(n)
			m.lease.announce()
			m.tellOfQuorum()
		}
	}
}

func (m *Manager) ask(ctx context.Context, n ids.Node, asked time.Time) (answered bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if n == theQuorum {
		if m.cfg.Metadata.Sync(ctx) != nil {
			return false
		}
		m.set.Apply(m.cfg.Metadata.State())
		m.set.Vouch(asked)
		return true
	}
	testimony, err := askWitness.Call(ctx, m.cfg.Transport, n, m.set.Question(n))
	if _, unknownMethod := errors.AsType[*peer.RemoteError](err); unknownMethod {
		return m.set.Prod(n)
	}
	if err == nil {
		m.set.Witnessed(n, asked, testimony)
	}
	return err == nil
}

func (m *Manager) testify(_ context.Context, q protocol.Question) (protocol.Testimony, error) {
	return m.set.Testify(q), nil
}

// tellOfQuorum goes by answers, since a learner goes on believing in a leader that has died.
func (m *Manager) tellOfQuorum() { m.set.SetQuorum(m.lease.quorumAnswers()) }

// renewForHandovers gets news of the quorum for the handovers that wait for it.
func (m *Manager) renewForHandovers() {
	if m.set.WantsQuorum() {
		m.lease.use()
		m.lease.renew()
	}
}
