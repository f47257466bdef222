package storage

import (
	"context"
	"errors"

	"github.com/ebb/ebb/internal/compaction"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// round takes one compaction.Pass over the sealed segments of a log. The pass
// decides which records stay, and the round sees to it that a crash at any point leaves a right log:
//
//   - A record is dropped only for a successor that is durable, and stored as committed, as is the marker of its transaction.
//   - Segments are replaced oldest first, so a tombstone outlasts the records that it deletes, and a marker those that it ends.
//   - Purged is stored before the tombstones below it go.
//
// It runs inside Engine.exclusively. All its methods take the log's lock.
type round struct {
	log                *Log
	generation         uint64
	from, limit        ids.Offset // The offsets between them have not been compacted before.
	purged, purgeBelow ids.Offset
	pass               *compaction.Pass
	aborts             abortFinder
}

// run does the round. It reports false if not all the keys fitted into memory, so that another must follow.
func (r *round) run(ctx context.Context, o CompactOptions) (finished bool, err error) {
	l := r.log
	if err := l.sync(ctx); err != nil {
		return true, err
	}
	r.aborts = abortFinder{log: l}
	r.pass = compaction.NewPass(l.engine.limits.keys, r.from, r.limit, r.purged, r.purgeBelow)
	if err := r.learnKeys(ctx); err != nil {
		return true, err
	}
	for group := r.groupAfter(0); len(group) > 0; {
		next := group[len(group)-1].Next
		if err := r.compactGroup(ctx, group); err != nil {
			return true, err
		}
		group = r.groupAfter(next)
	}
	if err := l.compactor.noteCompacted(r.generation, r.pass, o); err != nil {
		return true, err
	}
	return r.pass.Limit() == r.limit, l.sync(ctx)
}

func (r *round) learnKeys(ctx context.Context) error {
	return r.log.scan(r.from, r.limit, func(b record.Batch) error {
		aborted, err := r.aborts.aborted(b)
		if err != nil {
			return err
		}
		more, err := r.pass.Learn(b, aborted)
		if err == nil && !more {
			return errStop
		}
		return errors.Join(err, ctx.Err())
	})
}

// groupAfter returns the next segments above at that together make one, if they begin within the pass.
func (r *round) groupAfter(at ids.Offset) []*file {
	l := r.log
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.generation != r.generation {
		return nil
	}
	var group []*file
	var size int64
	for _, f := range l.layout.segmentsAfter(max(at, l.layout.start)) {
		size += f.Bytes
		eligible := f.From < r.pass.Limit() && l.layout.isSealed(f)
		fits := len(group) == 0 || size <= l.config.SegmentBytes
		if !eligible || !fits {
			break
		}
		group = append(group, f)
	}
	return group
}

// compactGroup replaces some segments with one that holds what the pass leaves of them.
func (r *round) compactGroup(ctx context.Context, group []*file) error {
	droppedBefore := r.pass.Dropped()
	w := rewrite{log: r.log, old: group}
	if err := w.copy(ctx, r.filter); err != nil {
		return err
	}
	if unchanged := len(group) == 1 && r.pass.Dropped() == droppedBefore; unchanged {
		w.discard()
		return nil
	}
	if err := r.log.compactor.raisePurged(ctx, r.generation, r.pass.Purged()); err != nil {
		w.discard()
		return err
	}
	return w.install()
}

func (r *round) filter(b record.Batch) (record.Batch, error) {
	aborted, err := r.aborts.aborted(b)
	if err != nil {
		return nil, err
	}
	r.log.mu.RLock()
	needsHeader := r.log.derived.state.NeedsHeader(b)
	r.log.mu.RUnlock()
	return r.pass.Filter(b, compaction.Standing{Aborted: aborted, NeedsHeader: needsHeader})
}
