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
)

// handover moves a leadership so that no write is in doubt. The leader holds
// new writes, waits until the successor has all that it has, and proposes.
// From then on only the metadata can let it go on, unless the quorum is lost
// just then: writes resume, and those in flight when it returns are in doubt.
type handover struct {
	successor ids.Node
	urgent    bool
	notBefore time.Duration
	holding   bool
	heldSince time.Duration
	// proposedEnd is where the log ended when the successor was proposed.
	proposedEnd ids.Offset
}

// resigning reports whether a successor has been proposed, and so may lead already.
func (t *Tenure) resigning() bool { return t.pending != nil && t.pending.Successor != nil }

// safeEnd is the offset from which a write counts only when it is committed.
func (t *Tenure) safeEnd() ids.Offset {
	if t.resigning() {
		return t.proposedEnd
	}
	return math.MaxInt64
}

func (t *Tenure) chooseSuccessor(now time.Duration) {
	if t.resigning() {
		return
	}
	successor, urgent := t.avoidFull(t.r.set.State().Successor(t.r.part))
	if successor == t.successor && urgent == t.urgent {
		return
	}
	t.release(t.r.part)
	t.successor, t.urgent, t.notBefore = successor, urgent, now
	if !urgent {
		t.notBefore += settleFor
	}
}

func (t *Tenure) stepHandover(b logstate.Bounds) {
	r, f, now := t.r, t.follower(t.successor), t.r.set.now()
	r.wantTick()
	if t.resigning() {
		r.set.lease.wanted.Store(true)
		if !r.set.quorum.Load() && now-t.heldSince > strandedAfter {
			t.release(r.part)
		}
		return
	}
	if !t.holding {
		due := t.pending == nil && now >= t.notBefore && !t.takingOver()
		worthwhile := t.urgent || r.set.reaches(t.successor)
		if !due || !worthwhile || !t.keepingUp(b, now) {
			return
		}
		r.set.lease.wanted.Store(true)
		if !r.set.quorum.Load() {
			return
		}
		t.holding, t.heldSince = true, now
	}
	settled := b.Committed == b.End || len(r.part.ISR) < r.minISR
	switch {
	case t.pending == nil && settled && b.Durable == b.End && f.durable == b.End && r.set.State().IsLatest(f.process()):
		t.proposedEnd = b.End
		t.alter(metadata.Alter{Successor: new(f.process())})
		t.queue(f) // with the high watermark, so that it can serve at once
	case now-t.heldSince > holdFor:
		t.giveUp(r.part, now)
	}
}

// keepingUp reports whether a handover stands a chance.
func (t *Tenure) keepingUp(b logstate.Bounds, now time.Duration) bool {
	for _, f := range t.followers {
		if t.waitsFor(f) && f.durable < b.End && (!f.streaming || now-f.caughtUp > holdFor) {
			return false
		}
	}
	return t.follower(t.successor).streaming
}

// giveUp lets writes go on after a handover that came to nothing.
func (t *Tenure) giveUp(p *metadata.Partition, now time.Duration) {
	if t.holding {
		t.notBefore = now + min(2*(now-t.heldSince), restFor)
		t.release(p)
	}
}

func (t *Tenure) release(p *metadata.Partition) {
	if !t.holding {
		return
	}
	t.holding = false
	t.r.notify(Released)
	if p.Move != nil {
		t.r.set.work.notePause(p.Move.Job, t.r.set.now()-t.heldSince)
	}
}
