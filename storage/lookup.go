package storage

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Position is a record that a lookup by time has found.
type Position struct {
	Offset    ids.Offset // It is NoOffset if there is none.
	Timestamp int64
	Epoch     ids.Epoch
}

func noPosition() Position {
	return Position{Offset: ids.NoOffset, Timestamp: record.NoTimestamp, Epoch: ids.NoEpoch}
}

// OffsetForTime returns the first record below limit whose timestamp is at least ms. It takes the lock.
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

// MaxTimestamp returns the first of the records below limit with the latest timestamp. It takes the lock.
func (l *Log) MaxTimestamp(limit ids.Offset) (Position, error) {
	best := noPosition()
	candidates, err := l.candidates(0, limit)
	// An extent's time may belong to a record that is out of range, so the
	// most promising is searched first, and others only while they could win.
	slices.SortStableFunc(candidates, func(a, b segment.Extent) int { return cmp.Compare(b.MaxTime, a.MaxTime) })
	for _, e := range candidates {
		toWin := func() int64 {
			// Of two records with the same timestamp, the earlier one wins.
			precedesBest := e.From < best.Offset && best.Offset >= e.Next
			if precedesBest {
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

// candidates returns the parts of [Start, limit) that may hold a record as late as ms. It takes the lock.
func (l *Log) candidates(ms int64, limit ids.Offset) ([]segment.Extent, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return nil, ErrClosed
	}
	var found []segment.Extent
	for e := range l.layout.pieces(l.layout.start) {
		e.From = max(e.From, l.layout.start)
		e.Next = min(e.Next, limit)
		if e.From < e.Next && e.MaxTime >= ms {
			found = append(found, e)
		}
	}
	return found, nil
}

// search shows visit the records of an extent that are as late as least says at the time. It takes the lock.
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
