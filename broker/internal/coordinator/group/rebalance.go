package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// rebalance follows any change of members: it starts a rebalance unless one
// is being prepared, and ends the preparation if no one is missing.
func (g *group) rebalance(now time.Time) {
	if g.phase == completing || g.phase == stable {
		g.prepare(now)
	}
	if g.phase != preparing {
		return
	}
	complete := !g.gathering() && g.allJoined()
	if complete || len(g.members) == 0 {
		g.nextGeneration(now)
	}
}

// prepare ends a generation, and begins the wait for the members to join again.
func (g *group) prepare(now time.Time) {
	for _, mem := range g.members {
		if mem.syncing != 0 {
			mem.heard(now)
		}
		g.out.refuseSync(mem, kerr.RebalanceInProgress)
		mem.owesSync = false
	}
	g.enter(preparing)
	g.deadline = now.Add(g.rebalanceTimeout())
	g.markChanged()
}

// nextGeneration ends the preparation with the members that have joined.
// A static member that has not joined keeps its place until its session ends.
func (g *group) nextGeneration(now time.Time) {
	g.evict(func(mem *member) bool { return mem.absent() && !mem.isStatic() })
	g.gatherUntil = time.Time{}
	if len(g.members) == 0 {
		g.generation++
		g.protocol = ""
		g.leader = ""
		g.enter(empty)
		g.markChanged()
		return
	}
	leader := g.nextLeader()
	if leader == nil {
		// No one could assign, so the wait goes on until a member joins or the sessions end.
		g.deadline = now.Add(max(g.rebalanceTimeout(), minSessionTimeout))
		return
	}
	g.leader = leader.id
	g.generation++
	g.protocol = g.vote()
	g.enter(completing)
	g.deadline = now.Add(g.rebalanceTimeout())
	g.markChanged()
	for _, mem := range g.members {
		mem.newcomer = false
		mem.assignment = nil
		mem.owesSync = !mem.absent()
		mem.leftOut = mem.absent()
		g.out.answerJoin(now, mem, g.joined(mem))
	}
}

// nextLeader is the last leader if it has joined, and otherwise the oldest member that has. It is nil if none has.
func (g *group) nextLeader() *member {
	if last := g.byID[g.leader]; last != nil && !last.absent() {
		return last
	}
	for _, mem := range g.members {
		if !mem.absent() {
			return mem
		}
	}
	return nil
}

// evict removes members, and reports whether there were any. The caller must rebalance then.
func (g *group) evict(goes func(*member) bool) bool {
	before := len(g.members)
	g.members = slices.DeleteFunc(g.members, func(mem *member) bool {
		if !goes(mem) {
			return false
		}
		g.out.refuseJoin(mem, kerr.UnknownMemberID)
		g.out.refuseSync(mem, kerr.UnknownMemberID)
		delete(g.byID, mem.id)
		g.markChanged()
		return true
	})
	return len(g.members) < before
}
