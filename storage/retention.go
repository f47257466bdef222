package storage

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Expired returns the start that retention asks for: past the committed records
// that are older than maxAge, and past those that maxBytes of later ones follow.
// A negative limit is none. It moves by whole segments, tables or appends. It takes the lock.
//
// A record's age counts from the later of its timestamp and its arrival, because a producer may choose any timestamp.
func (l *Log) Expired(now time.Time, maxAge time.Duration, maxBytes int64) ids.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	lay := &l.layout
	start, left := lay.start, lay.bytes
	for e := range lay.pieces(lay.start) {
		latest := max(e.MaxTime, e.Arrived)
		left = max(0, left-e.BytesFrom(start))
		old := maxAge >= 0 && now.UnixMilli()-latest > maxAge.Milliseconds()
		surplus := maxBytes >= 0 && left >= maxBytes
		if !old && !surplus {
			break
		}
		start = e.Next
		if start >= lay.committed {
			return lay.committed
		}
	}
	return start
}

// Arrived returns a time by which all that the log holds in [from, next) had
// arrived. It may be as late as the last arrival in the same segment. It takes the lock.
func (l *Log) Arrived(from, next ids.Offset) time.Time {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return time.UnixMilli(l.layout.arrived(from, next))
}
