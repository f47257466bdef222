package protocol

import (
	"time"
)

const (
	// TickEvery is how often Set.Tick should be called.
	TickEvery = 50 * time.Millisecond
	// stall is the longest gap between ticks that counts as time passed. In a
	// longer one this node stood still, which is not its followers' fault.
	stall = 10 * TickEvery
)

// now is the time for which this node has been running, less the time in which it stood still. It takes no lock.
func (s *Set) now() time.Duration { return s.cfg.Now().Sub(s.born) - time.Duration(s.stalled.Load()) }

// Tick lets time pass. Its cost does not depend on idle partitions. It must not be
// called from two goroutines. It takes the lock of each replica that has asked for a tick.
func (s *Set) Tick() {
	// The clock is read once. Were the node to stand still before a second reading, that time would count as passed.
	gap := s.now() - s.ticked
	s.stalled.Add(int64(max(gap-stall, 0)))
	s.ticked += min(gap, stall)
	s.wave.next(s.work.count(&s.work.proposing))
	s.activity.tick(s.ticked, s.State())
	for _, r := range s.work.take(&s.work.ticking) {
		r.tick(s.ticked)
	}
}

// wantTick asks for one call of tick. It needs the lock.
func (r *Replica) wantTick() {
	if !r.ticking {
		r.ticking = true
		r.set.Stir()
		r.set.work.add(&r.set.work.ticking, r)
	}
}

// tick does what has become due, and asks for another tick if anything is still to come. It takes the lock.
func (r *Replica) tick(now time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ticking = false
	if r.closed {
		return
	}
	if r.mustReportDamage() || r.awaitsAlter() {
		r.wantTick()
		if now-r.proposedAt > retryAfter {
			r.propose()
		}
	}
	switch {
	case r.tenure != nil:
		r.tenure.tick(now)
	case r.retryAt > now:
		r.wantTick()
	case r.retryAt != 0:
		r.resubscribe()
	}
}

// tick does what a leader does as time passes. It needs the lock.
func (t *Tenure) tick(now time.Duration) {
	t.dropLaggards(now)
	t.step()
	b := t.r.log.Bounds()
	for _, f := range t.followers {
		// The high watermark rides on the next records if there are any, so it is sent alone only now.
		if f.sent != t.news(b) {
			t.queue(f)
		}
	}
}
