package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// admit proposes the followers that may join the in-sync set. It needs the lock.
func (t *Tenure) admit(b logstate.Bounds) {
	state := t.r.set.State()
	var add []metadata.Process
	for _, f := range t.followers {
		switch {
		case !t.mayJoin(f, b, state):
		case !t.r.part.ISR.Has(f.node) && t.tooCold(f):
			t.r.wantTick()
		default:
			add = append(add, f.process())
		}
	}
	if len(add) == 0 {
		return
	}
	placed := t.r.belowMinISR() || t.r.set.wave.takeJoin()
	if !placed {
		t.r.wantTick()
		return
	}
	t.alter(metadata.Alter{Add: add})
}

// mayJoin is the rule for joining the in-sync set. A member that has restarted
// passes it again, so that the metadata stops doubting its log. It needs the lock.
func (t *Tenure) mayJoin(f *tracked, b logstate.Bounds, state *metadata.State) bool {
	member := t.r.part.ISR.Has(f.node)
	provenAlready := member && !t.r.part.Restarted.Has(f.node)
	// A new leader's high watermark may lag, but no earlier leader has committed anything above start.
	holdsAllCommitted := f.streaming && f.durable >= max(b.Committed, t.start)
	if provenAlready || !holdsAllCommitted {
		return false
	}
	fitToEnter := state.Admissible(f.process()) && !f.full
	// Writes wait for a member anyway, so it does not matter if that is full or stopping.
	fitToStay := member && state.IsLatest(f.process())
	return fitToEnter || fitToStay
}

// dropLaggards proposes to drop the current followers that have lagged for too long. It needs the lock.
func (t *Tenure) dropLaggards(now time.Duration) {
	set, end := t.r.set, t.r.log.Bounds().End
	var drop metadata.Nodes
	for _, f := range t.followers {
		if !t.r.part.ISR.Has(f.node) || f.durable >= end {
			continue
		}
		t.r.wantTick()
		hasAllThatWasSent := f.streaming && f.durable >= f.next
		leaderIsTheSlowOne := hasAllThatWasSent && !set.clogged(f.node)
		lagsTooLong := now-f.caughtUp > set.State().Settings.ReplicaLagTime
		switch {
		case leaderIsTheSlowOne:
			f.caughtUp = now
		case lagsTooLong, t.sparesFull(f, len(drop), now):
			drop = append(drop, f.node)
		}
	}
	if len(drop) > 0 && t.pending == nil {
		set.cfg.Logger.Warn("dropping followers that lag", "partition", t.r.name(), "followers", drop)
		t.alter(metadata.Alter{Drop: drop})
	}
}
