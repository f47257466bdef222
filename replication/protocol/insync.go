package protocol

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// nearly is the lag within which the high watermark waits for a follower
	// that is not yet in sync. Under steady writes it might else never reach it.
	nearly = 100 * time.Millisecond
	// longAgo is when a follower that has shown nothing was last caught up.
	longAgo = -24 * time.Hour
)

// tracked is a leader's view of one follower.
type tracked struct {
	node    ids.Node
	session Session
	// progress holds for that session's epoch and incarnation. durable is NoOffset until it is known.
	progress

	// caughtUp is the latest time at which the leader's log was no longer than
	// the follower's is now. It moves to markedAt when durable reaches mark.
	caughtUp, markedAt time.Duration
	mark               ids.Offset

	// unanswered is a Follow that came while the leader was unchecked.
	unanswered *Message

	stream
}

func (t *Tenure) follower(n ids.Node) *tracked {
	if t != nil {
		for _, f := range t.followers {
			if f.node == n {
				return f
			}
		}
	}
	return nil
}

func (f *tracked) process() metadata.Process {
	return metadata.Process{Node: f.node, Incarnation: f.session.Incarnation}
}

// apply takes in a change to the partition, or to the nodes.
func (t *Tenure) apply(old *metadata.Partition) {
	p, now := t.r.part, t.r.set.now()
	if t.pending != nil && t.pending.Version != p.Version {
		t.pending = nil
		t.giveUp(old, now)
		t.r.notify(Durable) // for writes that waited on a successor that was refused
	}
	var followers []*tracked
	for _, n := range p.Replicas.Without(p.Leader) {
		f := t.follower(n)
		switch {
		case f == nil:
			f = &tracked{node: n, progress: progress{durable: ids.NoOffset}, caughtUp: longAgo}
		case p.Epoch != old.Epoch:
			if f.durable == t.r.log.Bounds().End {
				f.caughtUp = now
			}
			*f = tracked{node: n, progress: progress{durable: ids.NoOffset}, caughtUp: f.caughtUp}
		}
		if p.ISR.Has(n) && (old.Leader != p.Leader || !old.ISR.Has(n)) {
			f.caughtUp = now
		}
		followers = append(followers, f)
	}
	t.followers = followers
	t.chooseSuccessor(now)
	t.step()
	t.r.wantTick()
}

func (r *Replica) ack(from ids.Node, m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.tenure.follower(from); f != nil && f.streaming && f.session == m.Session {
		r.tenure.progressed(f, m)
	}
}

func (t *Tenure) progressed(f *tracked, m Message) {
	now, end := t.r.set.now(), t.r.log.Bounds().End
	if m.Start > f.start {
		defer t.r.notify(Durable)
	}
	f.progress = progress{durable: max(f.durable, min(m.Durable, f.next)), start: max(f.start, m.Start), full: m.Full}
	switch {
	case f.durable >= end:
		f.caughtUp = now
	case f.mark == 0:
		f.mark, f.markedAt = end, now
	case f.durable >= f.mark:
		f.caughtUp, f.mark, f.markedAt = max(f.caughtUp, f.markedAt), end, now
	}
	t.step()
}

// step draws the consequences of any event.
func (t *Tenure) step() {
	b := t.advance()
	if t.pending == nil {
		t.admit(b)
	}
	if t.r.internal {
		t.chooseSuccessor(t.r.set.now()) // disks fill and empty with no change to the metadata
	}
	if t.successor != ids.NoNode {
		t.stepHandover(b)
	}
}

// waitsFor reports whether the controller could elect a follower: an addition
// counts from when it is proposed, a removal only once it is committed.
func (t *Tenure) waitsFor(f *tracked) bool {
	return t.r.part.ISR.Has(f.node) ||
		t.pending != nil && slices.ContainsFunc(t.pending.Add, func(r metadata.Process) bool { return r.Node == f.node })
}

// advance moves the high watermark.
func (t *Tenure) advance() logstate.Bounds {
	r := t.r
	b := r.log.Bounds()
	mark, floor := b.Durable, b.Durable
	for _, f := range t.followers {
		floor = min(floor, f.durable)
		if t.waitsFor(f) {
			mark = min(mark, f.durable)
		} else if f.durable < mark && f.streaming && r.set.now()-f.caughtUp < nearly && r.set.State().Admissible(f.process()) {
			mark = f.durable
			r.wantTick()
		}
	}
	// Standing still below the minimum is what keeps the eligible replicas complete.
	if mark > b.Committed && len(r.part.ISR) >= r.minISR && !t.unchecked {
		r.log.Commit(mark)
		b.Committed = mark
		t.r.notify(Committed)
		r.wantTick()
	}
	if floor = max(min(floor, b.Committed), 0); floor != r.floor {
		r.floor = floor
		r.wantTick()
	}
	return b
}

// admit proposes the followers that hold every record that may be committed.
func (t *Tenure) admit(b logstate.Bounds) {
	p, state := t.r.part, t.r.set.State()
	var add []metadata.Process
	for _, f := range t.followers {
		member := p.ISR.Has(f.node)
		if member && !p.Restarted.Has(f.node) || !f.streaming || f.durable < max(b.Committed, t.start) {
			continue
		}
		if state.Admissible(f.process()) && !f.full || member && state.IsLatest(f.process()) {
			add = append(add, f.process())
		}
	}
	if len(add) > 0 {
		t.alter(metadata.Alter{Add: add})
	}
}

func (t *Tenure) alter(a metadata.Alter) {
	a.Partition, a.Version = t.r.id, t.r.part.Version
	t.pending = &a
	t.r.propose()
}

func (t *Tenure) dropLaggards(now time.Duration) {
	end := t.r.log.Bounds().End
	var drop metadata.Nodes
	for _, f := range t.followers {
		if !t.r.part.ISR.Has(f.node) || f.durable >= end {
			continue
		}
		t.r.wantTick()
		if clogged := t.r.set.cfg.Clogged; f.streaming && f.durable >= f.next && (clogged == nil || !clogged(Link{Peer: f.node, Leading: true})) {
			f.caughtUp = now // it has all that it was sent, so the leader is the slow one
		} else if now-f.caughtUp > t.r.set.State().Settings.ReplicaLagTime || t.sparesFull(f, len(drop), now) {
			drop = append(drop, f.node)
		}
	}
	if len(drop) > 0 && t.pending == nil {
		t.r.set.cfg.Logger.Warn("dropping followers that lag", "partition", t.r.name(), "followers", drop)
		t.alter(metadata.Alter{Drop: drop})
	}
}
