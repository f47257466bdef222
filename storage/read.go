package storage

import (
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// errOvertaken says that the log was cut while it was being read without the lock.
var errOvertaken = errors.New("the log has changed")

// reading gathers batches, all that the log holds from where it began up to at.
type reading struct {
	buf       record.Batches
	at, limit ids.Offset
	budget    record.Budget
	arrived   int64 // of the batches so far
	full      bool
}

func (r *reading) done() bool { return r.full || r.at >= r.limit }

// take adds the log's next batch, and reports whether there is room for more.
func (r *reading) take(b record.Batch) bool {
	switch {
	case b.NextOffset() <= r.at:
	case b.NextOffset() > r.limit || !r.budget.Fits(b):
		r.pass(b.BaseOffset())
		r.full = true
	default:
		r.buf, r.at = append(r.buf, b...), b.NextOffset()
		r.budget.Spend(b)
	}
	return !r.done()
}

// takeStored is take, but guesses that the next batch is as large as this one,
// so that a block is seldom read from disk only to be left out.
func (r *reading) takeStored(b record.Batch) bool {
	if r.take(b) && !r.budget.Fits(b) {
		r.full = true
	}
	return !r.done()
}

// pass notes that the log holds no more below offset.
func (r *reading) pass(offset ids.Offset) {
	if !r.full {
		r.at = max(r.at, min(offset, r.limit))
	}
}

// Read appends whole batches to dst[:0], from the one that holds from, and all
// below limit. It stops at about maxBytes, but not before it has a record if
// there is one. It sees appends that are not yet durable.
func (l *Log) Read(dst []byte, from, limit ids.Offset, maxBytes int) (logstate.Chunk, error) {
	l.read.Store(true)
	for {
		l.mu.RLock()
		generation, epochs, start, end, closed := l.generation, l.epochs, l.start, l.end, l.closed
		l.mu.RUnlock()
		if closed {
			return logstate.Chunk{}, ErrClosed
		}
		if from < start || from > end {
			return logstate.Chunk{}, fmt.Errorf("%w: %d is not within [%d, %d]", ErrOutOfRange, from, start, end)
		}
		r := reading{buf: dst[:0], at: from, limit: min(limit, end), budget: record.Budget{Left: maxBytes}}
		switch err := l.fill(&r, generation); {
		case err == nil:
			return logstate.Chunk{From: from, Next: r.at, Epochs: epochs.Covering(from, r.at), Batches: r.buf, Arrived: r.arrived}, nil
		case !errors.Is(err, errOvertaken):
			return logstate.Chunk{}, err
		}
	}
}

// source is the place on disk where a reading goes on.
type source struct {
	file     *file // nil for the tail
	table    segment.Table
	unloaded bool // the file's tables must be fetched first
	cut      ids.Offset
	next     ids.Offset // where memory takes over
}

// fill completes a reading from one generation of the log.
func (l *Log) fill(r *reading, generation uint64) error {
	for !r.done() {
		src, err := l.locate(r, generation)
		if err != nil || r.done() {
			return err
		}
		before := *r
		err = l.engine.use(func() error { return l.readSource(r, src) })

		l.mu.RLock()
		overtaken := l.generation != generation
		r.arrived = max(r.arrived, l.arrived(before.at, r.at))
		moved := src.file == nil && l.cut != src.cut || src.file != nil && src.file.dropped
		l.mu.RUnlock()
		switch {
		case overtaken:
			return errOvertaken
		case moved:
			*r = before // the offsets were spilled, rewritten or deleted meanwhile
		case err != nil:
			l.blame(generation, src.file, err)
			return err
		}
	}
	return nil
}

// locate says where to read on, or else completes the reading from memory.
func (l *Log) locate(r *reading, generation uint64) (source, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	src := source{cut: l.cut, next: l.recent.from(l.end)}
	switch {
	case l.generation != generation:
		return src, errOvertaken
	case r.at >= src.next:
		for _, e := range l.recent.after(r.at) {
			r.arrived = max(r.arrived, e.Arrived)
			for b := range e.data.All() {
				if !r.take(b) {
					return src, nil
				}
			}
			if r.pass(e.Next); r.done() {
				break
			}
		}
	case r.at < l.cut:
		later := l.segmentsAfter(r.at)
		if len(later) == 0 || later[0].From > r.at {
			return src, errOvertaken // by retention
		}
		src.file, src.unloaded = later[0], later[0].tables == nil
		src.file.used.Store(true)
		if !src.unloaded {
			src.table = src.file.tables[src.file.tableAt(r.at)]
		}
	}
	return src, nil
}

func (l *Log) readSource(r *reading, src source) (err error) {
	switch {
	case src.unloaded:
		return l.loadTables(src.file)
	case src.file != nil:
		err = l.engine.files.Scan(src.file.ID, src.table, r.at, r.takeStored)
		r.pass(src.table.Next)
	default:
		err = l.engine.db.ScanTail(l.id, r.at, src.next, r.take)
		r.pass(src.next)
	}
	return err
}

func (l *Log) loadTables(f *file) error {
	l.mu.RLock()
	entry := f.Segment
	l.mu.RUnlock()
	tables, err := l.engine.db.Tables(l.id, entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && f.tables == nil {
		f.tables = tables
	}
	return err
}

// blame marks the log if err is damage to a part that it still holds.
func (l *Log) blame(generation uint64, f *file, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(err, ErrDamaged) && l.generation == generation && (f == nil || !f.dropped) {
		l.noteDamage(f, err)
		l.tailDamaged = l.tailDamaged || f == nil && l.cut < l.staged
	}
}

// errStop ends a scan early, and is not returned.
var errStop = errors.New("stop")

// scan shows visit the batches in [from, limit), but for those that retention
// or a truncation takes meanwhile.
func (l *Log) scan(from, limit ids.Offset, visit func(record.Batch) error) error {
	if from >= limit {
		return nil
	}
	buf := l.engine.buffers.Get(scanBytes)
	defer l.engine.buffers.Put(buf)
	for from < limit {
		c, err := l.Read(buf, from, limit, scanBytes)
		if errors.Is(err, ErrOutOfRange) {
			bounds := l.Bounds()
			from, limit = max(from, bounds.Start), min(limit, bounds.End)
			continue
		}
		if err != nil || c.Next == from {
			return err
		}
		for b := range c.Batches.All() {
			if err := visit(b); errors.Is(err, errStop) {
				return nil
			} else if err != nil {
				return err
			}
		}
		from = c.Next
	}
	return nil
}
