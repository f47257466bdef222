package storage

import (
	"sort"
	"time"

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
	before int64 // bytes of all earlier entries, so that sums take a subtraction
}

// recent is the end of a log, in memory: all that is not durable, and as much
// before it as the store's cache allows.
type recent []entry

// from is the first offset that is in memory, of a log that ends at end.
func (r recent) from(end ids.Offset) ids.Offset {
	if len(r) == 0 {
		return end
	}
	return r[0].From
}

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
		e.Extent, gone = kept, gone[1:]
	}
	clear(gone)
	*r = (*r)[:len(*r)-len(gone)]
}

// forget drops the durable entries that end at or below offset.
func (l *Log) forget(offset ids.Offset) {
	kept := l.recent.after(min(offset, l.durable))
	gone := l.recent[:len(l.recent)-len(kept)]
	// A spill reads entries without the lock. They cannot become durable
	// before it ends, unless a truncation or Close has overtaken it.
	if l.running == nil || l.running.generation == l.generation && !l.closed {
		for _, e := range gone {
			l.engine.buffers.Put(e.data)
		}
	}
	clear(gone)
	if l.recent = kept; len(kept) == 0 {
		l.recent = nil
	}
}

// cache decides, first in first out, which durable appends stay in memory.
// Only the committer uses it.
type cache struct {
	held []cached
	cost int64
}

type cached struct {
	log   *Log
	next  ids.Offset
	cost  int64
	since time.Time
}

func (c *cache) add(item cached) {
	c.held = append(c.held, item)
	c.cost += item.cost
}

func (c *cache) shrink(limit int64, before time.Time) {
	for len(c.held) > 0 && (c.cost > limit || c.held[0].since.Before(before)) {
		oldest := c.held[0]
		c.held[0], c.held = cached{}, c.held[1:]
		c.cost -= oldest.cost
		oldest.log.mu.Lock()
		oldest.log.forget(oldest.next)
		oldest.log.mu.Unlock()
	}
	if len(c.held) == 0 {
		c.held = nil
	}
}
