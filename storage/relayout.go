package storage

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// These are the changes to a layout, in the sequence in which a record meets them. They all need the log's lock.

// A tail is described in up to fineExtents pieces, and from there on in
// pieces of coarseExtent bytes, so that tiny appends cost little memory.
const (
	fineExtents  = 32
	coarseExtent = 16 << 10
)

// restore takes the offsets and the tail from the catalogue. The segments follow with restoreSegment, and then a recount.
func (lay *layout) restore(head catalog.Head) {
	lay.start = head.Start
	lay.committed = head.Committed
	lay.cut = head.Tail.From
	lay.staged = head.Tail.Next
	lay.end = head.Tail.Next
	lay.tail.since = head.TailSince
	if lay.hasTail() {
		lay.setTail([]segment.Extent{head.Tail})
	}
}

func (lay *layout) restoreSegment(f *file) {
	lay.segments = append(lay.segments, f)
	lay.totals.segmentBytes.Add(f.diskBytes())
}

// append adds an entry at the end, in memory. Now is in Unix milliseconds.
func (lay *layout) append(e entry, now int64) {
	if lay.cut == lay.end {
		lay.tail.since = now
	}
	lay.recent.push(e)
	lay.end = e.Next
	lay.setBytes(lay.bytes + e.Bytes)
}

// stage adds to the tail all that was only in memory, which a commit is storing under one key.
// With keepApart, it is not described together with what precedes it.
func (lay *layout) stage(extent segment.Extent, keepApart bool) {
	t := &lay.tail
	n := len(t.extents)
	tooFine := n >= fineExtents && t.extents[n-1].Bytes < coarseExtent
	if tooFine && !keepApart {
		t.extents[n-1] = t.extents[n-1].Join(extent)
	} else {
		t.extents = append(t.extents, extent)
	}
	lay.staged = lay.end
	t.bytes += extent.Bytes
	lay.totals.tailBytes.Add(extent.Bytes)
}

func (lay *layout) raiseCommitted(hw ids.Offset) { lay.committed = hw }

// installSpill makes synced tables part of the log, and closes their segment if the spill says so.
// The next commit catalogues the tables and deletes the tail that they copied, as one step.
func (lay *layout) installSpill(sp *spill, tables []segment.Table, now int64) {
	f := sp.file
	if sp.beginsSegment {
		lay.segments = append(lay.segments, f)
		lay.backlog.noteNewFile()
	}
	before := f.diskBytes()
	for _, t := range tables {
		f.add(t)
	}
	lay.totals.segmentBytes.Add(f.diskBytes() - before)
	f.Closed = sp.endsSegment
	lay.backlog.putSegment(f, tables)
	lay.backlog.deleteTail(sp.from, sp.staged)
	lay.setTail(slices.DeleteFunc(lay.tail.extents, func(e segment.Extent) bool { return e.From < sp.next }))
	lay.cut = sp.next
	lay.staged = max(lay.staged, sp.next)
	lay.tail.since = now
}

// forget drops from memory the appends that end at or below offset, which must be durable.
func (lay *layout) forget(offset ids.Offset) { lay.recent.forget(offset) }

func (lay *layout) close(f *file) {
	f.Closed = true
	lay.backlog.putSegment(f, nil)
}

// markDamaged also closes the segment, and its pack, so that no spill adds to it.
func (lay *layout) markDamaged(f *file) {
	if !f.Damaged {
		f.Damaged = true
		lay.close(f)
	}
	if f.pack != nil {
		f.pack.closed.Store(true)
	}
}

// markTailDamaged marks the tail until all of it is gone.
func (lay *layout) markTailDamaged() {
	if lay.hasTail() {
		lay.tail.damaged = true
	}
}

// unloadIdleTables frees the tables that nobody has read since the last call, if the catalogue can give them back.
func (lay *layout) unloadIdleTables() {
	for _, f := range lay.segments {
		if f.tables == nil {
			continue
		}
		used := f.used.Swap(false)
		if !used && !lay.needsTables(f) && lay.backlog.isDone(f.edited) {
			f.tables = nil
		}
	}
}

// replace puts one segment in the place of some adjacent ones. The caller then recounts.
func (lay *layout) replace(old []*file, fresh *file) {
	at := slices.Index(lay.segments, old[0])
	lay.dropSegments(func(f *file) bool { return slices.Contains(old, f) })
	lay.segments = slices.Insert(lay.segments, at, fresh)
	lay.backlog.putSegment(fresh, fresh.tables)
	lay.backlog.noteNewFile()
	lay.totals.segmentBytes.Add(fresh.Size)
}

