package storage

import (
	"iter"
	"slices"
	"sort"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/table"
	"github.com/ebb/ebb/storage/internal/segment"
)

// entryOverhead is the memory that an append costs besides its bytes.
const entryOverhead = 192

// entry is one append. Its bytes never change while it is in a log.
type entry struct {
	segment.Extent
	// The batches are in data, unless they came as a table, which is then spilled as it is.
	data        record.Batches
	table       *table.Whole
	endsSegment bool

	// memory holds the bytes, and cost is how much of the engine's budgets the entry takes.
	memory *buffer.Shared
	cost   int64
	// These are the sums over all earlier entries, so that a sum takes one subtraction.
	bytesBefore, costBefore int64
}

// newEntry holds a chunk's memory, or copies the batches if it has none.
func newEntry(c *logstate.Chunk) entry {
	e := entry{Extent: segment.Measure(c.From, c.Next, c.All())}
	if c.Memory != nil {
		e.memory = c.Memory.Hold()
		e.data = c.Batches
		e.table = c.Table
	} else {
		e.memory = buffer.Share(int(e.Bytes))
		e.data = e.memory.Bytes
		for b := range c.All() {
			e.data = append(e.data, b...)
		}
	}
	e.endsSegment = c.EndsSegment
	return e
}

// charge sets the cost of an entry that a log takes. The first to hold a buffer pays for all of it, since it may stay the only one.
// The others pay for their own bytes, since they may outlast the first.
func (e *entry) charge() { e.cost = max(int64(e.memory.Charge()), e.Bytes) + entryOverhead }

func (e *entry) all() iter.Seq[record.Batch] {
	if e.table != nil {
		return slices.Values(e.table.Batches)
	}
	return e.data.All()
}

// shorten drops the batches that end above end. It copies the others, since what is left of a table is no table.
func (e *entry) shorten(end ids.Offset) {
	var kept record.Batches
	for b := range e.all() {
		if b.NextOffset() <= end {
			kept = append(kept, b...)
		}
	}
	arrived := e.Arrived
	e.Extent = segment.Measure(e.From, end, kept.All())
	e.Arrived = arrived
	e.data = kept
	e.table = nil
	e.endsSegment = false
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
	last := &r[len(r)-1]
	return last.bytesBefore + last.Bytes - r[0].bytesBefore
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
	if len(r) == 0 {
		return 0
	}
	last := &r[len(r)-1]
	return last.costBefore + last.cost - r[0].costBefore
}

// below is the size of the batches that end at or below offset.
func (e *entry) below(offset ids.Offset) int {
	n := 0
	for b := range e.all() {
		if b.NextOffset() > offset {
			break
		}
		n += len(b)
	}
	return n
}

func (r *recent) push(e entry) {
	e.charge()
	if n := len(*r); n > 0 {
		last := &(*r)[n-1]
		e.bytesBefore = last.bytesBefore + last.Bytes
		e.costBefore = last.costBefore + last.cost
	}
	*r = append(*r, e)
}

func (r *recent) truncate(end ids.Offset) {
	gone := r.after(end)
	if len(gone) > 0 && gone[0].From < end {
		gone[0].shorten(end)
		gone = gone[1:]
	}
	gone.release()
	*r = (*r)[:len(*r)-len(gone)]
}

// forget drops the entries that end at or below offset.
func (r *recent) forget(offset ids.Offset) {
	kept := r.after(offset)
	(*r)[:len(*r)-len(kept)].release()
	if len(kept) == 0 {
		kept = nil // This frees the array.
	}
	*r = kept
}

// hold returns a copy of the entries that stays valid without the log's lock, until it is released.
func (r recent) hold() recent {
	for i := range r {
		r[i].memory.Hold()
	}
	return slices.Clone(r)
}

// release lets go of the entries' memory, and clears them.
func (r recent) release() {
	for i := range r {
		r[i].memory.Release()
	}
	clear(r)
}
