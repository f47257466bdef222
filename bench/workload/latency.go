package workload

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Slot is the resolution of a window's timeline.
const Slot = 100 * time.Millisecond

// Latency sorts records into windows by when they were due, so that a record
// that waits out a stall counts for the time in which the stall began.
type Latency struct {
	born    time.Time
	mu      sync.Mutex
	windows []*Window
}

// Window holds the latencies of the records that were due in a span of time.
// Its figures are final once those records have all been answered.
type Window struct {
	latency   *Latency
	from, to  time.Duration
	histogram *hdrhistogram.Histogram // in microseconds
	slowest   []time.Duration
}

// Open starts a window now.
func (l *Latency) Open() *Window {
	w := &Window{latency: l, from: time.Since(l.born), to: math.MaxInt64, histogram: hdrhistogram.New(1, time.Hour.Microseconds(), 3)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.windows = append(l.windows, w)
	return w
}

func (l *Latency) record(due, now time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.windows {
		if due < w.from || due >= w.to {
			continue
		}
		_ = w.histogram.RecordValue(min(now-due, time.Hour).Microseconds()) // It is in range.
		slot := int((due - w.from) / Slot)
		for len(w.slowest) <= slot {
			w.slowest = append(w.slowest, 0)
		}
		w.slowest[slot] = max(w.slowest[slot], now-due)
	}
}

// Close ends the window now.
func (w *Window) Close() {
	w.latency.mu.Lock()
	defer w.latency.mu.Unlock()
	w.to = time.Since(w.latency.born)
}

// Count is the number of records in the window.
func (w *Window) Count() int64 {
	w.latency.mu.Lock()
	defer w.latency.mu.Unlock()
	return w.histogram.TotalCount()
}

// Percentile takes p from 0 to 100, which is the maximum.
func (w *Window) Percentile(p float64) time.Duration {
	w.latency.mu.Lock()
	defer w.latency.mu.Unlock()
	return time.Duration(w.histogram.ValueAtPercentile(p)) * time.Microsecond
}

// Timeline gives the worst latency of each Slot, or 0 where no record was due.
func (w *Window) Timeline() []time.Duration {
	w.latency.mu.Lock()
	defer w.latency.mu.Unlock()
	return slices.Clone(w.slowest)
}
