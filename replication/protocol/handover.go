package protocol

import (
	"math"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// settleFor is how long a preferred leader is left in sync before it gets
	// its leadership back, so that a node that has just started is warm.
	settleFor = 2 * time.Second
	// holdFor is how long writes are held for a successor that is slow to catch up.
	holdFor = 500 * time.Millisecond
	// restFor is how long writes then flow before the next try.
	restFor = time.Second
	// strandedAfter is how long writes are held for a proposal that finds no quorum. It covers an election.
	strandedAfter = 2 * time.Second
	// abdicateFor is how long handovers wait for their node to give up the controller's role.
	abdicateFor = 250 * time.Millisecond
)

// handover moves a leadership so that no write is in doubt. The leader holds
// new writes, waits until the successor has all that it has, and proposes.
// From then on only the metadata can let it go on, unless the quorum is lost
// just then: writes resume, and those in flight when it returns are in doubt.
type handover struct {
	// successor is the replica that should lead instead, or NoNode.
	successor ids.Node
	// urgent is false if the handover only restores the preferred leader.
	urgent bool
	// notBefore is the earliest time for the next attempt.
	notBefore time.Duration
	// holding is true while new writes are held, as they have been since heldSince.
	holding   bool
	heldSince time.Duration
	// proposedEnd is where the log ended when the successor was proposed.
	proposedEnd ids.Offset
	// undecided is true from then until writes are released. The wave counts such handovers.
	undecided bool
}

// resigning reports whether a successor has been proposed, and so may lead already. It needs the lock.
func (t *Tenure) resigning() bool { return t.pending != nil && t.pending.Successor != nil }

// safeEnd is the offset from which a write counts only when it is committed. It needs the lock.
func (t *Tenure) safeEnd() ids.Offset {
	if t.resigning() {
		return t.proposedEnd
	}
	return math.MaxInt64
}

// chooseSuccessor decides who should lead instead, if anyone. It does not go back on a proposal. It needs the lock.
func (t *Tenure) chooseSuccessor(now time.Duration) {
	if t.resigning() {
		return
	}
	successor, urgent := t.avoidFull(t.r.set.State().Successor(t.r.part))
	if successor == t.successor && urgent == t.urgent {
		return
	}
	t.release(t.r.part)
	t.successor = successor
	t.urgent = urgent
	t.notBefore = now
	if !urgent {
		t.notBefore += settleFor
	}
}

// stepHandover takes the handover as far as it can go at this moment. It needs the lock.
func (t *Tenure) stepHandover(b logstate.Bounds) {
	r, f, now := t.r, t.follower(t.successor), t.r.set.now()
	r.wantTick()
	if t.resigning() {
		r.set.lease.wanted.Store(true)
		stranded := !r.set.quorum.Load() && now-t.heldSince > strandedAfter
		if stranded {
			t.release(r.part)
		}
		return
	}
	if !t.holding {
		if !t.mayBeginHandover(b, now) {
			return
		}
		r.set.lease.wanted.Store(true)
		if !r.set.quorum.Load() {
			return
		}
		placed := r.set.wave.takeHandover(t.urgent)
		if !placed {
			return
		}
		t.holding = true
		t.heldSince = now
	}
	switch {
	case t.mayPropose(f, b):
		t.proposedEnd = b.End
		t.undecided = true
		r.set.wave.undecided.Add(1)
		t.alter(metadata.Alter{Successor: new(f.process())})
		t.queue(f) // The successor gets the high watermark, so that it can serve at once.
	case now-t.heldSince > holdFor:
		t.giveUp(r.part, now)
	}
}

// mayBeginHandover reports whether it is time to hold writes, provided that the quorum answers. It needs the lock.
func (t *Tenure) mayBeginHandover(b logstate.Bounds, now time.Duration) bool {
	due := t.pending == nil && now >= t.notBefore && !t.takingOver()
	worthwhile := t.urgent || t.r.set.reaches(t.successor)
	// The quorum commits nothing while its leader changes, so writes would be held for that long too.
	roleGoesFirst := t.r.set.abdicating() && now-t.notBefore < abdicateFor
	return due && worthwhile && !roleGoesFirst && t.keepingUp(b, now)
}

// mayPropose reports whether the successor could take over and leave no write in doubt. It needs the lock.
func (t *Tenure) mayPropose(successor *tracked, b logstate.Bounds) bool {
	// Below the minimum nothing more can be committed, so there is no use in waiting for that.
	settled := b.Committed == b.End || t.r.belowMinISR()
	bothHaveAll := b.Durable == b.End && successor.durable == b.End
	return t.pending == nil && settled && bothHaveAll && t.r.set.State().IsLatest(successor.process())
}

// keepingUp reports whether a handover stands a chance. It needs the lock.
func (t *Tenure) keepingUp(b logstate.Bounds, now time.Duration) bool {
	for _, f := range t.followers {
		holdsUpCommits := t.waitsFor(f) && f.durable < b.End
		farBehind := !f.streaming || now-f.caughtUp > holdFor
		if holdsUpCommits && farBehind {
			return false
		}
	}
	return t.follower(t.successor).streaming
}

// giveUp lets writes go on after a handover that came to nothing. It needs the lock.
func (t *Tenure) giveUp(p *metadata.Partition, now time.Duration) {
	if t.holding {
		t.notBefore = now + min(2*(now-t.heldSince), restFor)
		t.release(p)
	}
}

// release stops holding writes, and notes for the partition's job how long they were held. It needs the lock.
func (t *Tenure) release(p *metadata.Partition) {
	if !t.holding {
		return
	}
	t.holding = false
	if t.undecided {
		t.undecided = false
		t.r.set.wave.undecided.Add(-1)
	}
	t.r.notify(Released)
	if p.Move != nil {
		t.r.set.work.notePause(p.Move.Job, t.r.set.now()-t.heldSince)
	}
}
