package storage

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Position is a record that a lookup by time has found.
type Position struct {
	Offset    ids.Offset // NoOffset if there is none
	Timestamp int64
	Epoch     ids.Epoch
}

func noPosition() Position {
	return Position{Offset: ids.NoOffset, Timestamp: record.NoTimestamp, Epoch: ids.NoEpoch}
}

// OffsetForTime returns the first record below limit whose timestamp is at least ms.
func (l *Log) OffsetForTime(ms int64, limit ids.Offset) (Position, error) {
	found := noPosition()
	candidates, err := l.candidates(ms, limit)
	for _, e := range candidates {
		err = l.search(e, func() int64 { return ms }, func(p Position) error {
			found = p
			return errStop
		})
		if err != nil || found.Offset != ids.NoOffset {
			break
		}
	}
	return found, err
}

// MaxTimestamp returns the first of the records below limit with the latest timestamp.
func (l *Log) MaxTimestamp(limit ids.Offset) (Position, error) {
	best := noPosition()
	candidates, err := l.candidates(0, limit)
	// An extent's time may belong to a record that is out of range, so the
	// most promising is searched first, and others only while they could win.
	slices.SortStableFunc(candidates, func(a, b segment.Extent) int { return cmp.Compare(b.MaxTime, a.MaxTime) })
	for _, e := range candidates {
		toWin := func() int64 {
			if e.From < best.Offset && best.Offset >= e.Next {
				return best.Timestamp
			}
			return best.Timestamp + 1
		}
		err = l.search(e, toWin, func(p Position) error {
			best = p
			return nil
		})
		if err != nil {
			return noPosition(), err
		}
	}
	return best, err
}

// candidates returns the parts of [Start, limit) that may hold a record as late as ms.
func (l *Log) candidates(ms int64, limit ids.Offset) ([]segment.Extent, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return nil, ErrClosed
	}
	var found []segment.Extent
	for e := range l.pieces(l.start) {
		if e.From, e.Next = max(e.From, l.start), min(e.Next, limit); e.From < e.Next && e.MaxTime >= ms {
			found = append(found, e)
		}
	}
	return found, nil
}

// search shows visit the records of an extent that are as late as least says at the time.
func (l *Log) search(e segment.Extent, least func() int64, visit func(Position) error) error {
	if e.MaxTime < least() {
		return nil
	}
	return l.scan(e.From, e.Next, func(b record.Batch) error {
		if e.MaxTime < least() {
			return errStop
		}
		if b.MaxTimestamp() < least() {
			return nil
		}
		return b.Each(func(r record.Record) error {
			if r.Offset < e.From || r.Timestamp < least() {
				return nil
			}
			return visit(Position{Offset: r.Offset, Timestamp: r.Timestamp, Epoch: b.Epoch()})
		})
	})
}

// Expired returns the start that retention asks for: past the committed records
// that are older than maxAge, and past those that maxBytes of later ones
// follow. A negative limit is none. It moves by whole segments, tables or appends.
//
// A record's age counts from the later of its timestamp and its arrival, because a producer may choose any timestamp.
func (l *Log) Expired(now time.Time, maxAge time.Duration, maxBytes int64) ids.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	start, left := l.start, l.bytes
	for e := range l.pieces(l.start) {
		latest := max(e.MaxTime, e.Arrived)
		left = max(0, left-e.BytesFrom(start))
		old := maxAge >= 0 && now.UnixMilli()-latest > maxAge.Milliseconds()
		if !old && (maxBytes < 0 || left < maxBytes) {
			break
		}
		if start = e.Next; start >= l.committed {
			return l.committed
		}
	}
	return start
}

// Arrived returns a time by which all that the log holds in [from, next) had
// arrived. It may be as late as the last arrival in the same segment.
func (l *Log) Arrived(from, next ids.Offset) time.Time {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return time.UnixMilli(l.arrived(from, next))
}

// arrived is Arrived in Unix milliseconds, for a caller that holds the lock.
func (l *Log) arrived(from, next ids.Offset) (latest int64) {
	for e := range l.pieces(from) {
		if e.From >= next {
			break
		}
		latest = max(latest, e.Arrived)
	}
	return latest
}
