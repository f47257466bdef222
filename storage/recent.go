package storage

import (
	"sort"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// entryOverhead is the memory that an append costs besides its bytes.
const entryOverhead = 96

// entry is one append. Its bytes never change while it is in a log.
type entry struct {
	segment.Extent
	data   record.Batches
	before int64 // It is the size of all earlier entries, so that a sum takes one subtraction.
}

// recent is the end of a log, in memory: all that is not durable, and as much
// before it as the engine's cache allows. All its methods need the log's lock.
type recent []entry

// after returns the entries that end above offset.
func (r recent) after(offset ids.Offset) recent {
	return r[sort.Search(len(r), func(i int) bool { return r[i].Next > offset }):]
}

func (r recent) bytes() int64 {
	if len(r) == 0 {
		return 0
	}
	last := r[len(r)-1]
	return last.before + last.Bytes - r[0].before
}

// bytesFrom is the size of the batches that end above offset.
func (r recent) bytesFrom(offset ids.Offset) int64 {
	r = r.after(offset)
	if len(r) == 0 {
		return 0
	}
	return r.bytes() - int64(r[0].below(offset))
}

// costFrom is the memory held by the entries that end above offset.
func (r recent) costFrom(offset ids.Offset) int64 {
	r = r.after(offset)
	return r.bytes() + int64(len(r))*entryOverhead
}

// below is the size of the batches that end at or below offset.
func (e entry) below(offset ids.Offset) int {
	n := 0
	for b := range e.data.All() {
		if b.NextOffset() > offset {
			break
		}
		n += len(b)
	}
	return n
}

func (r *recent) push(e entry) {
	if n := len(*r); n > 0 {
		e.before = (*r)[n-1].before + (*r)[n-1].Bytes
	}
	*r = append(*r, e)
}

func (r *recent) truncate(end ids.Offset) {
	gone := r.after(end)
	if len(gone) > 0 && gone[0].From < end {
		e := &gone[0]
		e.data = e.data[:e.below(end)]
		kept := segment.Measure(e.From, end, e.data)
		kept.Arrived = e.Arrived
		e.Extent = kept
		gone = gone[1:]
	}
	clear(gone)
	*r = (*r)[:len(*r)-len(gone)]
}

// forget drops the entries that end at or below offset. Their buffers go back to the pool, unless that is nil.
func (r *recent) forget(offset ids.Offset, pool *buffer.Pool) {
	kept := r.after(offset)
	gone := (*r)[:len(*r)-len(kept)]
	if pool != nil {
		for _, e := range gone {
			pool.Put(e.data)
		}
	}
	clear(gone)
	if len(kept) == 0 {
		kept = nil // This frees the array.
	}
	*r = kept
}