// raiseStart hides the offsets below start. The next commit deletes them, with dropBelowStart.
func (lay *layout) raiseStart(start ids.Offset) {
	lay.start = start
	lay.recount()
}

// dropBelowStart deletes the segments and the parts of the tail that lie wholly below the start.
func (lay *layout) dropBelowStart() {
	start := lay.storable().start
	if len(lay.segments) > 0 && lay.segments[0].Next <= start {
		lay.dropSegments(func(f *file) bool { return f.Next <= start })
	}
	extents := lay.tail.extents
	n := 0
	for n < len(extents) && extents[n].Next <= start {
		n++
	}
	if n > 0 {
		lay.backlog.deleteTail(lay.cut, extents[n-1].Next)
		lay.cut = extents[n-1].Next
		lay.setTail(extents[n:])
		lay.totals.shrunk.Store(true)
	}
}

// truncate drops all from end on, which must not be below committed.
func (lay *layout) truncate(end ids.Offset) {
	if end < lay.staged {
		lay.truncateTail(end)
		lay.truncateSegments(end)
	}
	lay.recent.truncate(end)
	lay.cut = min(lay.cut, end)
	lay.staged = min(lay.staged, end)
	lay.end = end
	lay.recount()
}

func (lay *layout) truncateTail(end ids.Offset) {
	lay.backlog.deleteTail(max(lay.cut, end), lay.staged)
	kept := slices.DeleteFunc(lay.tail.extents, func(e segment.Extent) bool { return e.From >= end })
	if n := len(kept); n > 0 && kept[n-1].Next > end {
		lay.shorten(&kept[n-1], end)
	}
	lay.setTail(kept)
}

func (lay *layout) truncateSegments(end ids.Offset) {
	lay.dropSegments(func(f *file) bool { return f.From >= end })
	if len(lay.segments) == 0 || lay.segments[len(lay.segments)-1].Next <= end {
		return
	}
	// The segment is not sealed, so its tables are in memory.
	f := lay.segments[len(lay.segments)-1]
	f.tables = f.tables[:f.tableAt(end-1)+1]
	last := &f.tables[len(f.tables)-1]
	lay.shorten(&last.Extent, end)
	f.Extent = f.tables[0].Extent
	for _, t := range f.tables[1:] {
		f.Extent = f.Join(t.Extent)
	}
	// Until this is synced the stored catalogue counts on the rest of the file, so no spill may overwrite that.
	f.Closed = true
	lay.backlog.deleteTables(f.ID, last.Pos+1)
	lay.backlog.putSegment(f, f.tables[len(f.tables)-1:])
}

// shorten lowers an extent's end. Its size is exact if the batches are in memory.
func (lay *layout) shorten(e *segment.Extent, end ids.Offset) {
	if end >= lay.inMemoryFrom() {
		e.Bytes = max(0, e.Bytes-lay.recent.bytesFrom(end)+lay.recent.bytesFrom(e.Next))
	} else {
		e.Bytes -= e.BytesFrom(end)
	}
	e.Next = end
}

// restart drops all records, and leaves an empty layout at start.
func (lay *layout) restart(start ids.Offset) {
	lay.dropSegments(func(*file) bool { return true })
	lay.backlog.deleteTail(lay.cut, lay.staged)
	lay.setTail(nil)
	lay.recent.release()
	lay.recent = nil
	lay.start, lay.committed, lay.cut, lay.staged, lay.end = start, start, start, start, start
	lay.setBytes(0)
}

func (lay *layout) dropSegments(drop func(*file) bool) {
	lay.segments = slices.DeleteFunc(lay.segments, func(f *file) bool {
		if !drop(f) {
			return false
		}
		f.dropped = true
		lay.backlog.deleteSegment(f)
		return true
	})
}

// setTail replaces the tail with what is left of it.
func (lay *layout) setTail(extents []segment.Extent) {
	var n int64
	for _, e := range extents {
		n += e.Bytes
	}
	t := &lay.tail
	lay.totals.tailBytes.Add(n - t.bytes)
	lay.totals.deadBytes.Add(max(0, t.bytes-n))
	t.extents = extents
	t.bytes = n
	t.damaged = t.damaged && len(extents) > 0
}

func (lay *layout) recount() { lay.setBytes(lay.bytesFrom(lay.start)) }

func (lay *layout) setBytes(n int64) {
	lay.totals.batchBytes.Add(n - lay.bytes)
	lay.bytes = n
}
