package records

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// latencyWindow is how long one histogram takes values. Two are kept.
const latencyWindow = time.Second

// latencies remembers the durations of the last second or two.
type latencies struct {
	mu      sync.Mutex
	windows *hdrhistogram.WindowedHistogram // microseconds
	turned  time.Time
}

func newLatencies() *latencies {
	return &latencies{windows: hdrhistogram.NewWindowed(2, 1, time.Minute.Microseconds(), 2)}
}

// record takes the lock.
func (l *latencies) record(now time.Time, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turn(now)
	_ = l.windows.Current.RecordValue(min(d, time.Minute).Microseconds()) // in range
}

// p99 takes the lock.
func (l *latencies) p99(now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turn(now)
	return time.Duration(l.windows.Merge().ValueAtQuantile(99)) * time.Microsecond
}

// turn forgets the windows that have passed. It needs the lock.
func (l *latencies) turn(now time.Time) {
	for range min(now.Sub(l.turned)/latencyWindow, 2) {
		l.windows.Rotate()
		l.turned = now
	}
}
