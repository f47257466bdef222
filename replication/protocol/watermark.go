package protocol

import (
	"slices"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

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
