package storage

import (
	"errors"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/logstate"
)

// keepUp does what only the passing of time asks for.
func (s *Engine) keepUp() {
	var appended int64
	var again int
	for await.Pause(s.ctx, s.limits.sweep) {
		s.sweep(s.opts.Now())
		was := appended
		appended = s.space.appended.Load()
		// A busy database drops spilled tails by itself, as it flushes and compacts.
		idle := appended-was < s.limits.memTable
		if s.shrunk.Swap(false) || idle && s.deadBytes.Load() >= s.limits.memTable/4 {
			s.deadBytes.Store(0)
			// Pebble rewrites a blob file only once it has come of age, and
			// looks for such files only when a compaction ends.
			again = 3
		}
		if again > 0 {
			again--
			s.complain("cannot free the space of deleted records", s.db.Reclaim(s.ctx))
		}
		if appended == was {
			s.files.Release()
		}
	}
}

// complain logs an error of background work that will be tried again.
func (s *Engine) complain(what string, err error) {
	if err != nil && s.ctx.Err() == nil && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrDamaged) {
		s.upkeep.Note(s.opts.Logger, what, err)
	}
}

func (s *Engine) sweep(now time.Time) {
	logs := s.allLogs()
	// A small tail is not worth a file and a sync, unless tails are many.
	early := s.limits.tail
	if total := s.tailBytes.Load(); total > s.limits.allTails {
		early = total / int64(max(len(logs), 1))
	}
	// A clock that has jumped ahead must not make the logs forget their derived state.
	trusted := now.Sub(s.opts.Reached(logstate.DerivedExpiry)) < time.Minute
	budget := sweepSpills
	for _, l := range logs {
		l.mu.Lock()
		if trusted && !l.closed {
			l.derived.state.Expire(now)
		}
		if budget > 0 && l.tailIsDue(now, early) {
			budget--
			l.spillTo = l.staged
			l.schedule()
		}
		wasted := l.tidy(now)
		l.mu.Unlock()
		if wasted != nil {
			s.complain("cannot free the space of deleted records", l.trim(wasted))
		}
	}
}

func (l *Log) tailIsDue(now time.Time, early int64) bool {
	lim := &l.engine.limits
	old := now.UnixMilli()-l.tailSince >= lim.tailAge.Milliseconds()
	return l.cut < l.staged && !l.tailDamaged && (l.tailBytes >= early || old && l.tailBytes >= lim.direct || l.aged(l.tailSince, now))
}

// tidy closes an old segment and frees memory. It returns a segment that has
// been mostly below the log's start for a while, if there is one.
func (l *Log) tidy(now time.Time) *file {
	if l.closed {
		return nil
	}
	if f := l.openSegment(); f != nil && l.aged(f.Created, now) {
		l.closeSegment()
	}
	for _, f := range l.segments {
		if f.tables != nil && !f.used.Swap(false) && !l.needsTables(f) && f.edited <= l.done {
			f.tables = nil
		}
	}
	if len(l.segments) == 0 {
		return nil
	}
	f := l.segments[0]
	if f.From >= l.start || f.Damaged || f.bytesFrom(l.start) > f.Bytes/2 {
		return nil
	}
	if f == l.openSegment() {
		l.closeSegment()
	}
	// On a busy log the start passes it before the next sweep, and nothing is copied.
	if f.wasted && l.sealed(f) {
		return f
	}
	f.wasted = true
	return nil
}
