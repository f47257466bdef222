package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/compaction"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/clean"
)

// CompactOptions is a topic's rules for compaction, in Kafka's terms.
type CompactOptions struct {
	Now time.Time
	// Reached returns the time against which a limit on age is held, which errs
	// early where Now may have jumped. If it is nil, Now is trusted.
	Reached func(age time.Duration) time.Time
	// TombstoneFloor is an offset that every assigned replica has reached. No
	// tombstone at or above it is dropped.
	TombstoneFloor ids.Offset
	// DeleteRetention is how long a tombstone stays after it was first compacted.
	DeleteRetention time.Duration
	// A record is left alone for MinLag after its timestamp, and makes
	// compaction due after MaxLag, unless that is zero.
	MinLag, MaxLag time.Duration
	// MinDirtyRatio is the share of bytes not yet compacted that makes compaction due.
	MinDirtyRatio float64
}

// oldEnough returns the latest time, in Unix milliseconds, that is known to lie at least age in the past.
func (o CompactOptions) oldEnough(age time.Duration) int64 {
	reached := o.Now
	if o.Reached != nil {
		reached = o.Reached(age)
	}
	return reached.UnixMilli() - age.Milliseconds()
}

// round is one pass of compaction over a log.
type round struct {
	generation  uint64
	from, limit ids.Offset // the offsets that have not been compacted before
	purgeBelow  ids.Offset
}

// Compact drops the committed records that a later one with the same key has
// replaced, and tombstones that have served their time. It returns at once if
// nothing is due. A tail or open segment is sealed for it once it is older than
// SegmentAge or MaxLag. Memory is bounded: with very many keys it takes several passes.
func (l *Log) Compact(ctx context.Context, o CompactOptions) error {
	if err := l.sealOld(ctx, o); err != nil {
		return err
	}
	for first := true; ; first = false {
		if _, due := l.planRound(o, !first); !due {
			return nil
		}
		finished := true
		err := l.engine.exclusively(ctx, func(ctx context.Context) (err error) {
			if r, due := l.planRound(o, !first); due {
				finished, err = l.compact(ctx, r, o)
			}
			return err
		})
		if err != nil || finished {
			return err
		}
	}
}

// sealOld moves a tail into the open segment and closes that, if either is old.
func (l *Log) sealOld(ctx context.Context, o CompactOptions) error {
	l.mu.Lock()
	since, generation, target := l.tailSince, l.generation, l.staged
	if f := l.openSegment(); f != nil {
		since = f.Created
	}
	overdue := o.MaxLag > 0 && o.Now.UnixMilli()-since >= o.MaxLag.Milliseconds()
	err := l.writable()
	if err != nil || l.cut == l.staged && l.openSegment() == nil || !overdue && !l.aged(since, o.Now) {
		l.mu.Unlock()
		return err
	}
	l.spillTo = target
	l.schedule()
	l.mu.Unlock()
	return l.await(ctx, func() bool {
		if l.generation == generation && l.cut < min(target, l.staged) && !l.spillFailed && !l.tailDamaged {
			return false
		}
		l.closeSegment()
		return true
	})
}

// planRound reports whether compaction is due. Once begun, any dirty offset makes it so.
func (l *Log) planRound(o CompactOptions, begun bool) (round, bool) {
	retained, lagged := o.oldEnough(o.DeleteRetention), o.oldEnough(o.MinLag)
	l.mu.RLock()
	defer l.mu.RUnlock()
	now := o.Now.UnixMilli()
	r := round{generation: l.generation, from: max(l.start, clean.Upto(l.cleaning))}
	r.limit = r.from
	r.purgeBelow = min(o.TombstoneFloor, clean.UptoAt(l.cleaning, retained))
	var dirty, total int64
	overdue := false
	for _, f := range l.segmentsAfter(l.start) {
		if f.Next > r.from {
			if !l.sealed(f) || o.MinLag > 0 && f.MaxTime > lagged {
				break
			}
			r.limit = f.Next
			dirty += f.bytesFrom(r.from)
			overdue = overdue || o.MaxLag > 0 && now-f.Created >= o.MaxLag.Milliseconds()
		}
		total += f.bytesFrom(l.start)
	}
	due := r.limit > r.from && (begun || overdue || float64(dirty) >= o.MinDirtyRatio*float64(total))
	purgeable := l.cleaning.Tombstone > 0 && l.cleaning.Tombstone <= r.purgeBelow
	return r, (due || purgeable) && l.damage == nil && !l.closed
}

