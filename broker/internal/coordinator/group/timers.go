package group

import (
	"maps"
	"time"
)

// timers yields the times at which expire would find something to do.
func (g *group) timers(yield func(time.Time) bool) {
	if g.consumers != nil {
		yield(g.consumers.Due())
		return
	}
	waiting := g.phase == preparing
	for _, mem := range g.members {
		waiting = waiting || mem.owesSync
		if mem.parked() {
			continue
		}
		if !yield(mem.expires) {
			return
		}
	}
	for _, lapses := range g.invited {
		if !yield(lapses) {
			return
		}
	}
	if waiting {
		yield(g.deadline)
	}
}

// expire acts on those of the group's timers that have run out.
func (g *group) expire(now time.Time) {
	if g.consumers != nil {
		g.consumers.Expire(now)
		g.followConsumers(now)
		return
	}
	maps.DeleteFunc(g.invited, func(_ string, lapses time.Time) bool { return !now.Before(lapses) })
	late := !now.Before(g.deadline)
	wasPreparing := g.phase == preparing
	evicted := g.evict(func(mem *member) bool {
		sessionOver := !mem.parked() && !now.Before(mem.expires)
		missedSync := late && mem.owesSync
		return sessionOver || missedSync
	})
	switch {
	case wasPreparing && late:
		g.nextGeneration(now)
	case wasPreparing || evicted:
		g.rebalance(now)
	}
}

// restartTimers gives every member, and a rebalance that is under way, its full time again.
func (g *group) restartTimers(now time.Time) {
	if g.consumers != nil {
		g.consumers.RestartTimers(now)
		return
	}
	for _, mem := range g.members {
		mem.heard(now)
	}
	if !g.gathering() {
		g.deadline = now.Add(g.rebalanceTimeout())
	}
}
