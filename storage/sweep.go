package storage

import (
	"context"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// reclaimAttempts is how many sweeps in a row ask Pebble to free deleted records. It rewrites a
// blob file only once that has come of age, and looks for such files only when a compaction ends.
const reclaimAttempts = 3

// sweeper does what only the passing of time asks for: it spills old tails, closes
// old segments, and frees memory and disk space. One goroutine uses it.
// Its methods have nothing to do with a log's lock unless they say so.
type sweeper struct {
	engine       *Engine
	appended     int64 // So many bytes had been appended at the last sweep.
	reclaimsLeft int
	// The logs were last swept at this time, with the engine at so many changes. quietSweeps in a row have found none.
	sweptAt     time.Time
	changes     uint64
	quietSweeps int
	// rest is how long after that something may have grown old.
	rest time.Duration
	// wasteful are the packs that the last sweep found to hold deleted records.
	wasteful census
}

func (s *sweeper) run() {
	e := s.engine
	for await.Pause(e.ctx, e.limits.sweep) {
		if now := e.opts.Now(); s.isDue(now) {
			s.sweepLogs(now)
		}
		before := s.appended
		s.appended = e.space.reserved.Load()
		s.reclaim(s.appended - before)
	}
}

// isDue spares an idle engine the look at every log. What a sweep begins, the next two end.
func (s *sweeper) isDue(now time.Time) bool {
	e := s.engine
	loaded := e.totals.loaded.Swap(false)
	if changes := e.Changes(); changes != s.changes || loaded {
		s.changes = changes
		s.quietSweeps = 0
	}
	if s.quietSweeps > 2 && now.Sub(s.sweptAt).Abs() < s.rest {
		return false
	}
	s.quietSweeps++
	s.sweptAt = now
	return true
}

// reclaim frees the space of deleted tails, given the bytes that were appended since the last sweep.
func (s *sweeper) reclaim(appended int64) {
	e := s.engine
	// A busy database drops spilled tails by itself, as it flushes and compacts.
	idle := appended < e.limits.memTable
	muchIsDead := e.totals.deadBytes.Load() >= e.limits.memTable/4
	lingers := idle && muchIsDead
	shrunk := e.totals.shrunk.Swap(false)
	if shrunk || lingers {
		e.totals.deadBytes.Store(0)
		s.reclaimsLeft = reclaimAttempts
	}
	if s.reclaimsLeft > 0 {
		s.reclaimsLeft--
		err := e.db.Reclaim(e.ctx)
		e.complain("cannot free the space of deleted records", err)
	}
}

// sweepLogs looks at every log. It takes their locks, one at a time.
func (s *sweeper) sweepLogs(now time.Time) {
	e := s.engine
	logs := e.allLogs()
	// A small tail is not worth a file and a sync, unless tails are many.
	largeTail := e.limits.tail
	if total := e.totals.tailBytes.Load(); total > e.limits.allTails {
		largeTail = total / int64(max(len(logs), 1))
	}
	// A clock that has jumped ahead must not make the logs forget their derived state.
	trusted := now.Sub(e.opts.Reached(logstate.DerivedExpiry)) < time.Minute
	spillsLeft := sweepSpills
	packed := census{}
	s.rest = e.limits.tailAge / 2
	for _, l := range logs {
		l.mu.Lock()
		if trusted && !l.closed {
			l.derived.state.Expire(now)
		}
		if spillsLeft > 0 && s.tailIsDue(l, now, largeTail) {
			spillsLeft--
			l.spiller.requestTail()
		}
		wasted := s.tidy(l, now)
		packed.count(l)
		s.rest = min(s.rest, l.config.SegmentAge/100)
		l.mu.Unlock()
		if wasted != nil {
			err := s.trim(l, wasted)
			e.complain("cannot free the space of deleted records", err)
		}
	}
	if more := s.unpack(packed, now); more || !trusted {
		s.rest = 0
	}
}

// tailIsDue reports whether a log's tail should spill for its size or its age. It needs the log's lock.
func (s *sweeper) tailIsDue(l *Log, now time.Time, largeTail int64) bool {
	if !l.layout.hasSoundTail() {
		return false
	}
	lim, t := &s.engine.limits, &l.layout.tail
	old := now.UnixMilli()-t.since >= lim.tailAge.Milliseconds()
	worthAFile := old && t.bytes >= lim.direct
	return t.bytes >= largeTail || worthAFile || l.config.hasAged(t.since, now)
}

// tidy closes an old segment and frees memory. It returns a segment that has
// been mostly below the log's start for a while, or nil. It needs the log's lock.
func (s *sweeper) tidy(l *Log, now time.Time) *file {
	if l.closed {
		return nil
	}
	lay := &l.layout
	if open := lay.openSegment(); open != nil && l.config.hasAged(open.Created, now) {
		l.closeSegment()
	}
	lay.unloadIdleTables()
	if len(lay.segments) == 0 {
		return nil
	}
	first := lay.segments[0]
	mostlyBelowStart := first.From < lay.start && first.bytesFrom(lay.start) <= first.Bytes/2
	if !mostlyBelowStart || first.Damaged {
		return nil
	}
	if first == lay.openSegment() {
		l.closeSegment()
	}
	// It waits for a second sweep. On a busy log the start has passed it by then, and nothing is copied.
	if first.wasted && lay.isSealed(first) {
		return first
	}
	first.wasted = true
	return nil
}

// trim replaces a segment with a copy of what the log's start has left of it. It takes the log's lock.
func (s *sweeper) trim(l *Log, f *file) error {
	keepAll := func(b record.Batch) (record.Batch, error) { return b, nil }
	return s.engine.exclusively(s.engine.ctx, func(ctx context.Context) error {
		w := rewrite{log: l, old: []*file{f}}
		if err := w.copy(ctx, keepAll); err != nil {
			return err
		}
		return w.install()
	})
}
