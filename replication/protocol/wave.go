package protocol

import (
	"sync/atomic"
)

// These are the most partitions for which a node begins such a change in one tick. Writes wait for a handover until the metadata
// has been committed and applied, and the followers have subscribed again. All of that takes longer with each partition that
// moves at once. No write waits for a join, but thousands in one proposal keep every node busy for long.
const (
	handoversPerWave = 100
	joinsPerWave     = 200
)

// wave spreads a node's changes to its partitions over its ticks. It needs no lock.
type wave struct {
	// These count the places that were asked for since the last tick, and those that the tick has kept back.
	handovers, joins atomic.Int64
	// undecided counts the handovers that hold writes and wait for the quorum.
	undecided atomic.Int64
}

// takeHandover reports whether one more handover may begin before the next tick.
// One that only restores the preferred leader takes two places, since the other nodes give that one theirs at the same time.
func (w *wave) takeHandover(urgent bool) bool {
	places := int64(2)
	if urgent {
		places = 1
	}
	return w.handovers.Add(places) <= handoversPerWave
}

// takeJoin reports whether followers may be proposed for one more in-sync set before the next tick.
func (w *wave) takeJoin() bool { return w.joins.Add(1) <= joinsPerWave }

// next begins a wave, and takes the number of proposals that have yet to leave. What waits for the quorum keeps its place, or a
// slow quorum would get all waves as one. What waits for a successor does not, since a slow node must not hold up the others.
func (w *wave) next(unsent int) {
	w.handovers.Store(w.undecided.Load())
	w.joins.Store(int64(unsent))
}
