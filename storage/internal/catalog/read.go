package catalog

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Log is what the catalogue says of a log, short of its tables and its tail.
type Log struct {
	Head
	Epochs   logstate.Epochs
	Snapshot []byte    // of the derived state
	Segments []Segment // ascending
	// Open are the transactions that are open at Committed, ascending. AbortsNext is above the marker of every abort, or 0.
	Open       []logstate.Open
	AbortsNext ids.Offset
}

// each shows visit the entries in [lower, upper), until it returns an error.
func (db *DB) each(lower, upper []byte, visit func(key, value []byte) error) error {
	it, err := db.pebble.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		var value []byte
		value, err = valueAt(it)
		if err == nil {
			err = visit(it.Key(), value)
		}
	}
	return classify(cmp.Or(err, it.Close()))
}

// Logs reads all logs, and checks that each one's parts fit together.
func (db *DB) Logs() (map[ids.Partition]*Log, error) {
	logs := map[ids.Partition]*Log{}
	load := func(key, value []byte) error {
		// The heads are read first, so any other entry must find its log.
		hasLog := len(key) >= prefixSize && (key[0] == kindLog || logs[partitionOf(key)] != nil)
		if !hasLog {
			return fmt.Errorf("%w: catalogue entry %x belongs to no log", segment.ErrDamaged, key)
		}
		l := logs[partitionOf(key)]
		switch key[0] {
		case kindLog:
			l = new(Log)
			logs[partitionOf(key)] = l
			return decode(key, value, headFields, &l.Head)
		case kindEpochs:
			return decode(key, value, (*logstate.Epochs).Fields, &l.Epochs)
		case kindDerived:
			l.Snapshot = bytes.Clone(value)
			return nil
		case kindOpen:
			l.Open = append(l.Open, logstate.Open{})
			return decode(key, value, openFields, &l.Open[len(l.Open)-1])
		default:
			l.Segments = append(l.Segments, Segment{})
			return decode(key, value, segmentFields, &l.Segments[len(l.Segments)-1])
		}
	}
	for _, kind := range []byte{kindLog, kindEpochs, kindDerived, kindOpen, kindSegment} {
		if err := db.each([]byte{kind}, []byte{kind + 1}, load); err != nil {
			return nil, err
		}
	}
	for p, l := range logs {
		slices.SortFunc(l.Segments, func(a, b Segment) int { return cmp.Compare(a.From, b.From) })
		if !l.whole() {
			return nil, fmt.Errorf("%w: the catalogue has a hole in partition %v", segment.ErrDamaged, p)
		}
	}
	return logs, db.findLastAborts(logs)
}

// whole reports whether the segments and the tail cover the log without a gap.
func (l *Log) whole() bool {
	at := l.Tail.From
	for _, s := range slices.Backward(l.Segments) {
		if s.Next != at {
			return false
		}
		at = s.From
	}
	return at <= l.Start && l.Start <= l.Committed && l.Committed <= l.Tail.Next
}

// Tables returns a segment's tables, in rising order.
func (db *DB) Tables(p ids.Partition, s Segment) ([]segment.Table, error) {
	var tables []segment.Table
	err := db.each(key(kindTable, p, uint64(s.ID), 0), key(kindTable, p, uint64(s.ID), last), func(key, value []byte) error {
		// Arrival is stored for a whole segment only.
		tables = append(tables, segment.Table{Extent: segment.Extent{Arrived: s.Arrived}})
		return decode(key, value, tableFields, &tables[len(tables)-1])
	})
	if err != nil {
		return nil, err
	}
	at := s.From
	for _, t := range tables {
		if t.From == at {
			at = t.Next
		}
	}
	if at != s.Next {
		return nil, fmt.Errorf("%w: the catalogue lacks offset %d of segment %v", segment.ErrDamaged, at, s.ID)
	}
	return tables, nil
}

// ScanTail shows visit a tail's batches that end in (from, next], until it
// returns false. A batch is valid only during the call.
func (db *DB) ScanTail(p ids.Partition, from, next ids.Offset, visit func(record.Batch) bool) (err error) {
	it, err := db.pebble.NewIter(&pebble.IterOptions{LowerBound: key(kindTail, p, 0), UpperBound: key(kindTail, p, uint64(next))})
	if err != nil {
		return err
	}
	defer func() { err = classify(cmp.Or(it.Close(), err)) }()
	found := it.SeekLT(key(kindTail, p, uint64(from+1)))
	if !found {
		return fmt.Errorf("%w: the tail lacks offset %d", segment.ErrDamaged, from)
	}
	var piece record.Batches
	for more := true; more; {
		value, err := valueAt(it)
		if err != nil {
			return err
		}
		// Only the next key tells where this value ends, and stepping there frees it.
		piece = append(piece[:0], value...)
		end := next
		more = it.Next()
		if more {
			end = ids.Offset(binary.BigEndian.Uint64(it.Key()[prefixSize:]))
		}
		for b := range piece.All() {
			if b.NextOffset() <= from || b.NextOffset() > end {
				continue
			}
			wantsMore := visit(b)
			if !wantsMore {
				return nil
			}
		}
	}
	return nil
}

// classify gives the errors by which Pebble reports corruption the mark of damage.
func classify(err error) error {
	if pebble.IsCorruptionError(err) && !errors.Is(err, segment.ErrDamaged) {
		return fmt.Errorf("%w: %w", segment.ErrDamaged, err)
	}
	return err
}