// compact runs a round, and reports whether all its keys fitted into memory.
func (l *Log) compact(ctx context.Context, r round, o CompactOptions) (finished bool, err error) {
	// All that is rewritten must be durable, and stored as committed.
	if err := l.sync(ctx); err != nil {
		return true, err
	}
	pass := compaction.NewPass(l.engine.limits.keys, r.from, r.limit, r.purgeBelow)
	err = l.scan(r.from, r.limit, func(b record.Batch) error {
		if more, err := pass.Learn(b); err != nil || more {
			return errors.Join(err, ctx.Err())
		}
		return errStop
	})
	// Oldest first: a tombstone must outlast, also across a crash, the records that it deletes.
	for at := ids.Offset(0); err == nil; {
		group := l.nextGroup(r.generation, at, pass.Limit())
		if len(group) == 0 {
			break
		}
		at = group[len(group)-1].Next
		err = l.compactGroup(ctx, r.generation, group, pass)
	}
	l.mu.Lock()
	if err == nil && l.generation != r.generation {
		err = errOvertaken
	}
	if err == nil {
		marks := clean.Mark(l.cleaning.Marks, pass.Limit(), o.Now.UnixMilli(), o.DeleteRetention.Milliseconds())
		l.cleaning = catalog.Cleaning{Marks: marks, Tombstone: pass.FirstTombstone() + 1}
	}
	l.mu.Unlock()
	if err != nil {
		return true, err
	}
	return pass.Limit() == r.limit, l.sync(ctx)
}

// nextGroup returns the segments from at on that together make one, if they begin below limit.
func (l *Log) nextGroup(generation uint64, at, limit ids.Offset) []*file {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.generation != generation {
		return nil
	}
	files := l.segmentsAfter(max(at, l.start))
	var n int
	var size int64
	for ; n < len(files) && files[n].From < limit && l.sealed(files[n]); n++ {
		if size += files[n].Bytes; n > 0 && size > l.config.SegmentBytes {
			break
		}
	}
	return slices.Clone(files[:n])
}

func (l *Log) compactGroup(ctx context.Context, generation uint64, group []*file, pass *compaction.Pass) error {
	dropped := pass.Dropped()
	out, err := l.copySegments(ctx, group, func(b record.Batch) (record.Batch, error) {
		l.mu.RLock()
		needsHeader := l.derived.state.NeedsHeader(b)
		l.mu.RUnlock()
		return pass.Filter(b, needsHeader)
	})
	if err != nil {
		return err
	}
	if len(group) == 1 && pass.Dropped() == dropped {
		l.engine.unlinks.push(removal{id: out.ID})
		return nil
	}
	if err := l.raisePurged(ctx, generation, pass.Purged()); err != nil {
		l.engine.unlinks.push(removal{id: out.ID})
		return err
	}
	return l.replace(group, out)
}

// raisePurged stores that tombstones are about to go, since other replicas
// can tell only from this that they may have missed one.
func (l *Log) raisePurged(ctx context.Context, generation uint64, purged ids.Offset) error {
	l.mu.Lock()
	overtaken, raise := l.generation != generation, purged > l.purged
	if raise && !overtaken {
		l.purged = purged
	}
	l.mu.Unlock()
	switch {
	case overtaken:
		return errOvertaken // A truncation leaves the sealed segments, so replace would not notice it.
	case raise:
		return l.sync(ctx)
	}
	return nil
}
