package storage

import (
	"iter"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// file is a segment of a log.
type file struct {
	catalog.Segment
	// tables is nil while it is only in the database, so that neither memory
	// nor the time to open a store grows with every table ever written.
	tables  []segment.Table
	edited  uint64      // the commit that stores its latest change
	used    atomic.Bool // read since the last sweep
	dropped bool
	wasted  bool // the last sweep found most of it below the log's start
}

// tableAt returns the index of the table that covers offset.
func (f *file) tableAt(offset ids.Offset) int {
	return sort.Search(len(f.tables), func(i int) bool { return f.tables[i].Next > offset })
}

// add takes a table that was appended to the file.
func (f *file) add(t segment.Table) {
	if len(f.tables) == 0 {
		f.Extent = t.Extent
	} else {
		f.Extent = f.Join(t.Extent)
	}
	f.tables, f.Size = append(f.tables, t), t.End()
}

// nextPos is where the next table goes.
func (f *file) nextPos() int64 {
	if len(f.tables) == 0 {
		return 0
	}
	return f.tables[len(f.tables)-1].End()
}

func (f *file) bytesFrom(offset ids.Offset) int64 {
	if f.tables == nil || offset <= f.From || offset >= f.Next {
		return f.BytesFrom(offset)
	}
	var n int64
	for _, t := range f.tables[f.tableAt(offset):] {
		n += t.BytesFrom(offset)
	}
	return n
}

// sealed reports whether nothing will be added to a segment or cut from it.
func (l *Log) sealed(f *file) bool { return f.Closed && f.Next <= l.committed }

// needsTables reports whether calls that cannot wait for I/O may look into a segment.
func (l *Log) needsTables(f *file) bool { return !l.sealed(f) || f.From < l.start }

// openSegment returns the segment that spills go to, or nil.
func (l *Log) openSegment() *file {
	if n := len(l.segments); n > 0 && !l.segments[n-1].Closed {
		return l.segments[n-1]
	}
	return nil
}

func (l *Log) closeSegment() {
	if f := l.openSegment(); f != nil {
		f.Closed = true
		l.putSegment(f, nil)
		l.commitSoon()
	}
}

// segmentsAfter returns the segments that end above offset.
func (l *Log) segmentsAfter(offset ids.Offset) []*file {
	return l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Next > offset }):]
}

// putSegment stores a segment's summary, and some of its tables, with the next commit.
func (l *Log) putSegment(f *file, tables []segment.Table) {
	entry := f.Segment
	tables = slices.Clone(tables)
	f.edited = l.begun + 1
	l.edit(func(b *catalog.Batch) {
		b.PutSegment(l.id, entry)
		for _, t := range tables {
			b.PutTable(l.id, entry.ID, t)
		}
	})
}

func (l *Log) dropSegments(drop func(*file) bool) {
	l.segments = slices.DeleteFunc(l.segments, func(f *file) bool {
		if !drop(f) {
			return false
		}
		f.dropped = true
		l.edit(func(b *catalog.Batch) { b.DeleteSegment(l.id, f.ID) })
		l.removals = append(l.removals, removal{id: f.ID, size: f.Size, setAside: f.Damaged})
		return true
	})
}

func (l *Log) deleteTail(from, next ids.Offset) {
	if from < next {
		l.edit(func(b *catalog.Batch) { b.DeleteTail(l.id, from, next) })
	}
}

// setTail replaces the tail with what is left of it.
func (l *Log) setTail(tail []segment.Extent) {
	var n int64
	for _, e := range tail {
		n += e.Bytes
	}
	l.engine.tailBytes.Add(n - l.tailBytes)
	l.engine.deadBytes.Add(max(0, l.tailBytes-n))
	l.tail, l.tailBytes = tail, n
	l.tailDamaged = l.tailDamaged && len(tail) > 0
}

// pieces yields the parts of the log that end above an offset, as finely as
// memory knows them. The caller holds the lock.
func (l *Log) pieces(above ids.Offset) iter.Seq[segment.Extent] {
	return func(yield func(segment.Extent) bool) {
		for _, f := range l.segmentsAfter(above) {
			if f.tables == nil && !yield(f.Extent) {
				return
			}
			for _, t := range f.tables[f.tableAt(above):] {
				if !yield(t.Extent) {
					return
				}
			}
		}
		first := sort.Search(len(l.tail), func(i int) bool { return l.tail[i].Next > above })
		for _, e := range l.tail[first:] {
			if !yield(e) {
				return
			}
		}
		for _, e := range l.recent.after(max(above, l.staged)) {
			if !yield(e.Extent) {
				return
			}
		}
	}
}

// BytesFrom returns the size of the batches from offset to the end. Within a
// table or segment that is not in memory it interpolates.
func (l *Log) BytesFrom(offset ids.Offset) int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if offset <= l.start {
		return l.bytes
	}
	return min(l.bytes, l.bytesFrom(offset))
}

func (l *Log) bytesFrom(offset ids.Offset) int64 {
	if offset >= l.recent.from(l.end) {
		return l.recent.bytesFrom(offset)
	}
	n := l.recent.bytesFrom(l.staged)
	for _, e := range l.tail {
		n += e.BytesFrom(offset)
	}
	for _, f := range l.segmentsAfter(offset) {
		n += f.bytesFrom(offset)
	}
	return n
}

func (l *Log) recount() { l.setBytes(l.bytesFrom(l.start)) }

func (l *Log) setBytes(n int64) {
	l.engine.batchBytes.Add(n - l.bytes)
	l.bytes = n
}
