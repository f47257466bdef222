package protocol

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// nearly is the lag within which the high watermark waits for a follower that is
// not yet in sync. Under steady writes that follower might otherwise never reach it.
const nearly = 100 * time.Millisecond

// waitsFor reports whether the controller could elect a follower: an addition
// counts from when it is proposed, a removal only once it is committed. It needs the lock.
func (t *Tenure) waitsFor(f *tracked) bool {
	if t.r.part.ISR.Has(f.node) {
		return true
	}
	return t.pending != nil && slices.ContainsFunc(t.pending.Add, func(p metadata.Process) bool { return p.Node == f.node })
}

// nearlyCurrent reports whether a follower outside the in-sync set is about to join it. It needs the lock.
func (t *Tenure) nearlyCurrent(f *tracked) bool {
	set := t.r.set
	return f.streaming && set.now()-f.caughtUp < nearly && set.State().Admissible(f.process()) && !t.tooCold(f)
}

// belowMinISR reports whether there are too few current copies for a commit. It needs the lock.
func (r *Replica) belowMinISR() bool { return len(r.part.ISR) < r.minISR }

// advance moves the high watermark and the floor, and returns the log's bounds after that. It needs the lock.
func (t *Tenure) advance() logstate.Bounds {
	r := t.r
	b := r.log.Bounds()
	watermark, floor := b.Durable, b.Durable
	for _, f := range t.followers {
		floor = min(floor, f.durable)
		switch {
		case t.waitsFor(f):
			watermark = min(watermark, f.durable)
		case f.durable < watermark && t.nearlyCurrent(f):
			watermark = f.durable
			r.wantTick() // The wait ends with time, even if the follower falls silent.
		}
	}
	// Standing still below the minimum is what keeps the eligible replicas complete.
	mayCommit := !r.belowMinISR() && !t.unchecked
	if mayCommit && watermark > b.Committed {
		r.log.Commit(watermark)
		b.Committed = watermark
		r.notify(Committed)
		t.tellReaders()
		r.wantTick()
	}
	floor = max(min(floor, b.Committed), 0)
	if floor != r.floor {
		r.floor = floor
		r.wantTick()
	}
	return b
}
