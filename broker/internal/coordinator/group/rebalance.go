package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// rebalance follows any change of members: it starts a rebalance unless one
// is being prepared, and ends the preparation if no one is missing.
func (m *Machine) rebalance(now time.Time, g *group) {
	if g.phase == completing || g.phase == stable {
		for _, mem := range g.members {
			if mem.syncing != 0 {
				mem.heard(now)
			}
			m.refuseSync(mem, kerr.RebalanceInProgress)
			mem.owesSync = false
		}
		g.enter(preparing, m.env.Stamp())
		g.deadline = now.Add(g.rebalanceTimeout())
		m.changed[g.name] = true
	}
	m.checkJoins(now, g)
}

func absent(mem *member) bool { return mem.joining == 0 }

// checkJoins starts the next generation if there is no one left to wait for.
func (m *Machine) checkJoins(now time.Time, g *group) {
	if g.phase != preparing {
		return
	}
	if len(g.members) == 0 ||
		g.gatherUntil.IsZero() && len(g.invited) == 0 && !slices.ContainsFunc(g.members, absent) {
		m.nextGeneration(now, g)
	}
}

// nextGeneration ends the preparation with the members that have joined.
// Static members that have not keep their place until their session ends.
func (m *Machine) nextGeneration(now time.Time, g *group) {
	m.evict(g, func(mem *member) bool { return absent(mem) && mem.instance == "" })
	g.gatherUntil = time.Time{}
	if len(g.members) == 0 {
		g.generation++
		g.protocol, g.leader = "", ""
		g.enter(empty, m.env.Stamp())
		m.changed[g.name] = true
		return
	}
	if leader := g.byID[g.leader]; leader == nil || absent(leader) {
		first := slices.IndexFunc(g.members, func(mem *member) bool { return !absent(mem) })
		if first < 0 {
			// No one could assign, so wait on: for a join, or for the sessions to end.
			g.deadline = now.Add(max(g.rebalanceTimeout(), minSessionTimeout))
			return
		}
		g.leader = g.members[first].id
	}
	g.generation++
	g.protocol = g.vote()
	g.enter(completing, m.env.Stamp())
	g.deadline = now.Add(g.rebalanceTimeout())
	m.changed[g.name] = true
	for _, mem := range g.members {
		mem.newcomer, mem.assignment, mem.owesSync = false, nil, !absent(mem)
		mem.leftOut = absent(mem)
		m.answerJoin(now, mem, g.joined(mem))
	}
}

// evict removes members, and reports whether there were any. The caller must rebalance then.
func (m *Machine) evict(g *group, goes func(*member) bool) bool {
	before := len(g.members)
	g.members = slices.DeleteFunc(g.members, func(mem *member) bool {
		if !goes(mem) {
			return false
		}
		m.refuseJoin(mem, kerr.UnknownMemberID)
		m.refuseSync(mem, kerr.UnknownMemberID)
		delete(g.byID, mem.id)
		m.changed[g.name] = true
		return true
	})
	return len(g.members) < before
}

// expire acts on those of a group's timers that have run out.
func (m *Machine) expire(now time.Time, g *group) {
	maps.DeleteFunc(g.invited, func(_ string, lapses time.Time) bool { return !now.Before(lapses) })
	late := !now.Before(g.deadline)
	wasPreparing := g.phase == preparing
	evicted := m.evict(g, func(mem *member) bool {
		return !mem.parked() && !now.Before(mem.expires) || late && mem.owesSync
	})
	switch {
	case wasPreparing && late:
		m.nextGeneration(now, g)
	case wasPreparing || evicted:
		m.rebalance(now, g)
	}
}
