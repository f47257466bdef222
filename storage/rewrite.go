package storage

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// exclusively runs work that rewrites segments. Only one such call runs at a time in
// an engine, which bounds the memory and the disk space that rewriting takes.
func (e *Engine) exclusively(ctx context.Context, work func(context.Context) error) error {
	select {
	case e.rewriting <- struct{}{}:
		defer func() { <-e.rewriting }()
	case <-ctx.Done():
		return ctx.Err()
	case <-e.ctx.Done():
		return context.Cause(e.ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(e.ctx, cancel)
	defer stopWatching()
	err := work(ctx)
	switch {
	case errors.Is(err, errOvertaken):
		return nil // The next attempt starts from what is there then.
	case errors.Is(err, dbguard.ErrSync):
		e.fail(err)
	case err != nil && e.ctx.Err() != nil:
		return context.Cause(e.ctx)
	}
	return err
}

// rewrite replaces some adjacent sealed segments of a log with one new file, for
// compaction or to free what lies below the start.
//
// The log does not know the new file until install, which swaps them within one
// commit. So a crash leaves either the old segments or the new one. After a copy
// that has succeeded, the caller must call install or discard. It all runs inside Engine.exclusively.
type rewrite struct {
	log *Log
	old []*file
	out *file

	// piece holds the batches from the offset from on that are yet to be written.
	piece record.Batches
	from  ids.Offset
}

// copy writes the new file, with what filter leaves of each batch above the log's start. It takes the log's lock.
func (w *rewrite) copy(ctx context.Context, filter func(record.Batch) (record.Batch, error)) error {
	l := w.log
	l.mu.RLock()
	first, last := w.old[0].Segment, w.old[len(w.old)-1].Segment
	w.from = max(first.From, l.layout.start)
	l.mu.RUnlock()
	if w.from >= last.Next {
		return errOvertaken
	}
	w.out = newFile(first.Created)
	w.out.Closed = true
	tableBytes := int(l.engine.limits.table) // Nobody waits for this, so it syncs in smaller steps than a spill.
	w.piece = buffer.Get(2 * tableBytes)
	defer buffer.Put(w.piece)
	err := l.scan(w.from, last.Next, func(b record.Batch) error {
		kept, err := filter(b)
		w.piece = append(w.piece, kept...)
		if err == nil && len(w.piece) >= tableBytes {
			err = w.writeTable(b.NextOffset())
		}
		return errors.Join(err, ctx.Err())
	})
	if err == nil && w.from < last.Next {
		err = w.writeTable(last.Next)
	}
	if err != nil {
		w.discard()
	}
	return err
}

// writeTable adds the piece to the new file, as a table that ends at next. It takes the log's lock.
func (w *rewrite) writeTable(next ids.Offset) error {
	e := w.log.engine
	if w.out.Size+int64(len(w.piece)) > e.space.roomToRewrite() {
		return ErrFull
	}
	plan := segment.Plan{TableBytes: math.MaxInt64}
	plan.AddBatches(segment.Extent{From: w.from, Next: next, Arrived: w.log.Arrived(w.from, next).UnixMilli()}, w.piece.All())
	tables, err := e.files.Append(w.out.ID, w.out.nextPos(), segment.Cold, plan.Contents)
	if err != nil {
		return err
	}
	w.out.add(tables[0])
	w.from = next
	w.piece = w.piece[:0]
	return nil
}

// discard removes the new file. It has nothing to do with the log's lock.
func (w *rewrite) discard() { w.log.engine.unlinks.push(removal{id: w.out.ID}) }

// install puts the new file in the place of the old ones if the log still has them all,
// and otherwise discards it. It takes the log's lock.
func (w *rewrite) install() error {
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || slices.ContainsFunc(w.old, func(f *file) bool { return f.dropped }) {
		w.discard()
		return errOvertaken
	}
	l.layout.replace(w.old, w.out)
	l.derived.requireSnapshot() // A replay would miss the batches that are gone.
	l.forget(w.out.Next)        // Memory must not go on serving what the disk no longer holds.
	l.layout.recount()
	l.commitSoon()
	return nil
}
