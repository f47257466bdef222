package storage

import (
	"errors"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// errOvertaken says that the log was cut while it was being read or rewritten without the lock.
var errOvertaken = errors.New("the log has changed")

// reading gathers batches from one generation of a log, wherever they lie.
//
// It pins nothing, so a slow reader holds up no spill, rewrite or deletion.
// Instead it asks under the lock where to go on, reads that part of the disk
// without the lock, and then checks that the part is still the log's. If it has
// moved, the step is taken back and done again, and an error from it is no damage.
//
// Between steps, batches is all that the log holds from where the reading began up to at.
// One goroutine uses it. Its methods have nothing to do with the log's lock unless they say so.
type reading struct {
	log        *Log
	generation uint64
	purpose    purpose
	at, limit  ids.Offset
	budget     record.Budget
	batches    record.Batches
	arrived    int64 // All the batches had arrived by this time.
	full       bool  // It takes no more, though it has not reached limit.
}

// source is the place on disk where a reading goes on.
type source struct {
	file *file // It is nil for the tail.
	// These are the file's tables that the reading is likely to take, and those that the next one is.
	tables, ahead []segment.Table
	unloaded      bool       // The file's tables must be fetched first.
	cut           ids.Offset // The tail began here.
	next          ids.Offset // Memory takes over here.
}

// hasMoved reports whether the offsets were spilled, rewritten or deleted since the source was located. It needs the log's lock.
func (src *source) hasMoved(lay *layout) bool {
	if src.file == nil {
		return lay.cut != src.cut
	}
	return src.file.dropped
}

func (r *reading) done() bool { return r.full || r.at >= r.limit }

// fill completes the reading. It takes the log's lock.
func (r *reading) fill() error {
	l := r.log
	for !r.done() {
		src, err := r.locate()
		if err != nil || r.done() {
			return err
		}
		before := *r
		err = l.engine.use(func() error { return r.readDisk(src) })

		l.mu.RLock()
		overtaken := l.generation != r.generation
		moved := src.hasMoved(&l.layout)
		r.arrived = max(r.arrived, l.layout.arrived(before.at, r.at))
		l.mu.RUnlock()
		switch {
		case overtaken:
			return errOvertaken
		case moved:
			*r = before
		case err != nil:
			l.blame(r.generation, src.file, err)
			return err
		}
	}
	return nil
}

// locate says where to read on, or else completes the reading from memory. It takes the log's lock.
func (r *reading) locate() (source, error) {
	r.log.mu.RLock()
	defer r.log.mu.RUnlock()
	lay := &r.log.layout
	src := source{cut: lay.cut, next: lay.inMemoryFrom()}
	switch {
	case r.log.generation != r.generation:
		return src, errOvertaken
	case r.at >= src.next:
		r.readMemory(lay.recent.after(r.at))
	case r.at < lay.cut:
		later := lay.segmentsAfter(r.at)
		if len(later) == 0 || later[0].From > r.at {
			return src, errOvertaken // Retention has taken the offset.
		}
		src.file = later[0]
		src.file.used.Store(true)
		src.unloaded = src.file.tables == nil
		if !src.unloaded {
			r.chooseTables(&src)
		}
	}
	return src, nil
}

// chooseTables copies the tables of a source's file that the reading is going to look at. It needs the log's lock.
func (r *reading) chooseTables(src *source) {
	rest := src.file.tables[src.file.tableAt(r.at):]
	n := countWithin(rest, r.at, r.budget.Left)
	if r.purpose == forCopy {
		// Only the first may be taken apart: the caller would have sent it whole if it could.
		first := 0
		if !r.budget.HasRecord {
			first = 1
		}
		if i := slices.IndexFunc(rest[first:n], r.log.engine.worthSendingWhole); i >= 0 {
			n = first + i
		}
		r.full = n == 0
	}
	src.tables = slices.Clone(rest[:n])
	if r.purpose != forUpkeep && src.file.pack != nil && n < len(rest) {
		src.ahead = slices.Clone(rest[n:][:countWithin(rest[n:], r.at, r.budget.Left)])
	}
}

// countWithin returns how many of some tables it takes to reach a size, from an offset on. That is at least one.
func countWithin(tables []segment.Table, from ids.Offset, size int) (n int) {
	for left := int64(size); n == 0 || left > 0 && n < len(tables); n++ {
		left -= tables[n].BytesFrom(from)
	}
	return n
}

// readMemory needs the log's lock, without which the entries' buffers could be used again.
func (r *reading) readMemory(entries recent) {
	for i := range entries {
		e := &entries[i]
		r.arrived = max(r.arrived, e.Arrived)
		for b := range e.all() {
			more := r.take(b)
			if !more {
				return
			}
		}
		r.pass(e.Next)
		if r.done() {
			return
		}
	}
}

// readDisk takes one step. It must be called without the log's lock.
func (r *reading) readDisk(src source) (err error) {
	e := r.log.engine
	switch {
	case src.unloaded:
		return r.log.loadTables(src.file)
	case src.file != nil:
		return r.readTables(src)
	default:
		err = e.db.ScanTail(r.log.id, r.at, src.next, r.take)
		r.pass(src.next)
	}
	return err
}

// readTables must be called without the log's lock.
func (r *reading) readTables(src source) error {
	in, err := r.log.engine.files.Open(src.file.File())
	if err != nil {
		return err
	}
	defer in.Close()
	// Where the tables follow each other, the system reads ahead by itself, and more cheaply.
	if src.file.pack != nil {
		in.ReadAhead(src.tables)
		in.ReadAhead(src.ahead)
	}
	for _, t := range src.tables {
		if err := in.Scan(t, r.at, int64(r.budget.Left), r.takeStored); err != nil {
			return err
		}
		r.pass(t.Next)
		if r.done() {
			break
		}
	}
	return nil
}

// loadTables fetches a segment's tables from the catalogue. It takes the lock.
func (l *Log) loadTables(f *file) error {
	l.mu.RLock()
	summary := f.Segment
	l.mu.RUnlock()
	tables, err := l.engine.db.Tables(l.id, summary)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && f.tables == nil {
		f.tables = tables
		l.engine.totals.loaded.Store(true)
	}
	return err
}

// take adds the log's next batch, and reports whether there is room for more.
func (r *reading) take(b record.Batch) bool {
	switch {
	case b.NextOffset() <= r.at:
	case b.NextOffset() > r.limit || !r.budget.Fits(b):
		r.pass(b.BaseOffset())
		r.full = true
	default:
		r.batches = append(r.batches, b...)
		r.budget.Spend(b)
		r.at = b.NextOffset()
	}
	return !r.done()
}

// takeStored is take, but guesses that the next batch is as large as this one,
// so that a block is seldom read from disk only to be left out.
func (r *reading) takeStored(b record.Batch) bool {
	more := r.take(b)
	if more && !r.budget.Fits(b) {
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
