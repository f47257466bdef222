package storage

import (
	"context"
	"errors"
	"slices"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// exclusively runs work that rewrites segments. One runs at a time in a store,
// which bounds the memory and the disk space that rewriting takes.
func (s *Engine) exclusively(ctx context.Context, work func(context.Context) error) error {
	select {
	case s.compacting <- struct{}{}:
		defer func() { <-s.compacting }()
	case <-ctx.Done():
		return ctx.Err()
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	err := work(ctx)
	switch {
	case errors.Is(err, errOvertaken):
		return nil // the next round starts from what is there then
	case errors.Is(err, dbguard.ErrSync):
		s.fail(err)
	case err != nil && s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	}
	return err
}

// trim replaces a segment with a copy of what the log's start has left of it.
func (l *Log) trim(f *file) error {
	return l.engine.exclusively(l.engine.ctx, func(ctx context.Context) error {
		out, err := l.copySegments(ctx, []*file{f}, func(b record.Batch) (record.Batch, error) { return b, nil })
		if err != nil {
			return err
		}
		return l.replace([]*file{f}, out)
	})
}

// copySegments writes what filter leaves of some adjacent sealed segments to a
// new file, which is not yet part of the log.
func (l *Log) copySegments(ctx context.Context, old []*file, filter func(record.Batch) (record.Batch, error)) (*file, error) {
	l.mu.RLock()
	first, last := old[0].Segment, old[len(old)-1].Segment
	from := max(first.From, l.start)
	l.mu.RUnlock()
	if from >= last.Next {
		return nil, errOvertaken
	}
	out := &file{Segment: catalog.Segment{ID: ids.Random[segment.ID](), Created: first.Created, Closed: true}}
	tableBytes := int(l.engine.limits.table / 4) // nobody waits for this, so it syncs in smaller steps
	piece := record.Batches(l.engine.buffers.Get(2 * tableBytes))
	defer l.engine.buffers.Put(piece)
	flush := func(next ids.Offset) error {
		if m, since := l.engine.space.latest(); out.Size+int64(len(piece)) > m.rewrite-since {
			return ErrFull
		}
		extent := segment.Measure(from, next, piece)
		extent.Arrived = l.Arrived(from, next).UnixMilli()
		t, err := l.engine.files.Append(out.ID, out.nextPos(), segment.Cold, extent, piece)
		if err == nil {
			out.add(t)
		}
		from, piece = next, piece[:0]
		return err
	}
	err := l.scan(from, last.Next, func(b record.Batch) error {
		kept, err := filter(b)
		if piece = append(piece, kept...); err == nil && len(piece) >= tableBytes {
			err = flush(b.NextOffset())
		}
		return errors.Join(err, ctx.Err())
	})
	if err == nil && from < last.Next {
		err = flush(last.Next)
	}
	if err != nil {
		l.engine.unlinks.push(removal{id: out.ID})
		return nil, err
	}
	return out, nil
}

// replace puts a copy in the place of its originals, if the log still has them all.
func (l *Log) replace(old []*file, out *file) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || slices.ContainsFunc(old, func(f *file) bool { return f.dropped }) {
		l.engine.unlinks.push(removal{id: out.ID})
		return errOvertaken
	}
	at := slices.Index(l.segments, old[0])
	l.dropSegments(func(f *file) bool { return slices.Contains(old, f) })
	l.segments = slices.Insert(l.segments, at, out)
	l.putSegment(out, out.tables)
	l.newFile = true
	l.engine.space.segments.Add(out.Size)
	l.derived.requireSnapshot() // a replay would miss the batches that are gone
	// Memory must not go on serving what the disk no longer holds.
	l.forget(out.Next)
	l.recount()
	l.commitSoon()
	return nil
}
