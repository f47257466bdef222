package storage

import (
	"iter"
	"sort"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// layout knows where each of a log's offsets lies. It does no I/O.
//
//	|---- segments ----|---- tail ----|-- only in memory --|
//	                  cut           staged                end
//	                            |--------- recent ---------|
//
// Its invariants are these:
//
//   - cut <= staged <= end, and start <= committed <= end.
//   - The segments are adjacent and end at cut. Only the last can be open.
//   - The tail covers [cut, staged).
//   - recent ends at end, and begins no later than what is durable.
//   - A segment that is not sealed has its tables in memory, so a truncation never waits for the disk.
//
// It shows the log as the next commit will leave it, not as it is stored. Each
// method that changes a segment or deletes from the tail also puts that edit
// into the backlog, so that memory and catalogue cannot part.
//
// Others read its fields, but only its own methods change them. They all need the log's lock.
// Those that only look are in this file, and the rest in relayout.go.
type layout struct {
	backlog *backlog
	totals  *totals

	start, committed ids.Offset
	cut, staged, end ids.Offset
	bytes            int64 // It is the size of the batches in [start, end).

	segments []*file
	tail     tail
	recent   recent
}

// tail describes the records that a log has in the database.
type tail struct {
	extents []segment.Extent // Each begins at a key of the database.
	bytes   int64
	since   int64 // It began at this time, in Unix milliseconds.
	// A damaged tail cannot be read, and so cannot spill. Appends then go on in
	// the database, since waiting in memory they would close the gate for all logs.
	damaged bool
}

func (lay *layout) hasTail() bool { return lay.cut < lay.staged }

// hasSoundTail reports whether there is a tail that could spill.
func (lay *layout) hasSoundTail() bool { return lay.hasTail() && !lay.tail.damaged }

// tailExtent sums up the tail.
func (lay *layout) tailExtent() segment.Extent {
	sum := segment.Extent{From: lay.cut, Next: lay.cut, MaxTime: record.NoTimestamp}
	for _, e := range lay.tail.extents {
		sum = sum.Join(e)
	}
	return sum
}

// hasTailBelowStart reports whether a part of the tail lies wholly below the log's start.
func (lay *layout) hasTailBelowStart() bool {
	return len(lay.tail.extents) > 0 && lay.tail.extents[0].Next <= lay.start
}

func (lay *layout) hasUnstaged() bool { return lay.staged < lay.end }

// unstaged returns the appends that are only in memory.
func (lay *layout) unstaged() recent { return lay.recent.after(lay.staged) }

// inMemoryFrom is the first offset that can be read from memory.
func (lay *layout) inMemoryFrom() ids.Offset {
	if len(lay.recent) == 0 {
		return lay.end
	}
	return lay.recent[0].From
}

// storable is where a commit would leave the log now. The stored start may not pass the stored end.
func (lay *layout) storable() span { return span{start: min(lay.start, lay.staged), end: lay.staged} }

// isSealed reports whether nothing will be added to a segment or cut from it.
func (lay *layout) isSealed(f *file) bool { return f.Closed && f.Next <= lay.committed }

// needsTables reports whether calls that cannot wait for I/O may look into a segment.
func (lay *layout) needsTables(f *file) bool { return !lay.isSealed(f) || f.From < lay.start }

// openSegment returns the segment that spills go to, or nil.
func (lay *layout) openSegment() *file {
	if n := len(lay.segments); n > 0 && !lay.segments[n-1].Closed {
		return lay.segments[n-1]
	}
	return nil
}

// segmentsAfter returns the segments that end above offset.
func (lay *layout) segmentsAfter(offset ids.Offset) []*file {
	first := sort.Search(len(lay.segments), func(i int) bool { return lay.segments[i].Next > offset })
	return lay.segments[first:]
}

// pieces yields the parts of the log that end above an offset, as finely as memory knows them.
func (lay *layout) pieces(above ids.Offset) iter.Seq[segment.Extent] {
	return func(yield func(segment.Extent) bool) {
		for _, f := range lay.segmentsAfter(above) {
			if f.tables == nil && !yield(f.Extent) {
				return
			}
			for _, t := range f.tables[f.tableAt(above):] {
				if !yield(t.Extent) {
					return
				}
			}
		}
		extents := lay.tail.extents
		first := sort.Search(len(extents), func(i int) bool { return extents[i].Next > above })
		for _, e := range extents[first:] {
			if !yield(e) {
				return
			}
		}
		for _, e := range lay.recent.after(max(above, lay.staged)) {
			if !yield(e.Extent) {
				return
			}
		}
	}
}

// bytesFrom is the size of the batches from offset on. It is exact if they are in memory.
func (lay *layout) bytesFrom(offset ids.Offset) int64 {
	if offset >= lay.inMemoryFrom() {
		return lay.recent.bytesFrom(offset)
	}
	n := lay.recent.bytesFrom(lay.staged)
	for _, e := range lay.tail.extents {
		n += e.BytesFrom(offset)
	}
	for _, f := range lay.segmentsAfter(offset) {
		n += f.bytesFrom(offset)
	}
	return n
}

// arrived returns a time by which all in [from, next) had arrived, in Unix milliseconds.
func (lay *layout) arrived(from, next ids.Offset) (latest int64) {
	for e := range lay.pieces(from) {
		if e.From >= next {
			break
		}
		latest = max(latest, e.Arrived)
	}
	return latest
}
