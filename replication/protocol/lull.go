package protocol

import (
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

const (
	// lullAfter is longer than it takes write rates to fall to zero, and obstacles to be named.
	lullAfter = 10 * time.Second
	// In a lull, what a limit on age asks for comes late by at most longestRest, and by at most a lateShare-th of the limit.
	longestRest, lateShare = 5 * time.Minute, 100
)

// Lull is a time in which nothing happens to any replica of a node, nor to the metadata. A look at each replica would find nothing new.
type Lull struct {
	// Rest is how long those may pause who look for what has grown old.
	Rest time.Duration
}

// activity finds the lulls.
type activity struct {
	stirred atomic.Bool
	lull    atomic.Pointer[Lull]
	// stirredAt belongs to the goroutine that calls Tick.
	stirredAt time.Duration
}

// Stir says that something has happened to a replica. It takes no lock, and mostly does not write.
func (s *Set) Stir() {
	if !s.activity.stirred.Load() {
		s.activity.stirred.Store(true)
	}
}

// Lull returns the present one, or nil. It takes no lock.
func (s *Set) Lull() *Lull {
	if s.activity.stirred.Load() {
		return nil
	}
	return s.activity.lull.Load()
}

func (a *activity) tick(now time.Duration, state *metadata.State) {
	switch {
	case a.stirred.Load():
		a.lull.Store(nil)
		a.stirred.Store(false)
		a.stirredAt = now
	case now-a.stirredAt >= lullAfter && a.lull.Load() == nil:
		a.lull.Store(&Lull{Rest: restIn(state)})
	}
}

func restIn(state *metadata.State) time.Duration {
	rest := longestRest
	for _, t := range state.Topics {
		c := t.Config
		for _, limit := range []time.Duration{
			c.Retention, c.LocalRetention, c.SegmentAge, c.DeleteRetention, c.MinCompactionLag, c.MaxCompactionLag,
		} {
			if limit > 0 {
				rest = min(rest, limit/lateShare)
			}
		}
	}
	return rest
}

// Rounds spares one goroutine its looks at every replica during a lull. The zero value is ready.
type Rounds struct {
	// The latest look was in this lull, and at this time.
	lull *Lull
	at   time.Time
}

// Due reports whether to look, for a caller that looks for changes. It counts the look as taken.
func (r *Rounds) Due(lull *Lull) bool {
	due := lull == nil || lull != r.lull
	r.lull = lull
	return due
}

// DueAt is Due for a caller that also looks for what has grown old. Its clock may jump.
func (r *Rounds) DueAt(lull *Lull, now time.Time) bool {
	due := r.Due(lull) || now.Sub(r.at).Abs() >= lull.Rest
	if due {
		r.at = now
	}
	return due
}

// Again makes the next look due, since the last has left something undone.
func (r *Rounds) Again() { r.lull = nil }
