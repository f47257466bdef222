package storage

import (
	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// minLent is the size from which an append is lent by itself. Smaller ones are copied together, which saves more than it costs.
const minLent = 32 << 10

// ReadCopy is Read for another replica, and does the least that it can. It lends an append that is in memory, and
// returns a stored table as it is if the portion allows. The caller releases the chunk's Memory. It takes the lock.
func (l *Log) ReadCopy(from, limit ids.Offset, portion logstate.Portion) (logstate.Chunk, error) {
	if c, lent := l.lend(from, limit, portion.Bytes); lent {
		return c, nil
	}
	why := forUpkeep
	if portion.Table > 0 {
		if c, whole := l.readTable(from, limit, portion.Table); whole {
			return c, nil
		}
		why = forCopy
	}
	memory := buffer.Share(l.sizeOfRead(from, portion.Bytes))
	c, err := l.read(memory.Bytes, from, limit, portion.Bytes, why)
	if err != nil || len(c.Batches) > memory.Size() {
		memory.Release() // A batch that did not fit has taken the others to new memory.
		return c, err
	}
	c.Memory = memory
	return c, nil
}

// sizeOfRead is about the memory that a read needs. It takes the lock.
func (l *Log) sizeOfRead(from ids.Offset, maxBytes int) int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if from < l.layout.inMemoryFrom() {
		return maxBytes
	}
	return min(maxBytes, int(l.layout.recent.bytesFrom(from)))
}

// lend returns the append that begins at from, if it is in memory and a read would return little else. It takes the lock.
func (l *Log) lend(from, limit ids.Offset, maxBytes int) (c logstate.Chunk, lent bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	entries := l.layout.recent.after(from)
	if len(entries) == 0 || l.checkRead(from) != nil {
		return c, false
	}
	e := &entries[0]
	if e.From != from || e.Next > limit || e.table != nil || e.Bytes == 0 {
		return c, false
	}
	worthIt := e.Bytes >= minLent || e.Next == min(limit, l.layout.end)
	if !worthIt || e.Bytes > int64(maxBytes) && !record.Framed(e.data) {
		return c, false
	}
	c = l.chunkOf(e.Extent)
	c.Batches = e.data
	c.Memory = e.memory.Hold()
	return c, true
}

// chunkOf returns a chunk that lacks only its batches. It needs the lock.
func (l *Log) chunkOf(e segment.Extent) logstate.Chunk {
	return logstate.Chunk{From: e.From, Next: e.Next, Epochs: l.epochs.Covering(e.From, e.Next), Arrived: e.Arrived}
}

// worthSendingWhole is false of a small table. Its batches travel with those of its neighbours, and the copy gets larger tables.
func (e *Engine) worthSendingWhole(t segment.Table) bool { return t.Bytes >= e.limits.direct }

// readTable returns the table that begins at from, if there is one that can be sent whole. Where anything is
// amiss it returns none, and leaves it to a read of batches to find out what. It takes the lock.
func (l *Log) readTable(from, limit ids.Offset, most int) (c logstate.Chunk, whole bool) {
	f, t, found := l.findTable(from, &c)
	if !found || t.Next > limit || t.Bytes > int64(most) || !l.engine.worthSendingWhole(t) {
		return c, false
	}
	in, err := l.engine.files.Open(f.File())
	if err != nil {
		return c, false
	}
	defer in.Close()
	read, memory, err := in.Whole(t)
	// A truncation leaves batches in a table that no longer count.
	if err != nil || read.Batches[len(read.Batches)-1].NextOffset() > t.Next || !l.stillHas(f, t) {
		memory.Release()
		return c, false
	}
	c.Table = &read
	c.Memory = memory
	return c, true
}

// findTable returns the table that begins at from, unless memory has its batches, and describes it in c. It takes the lock.
func (l *Log) findTable(from ids.Offset, c *logstate.Chunk) (f *file, t segment.Table, found bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	later := l.layout.segmentsAfter(from)
	if len(later) == 0 || from >= l.layout.inMemoryFrom() || l.checkRead(from) != nil {
		return nil, t, false
	}
	f = later[0]
	f.used.Store(true)
	if f.tables == nil {
		l.mu.RUnlock()
		_ = l.engine.use(func() error { return l.loadTables(f) }) // If it fails, none is found.
		l.mu.RLock()
	}
	i := f.tableAt(from)
	if f.dropped || i == len(f.tables) || f.tables[i].From != from {
		return nil, t, false
	}
	t = f.tables[i]
	*c = l.chunkOf(t.Extent)
	c.EndsSegment = f.Closed && i == len(f.tables)-1
	return f, t, true
}

// stillHas reports whether a table has been neither cut nor dropped. It takes the lock.
func (l *Log) stillHas(f *file, t segment.Table) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return !f.dropped && f.Next >= t.Next
}
