package storage

import (
	"sort"
	"sync/atomic"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// file is a segment of a log. The log's lock guards it, from the moment at which it is part of one.
type file struct {
	catalog.Segment
	// pack is nil if the segment has a file of its own.
	pack *pack
	// tables is nil while they are only in the database, so that neither memory
	// nor the time to open the engine grows with every table ever written.
	tables  []segment.Table
	edited  uint64      // The commit of this number stores its latest change.
	used    atomic.Bool // It was read since the last sweep.
	dropped bool        // It is no longer part of the log.
	wasted  bool        // The last sweep found most of it below the log's start.
}

// newFile returns a segment that has no file on disk yet. Its first records came at created, in Unix milliseconds.
func newFile(created int64) *file {
	return &file{Segment: catalog.Segment{ID: ids.Random[segment.ID](), Created: created}}
}

// diskBytes is the segment's part of totals.segmentBytes. A pack counts for itself.
func (f *file) diskBytes() int64 {
	if f.pack != nil {
		return 0
	}
	return f.Size
}

// removal is what to do once the stored catalogue no longer lists the segment.
func (f *file) removal() removal {
	return removal{id: f.File(), size: f.diskBytes(), setAside: f.Damaged, pack: f.pack}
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
	f.tables = append(f.tables, t)
	f.Size = t.End()
}

// nextPos is where the next table goes in a file of its own.
func (f *file) nextPos() int64 {
	if len(f.tables) == 0 {
		return 0
	}
	return f.tables[len(f.tables)-1].End()
}

// bytesFrom estimates the bytes at and above offset, by table if the tables are in memory.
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
