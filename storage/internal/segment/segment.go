// Package segment owns the files that hold a log's history. A segment file is
// a row of sstables. It says nothing about itself: where its tables lie and
// which of their offsets count is for the catalogue to say.
package segment

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/pages"
)

// ErrDamaged marks stored bytes that are missing or not what was written.
var ErrDamaged = errors.New("stored data is damaged")

// ID names a segment file. It is drawn at random, so no name is used twice.
type ID uint64

const suffix = ".seg"

func (id ID) String() string { return fmt.Sprintf("%016x%s", uint64(id), suffix) }

func parseID(name string) (ID, bool) {
	n, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 16, 64)
	return ID(n), err == nil && ID(n).String() == name
}

// Extent sums up the batches that end in (From, Next].
type Extent struct {
	From, Next ids.Offset
	Bytes      int64
	MaxTime    int64 // No record is later. After a truncation there may be none that is this late.
	// Arrived is a time by which all the batches had reached the cluster, in Unix milliseconds.
	Arrived int64
}

// Measure returns the extent of the batches that a log holds in [from, next).
func Measure(from, next ids.Offset, batches iter.Seq[record.Batch]) Extent {
	e := Extent{From: from, Next: next, MaxTime: record.NoTimestamp}
	for b := range batches {
		e.count(b)
	}
	return e
}

func (e *Extent) count(b record.Batch) {
	e.Bytes += int64(len(b))
	e.MaxTime = max(e.MaxTime, b.MaxTimestamp())
}

// Join returns e followed by next.
func (e Extent) Join(next Extent) Extent {
	return Extent{
		From:    e.From,
		Next:    next.Next,
		Bytes:   e.Bytes + next.Bytes,
		MaxTime: max(e.MaxTime, next.MaxTime),
		Arrived: max(e.Arrived, next.Arrived),
	}
}

// BytesFrom estimates the bytes at and above offset, as if all records were of one size.
func (e Extent) BytesFrom(offset ids.Offset) int64 {
	switch {
	case offset <= e.From:
		return e.Bytes
	case offset >= e.Next:
		return 0
	}
	return int64(float64(e.Bytes) * float64(e.Next-offset) / float64(e.Next-e.From))
}

// Table is one sstable in a segment file.
type Table struct {
	Extent
	Pos, Size int64
	// FooterSum covers the one part of an sstable that has no checksum of its own.
	FooterSum uint32
}

// End is where a later write may begin: at a page, so that it never rewrites one of this table.
func (t Table) End() int64 { return pages.Round(t.Pos + t.Size) }
