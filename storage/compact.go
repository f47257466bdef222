package storage

import (
	"context"
	"time"

	"github.com/ebb/ebb/internal/compaction"
	"github.com/ebb/ebb/internal/ids"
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

// isOverdue reports whether records that came at since, in Unix milliseconds, have waited for MaxLag.
func (o CompactOptions) isOverdue(since int64) bool {
	return o.MaxLag > 0 && o.Now.UnixMilli()-since >= o.MaxLag.Milliseconds()
}

// Compact drops the committed records that a later one with the same key has
// replaced, aborted records, and tombstones and markers that have served their time. It stops at Stable. It returns at once if
// nothing is due. A tail or open segment is sealed for it once it is older than
// SegmentAge or MaxLag. Memory is bounded, so very many keys take several passes. It takes the lock.
func (l *Log) Compact(ctx context.Context, o CompactOptions) error {
	if err := l.compactor.sealOld(ctx, o); err != nil {
		return err
	}
	for begun := false; ; begun = true {
		finished, err := l.compactor.compactIfDue(ctx, o, begun)
		if err != nil || finished {
			return err
		}
	}
}

// compactor knows how far one log has been compacted, and decides when a round
// is due. The log's lock guards its fields, and both are stored with the log's head.
type compactor struct {
	log      *Log
	cleaning catalog.Cleaning
	// purged is above every tombstone that was dropped, here or in the log that this one was copied from.
	purged ids.Offset
}

// restart is for a log that was wiped. It needs the log's lock.
func (c *compactor) restart() {
	c.cleaning = catalog.Cleaning{}
	c.purged = 0
}

// sealOld moves a tail into the open segment and closes that, if either is old. It takes the log's lock.
func (c *compactor) sealOld(ctx context.Context, o CompactOptions) error {
	l, lay := c.log, &c.log.layout
	l.mu.Lock()
	err := l.writable()
	if err != nil || !c.mustSeal(o) {
		l.mu.Unlock()
		return err
	}
	generation, target := l.generation, lay.staged
	l.spiller.requestTail()
	l.mu.Unlock()
	return l.await(ctx, func() bool {
		tailRemains := l.generation == generation && lay.cut < min(target, lay.staged)
		canSpill := !l.spiller.failed && !lay.tail.damaged
		if tailRemains && canSpill {
			return false
		}
		l.closeSegment()
		return true
	})
}

// mustSeal reports whether the open segment is old, or the tail if there is no such segment. It needs the log's lock.
func (c *compactor) mustSeal(o CompactOptions) bool {
	lay := &c.log.layout
	var since int64
	switch open := lay.openSegment(); {
	case open != nil:
		since = open.Created
	case lay.hasTail():
		since = lay.tail.since
	default:
		return false
	}
	return o.isOverdue(since) || c.log.config.hasAged(since, o.Now)
}

// compactIfDue does one round, and reports whether there is no need for another. It takes the log's lock.
func (c *compactor) compactIfDue(ctx context.Context, o CompactOptions, begun bool) (finished bool, err error) {
	if _, due := c.plan(o, begun); !due {
		return true, nil
	}
	finished = true
	err = c.log.engine.exclusively(ctx, func(ctx context.Context) (err error) {
		// The log may have changed while this call waited for its turn.
		if r, due := c.plan(o, begun); due {
			finished, err = r.run(ctx, o)
		}
		return err
	})
	return finished, err
}

// plan returns the next round, and whether it is due. Once a call of Compact
// has begun its rounds, any dirty offset makes the next one due. It takes the log's lock.
func (c *compactor) plan(o CompactOptions, begun bool) (r round, due bool) {
	retained := o.oldEnough(o.DeleteRetention)
	lagged := o.oldEnough(o.MinLag)
	l, lay := c.log, &c.log.layout
	l.mu.RLock()
	defer l.mu.RUnlock()
	from := max(lay.start, clean.Upto(c.cleaning))
	r = round{
		log:        l,
		generation: l.generation,
		from:       from,
		limit:      from,
		purged:     c.purged,
		purgeBelow: min(o.TombstoneFloor, clean.UptoAt(c.cleaning, retained)),
	}
	var dirty, total int64
	overdue := false
	stable := l.stable()
	// A marker counts only once it is synced. A crash could otherwise reopen a transaction whose records have replaced others.
	if oldest, found := l.transactions.state.Oldest(l.durability.synced.end); found {
		stable = min(stable, oldest.First)
	}
	for _, f := range lay.segmentsAfter(lay.start) {
		if f.Next > from {
			tooYoung := o.MinLag > 0 && f.MaxTime > lagged
			undecided := f.Next > stable
			if !lay.isSealed(f) || tooYoung || undecided {
				break
			}
			r.limit = f.Next
			dirty += f.bytesFrom(from)
			overdue = overdue || o.isOverdue(f.Created)
		}
		total += f.bytesFrom(lay.start)
	}
	dirtyEnough := begun || overdue || float64(dirty) >= o.MinDirtyRatio*float64(total)
	cleanable := r.limit > from && dirtyEnough
	purgeable := c.cleaning.Tombstone > 0 && c.cleaning.Tombstone <= r.purgeBelow
	sound := l.damage.cause == nil && !l.closed
	return r, sound && (cleanable || purgeable)
}

// raisePurged stores that tombstones are about to go, since other replicas
// can tell only from this that they may have missed one. It takes the log's lock.
func (c *compactor) raisePurged(ctx context.Context, generation uint64, purged ids.Offset) error {
	l := c.log
	l.mu.Lock()
	overtaken := l.generation != generation
	rises := purged > c.purged
	if rises && !overtaken {
		c.purged = purged
	}
	l.mu.Unlock()
	switch {
	case overtaken:
		return errOvertaken // A truncation leaves the sealed segments, so the rewrite would not notice it.
	case rises:
		return l.sync(ctx)
	}
	return nil
}

// noteCompacted records how far a pass has come, unless the log has left its generation. It takes the log's lock.
func (c *compactor) noteCompacted(generation uint64, pass *compaction.Pass, o CompactOptions) error {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if c.log.generation != generation {
		return errOvertaken
	}
	c.cleaning = catalog.Cleaning{
		Marks:     clean.Mark(c.cleaning.Marks, pass.Limit(), o.Now.UnixMilli(), o.DeleteRetention.Milliseconds()),
		Tombstone: pass.FirstTombstone() + 1,
	}
	return nil
}
