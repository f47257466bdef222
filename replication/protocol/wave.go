package protocol

import (
	"sync/atomic"
)

// waveSize is how many handovers a node begins in one tick. Writes are held until the metadata has been committed and applied,
// and then wait until the followers have subscribed again. All of that takes longer with each partition that moves at once.
const waveSize = 100

// wave spreads the handovers of a node over its ticks. It needs no lock.
type wave struct {
	// taken counts the places that were asked for since the last tick, and those that the tick has kept back.
	taken atomic.Int64
	// undecided counts the handovers that hold writes and wait for the quorum.
	undecided atomic.Int64
}

// join reports whether one more handover may begin before the next tick.
func (w *wave) join() bool { return w.taken.Add(1) <= waveSize }

// next begins a wave. Handovers that wait for the quorum keep their places, or a slow quorum would get all waves as one.
// Those that wait for a successor do not, since a slow node must not hold up the handovers to others.
func (w *wave) next() { w.taken.Store(w.undecided.Load()) }
