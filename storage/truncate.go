package storage

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Truncate drops all from end on. End must lie between two batches, as the end
// of an epoch does, and not below Committed.
func (l *Log) Truncate(end ids.Offset) error {
	l.mu.Lock()
	defer l.endChange()
	if err := l.writable(); err != nil || end >= l.end {
		return err
	}
	if end < l.committed {
		return fmt.Errorf("%w: cannot truncate to %d, below the high watermark %d", ErrOutOfRange, end, l.committed)
	}
	if end < l.staged {
		l.truncateTail(end)
		l.truncateSegments(end)
	}
	l.generation++
	l.recent.truncate(end)
	l.cut, l.staged, l.end = min(l.cut, end), min(l.staged, end), end
	l.durable, l.syncing.end = min(l.durable, end), min(l.syncing.end, end)
	l.epochs, l.storedEpochs = l.epochs.Below(end), -1
	l.derived.truncate(end)
	l.recount()
	l.countUnsynced()
	l.commitSoon()
	return nil
}

// shorten lowers an extent's end. Its size is exact if the batches are in memory.
func (l *Log) shorten(e *segment.Extent, end ids.Offset) {
	if end >= l.recent.from(l.end) {
		e.Bytes = max(0, e.Bytes-l.recent.bytesFrom(end)+l.recent.bytesFrom(e.Next))
	} else {
		e.Bytes -= e.BytesFrom(end)
	}
	e.Next = end
}

func (l *Log) truncateTail(end ids.Offset) {
	l.deleteTail(max(l.cut, end), l.staged)
	tail := slices.DeleteFunc(l.tail, func(e segment.Extent) bool { return e.From >= end })
	if n := len(tail); n > 0 && tail[n-1].Next > end {
		l.shorten(&tail[n-1], end)
	}
	l.setTail(tail)
}

func (l *Log) truncateSegments(end ids.Offset) {
	l.dropSegments(func(seg *file) bool { return seg.From >= end })
	if len(l.segments) == 0 || l.segments[len(l.segments)-1].Next <= end {
		return
	}
	// The segment is not sealed, so its tables are in memory.
	seg := l.segments[len(l.segments)-1]
	seg.tables = seg.tables[:seg.tableAt(end-1)+1]
	last := &seg.tables[len(seg.tables)-1]
	l.shorten(&last.Extent, end)
	seg.Extent = seg.tables[0].Extent
	for _, t := range seg.tables[1:] {
		seg.Extent = seg.Join(t.Extent)
	}
	// Until this is synced the stored catalogue counts on the rest of the file.
	seg.Closed = true
	id, pos := seg.ID, last.End()
	l.edit(func(b *catalog.Batch) { b.DeleteTables(l.id, id, pos) })
	l.putSegment(seg, seg.tables[len(seg.tables)-1:])
}

// Reset wipes the log and restarts it at a checkpoint. Durable is NoOffset
// until that is synced. Files that were found damaged are set aside.
func (l *Log) Reset(c logstate.Checkpoint) error {
	if c.Start < 0 {
		return fmt.Errorf("%w: cannot restart a log at %d", ErrOutOfRange, c.Start)
	}
	state, err := c.Restore()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.endChange()
	if err := l.writable(); err != nil {
		return err
	}
	l.wipe(c.Start, state)
	l.purged, l.epochs = c.Purged, slices.Clone(c.Epochs.Below(c.Start))
	return nil
}

func (l *Log) delete() {
	l.mu.Lock()
	defer l.endChange()
	l.wipe(0, logstate.NewDerived(0))
	l.closed, l.deleted = true, true
}

// wipe leaves an empty log that starts at start.
func (l *Log) wipe(start ids.Offset, state logstate.Derived) {
	l.generation++
	l.dropSegments(func(*file) bool { return true })
	l.deleteTail(l.cut, l.staged)
	l.setTail(nil)
	if l.stored {
		l.edit(func(b *catalog.Batch) { b.DeleteLog(l.id) })
		l.engine.shrunk.Store(true)
	}
	l.recent = recent{}
	l.start, l.committed, l.cut, l.staged, l.end = start, start, start, start, start
	l.storedStart, l.durable = min(l.storedStart, start), ids.NoOffset
	l.syncing = position{start: l.storedStart, end: ids.NoOffset}
	l.purged, l.spillTo, l.cleaning = 0, 0, catalog.Cleaning{}
	l.epochs, l.storedEpochs = nil, 0
	l.derived.restart(state)
	l.damage, l.damageUntold = nil, false
	l.setBytes(0)
	l.countUnsynced()
	l.commitSoon()
}

// dropBelow deletes the segments and the parts of the tail that lie wholly below start.
func (l *Log) dropBelow(start ids.Offset) {
	if len(l.segments) > 0 && l.segments[0].Next <= start {
		l.dropSegments(func(seg *file) bool { return seg.Next <= start })
	}
	n := 0
	for n < len(l.tail) && l.tail[n].Next <= start {
		n++
	}
	if n > 0 {
		l.deleteTail(l.cut, l.tail[n-1].Next)
		l.cut = l.tail[n-1].Next
		l.setTail(l.tail[n:])
		l.engine.shrunk.Store(true)
	}
}
