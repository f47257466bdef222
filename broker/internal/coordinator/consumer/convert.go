package consumer

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/embedded"
)

// FromClassic returns a group in which the members of a classic one carry on, in their generation and with their partitions.
func FromClassic(env Env, now time.Time, generation int32, members []Classic) (*Group, *Refusal) {
	g := New(env, generation)
	owned := map[*Member]report{}
	for _, c := range members {
		subscription, assignment, refusal := c.convertible()
		if refusal != nil {
			return nil, refusal
		}
		mem := newMember()
		mem.profile = c.profile(subscription)
		if refusal := g.checkRoom(nil, mem.profile); refusal != nil {
			return nil, Unconvertible(refusal.Why)
		}
		mem.epoch = generation
		mem.confirmed = generation
		g.list(mem)
		g.markChanged(mem)
		g.inherit(mem, g.resolve(assignment.Partitions))
		owned[mem] = g.resolve(subscription.Owned)
	}
	// In a rebalance, a cooperative member goes on reading what is no longer, or not yet, in its assignment.
	for _, mem := range g.inOrder() {
		g.inherit(mem, owned[mem])
		mem.target = mem.assigned.sorted()
	}
	g.RestartTimers(now)
	return g, nil
}

func (c Classic) convertible() (s embedded.Subscription, a embedded.Assignment, _ *Refusal) {
	s, readable := c.subscription()
	if readable && len(c.Assignment) > 0 {
		a, readable = embedded.ReadAssignment(c.Assignment)
	}
	switch {
	case !readable:
		return s, a, Unconvertible("the subscription or assignment of one of its members cannot be read")
	case len(a.UserData) > 0 && !isSticky(c.Protocols[0]):
		return s, a, Unconvertible("its assignor passes data of its own to the members")
	}
	return s, a, nil
}

// isSticky reports whether an assignor's own data only records who had which partition, so that members can do without it.
func isSticky(p Protocol) bool { return p.Name == "sticky" || p.Name == "cooperative-sticky" }

// Unconvertible is the refusal of a newcomer by a classic group that must stay one.
func Unconvertible(why string) *Refusal {
	return refuse(kerr.GroupIDNotFound, "the group uses the classic protocol and cannot be converted while it has members: %s", why)
}

func (g *Group) inherit(mem *Member, partitions report) {
	for p := range partitions {
		if g.holders[p] == nil {
			g.grant(mem, p, mem.epoch)
		}
	}
}

// ToClassic returns the generation and the members of the classic group that can take this one's place, or no members.
// It waits until all are classic and in one epoch. Any other would be told that it has lost its partitions.
func (g *Group) ToClassic() (generation int32, members []Classic) {
	if g.classics == 0 || g.classics < len(g.members) {
		return 0, nil
	}
	all := g.inOrder()
	for _, mem := range all {
		if mem.epoch != all[0].epoch {
			return 0, nil
		}
	}
	for _, mem := range all {
		members = append(members, Classic{
			ID:               mem.id,
			Instance:         mem.instance,
			Client:           mem.client,
			SessionTimeout:   mem.sessionTimeout,
			RebalanceTimeout: mem.rebalanceTimeout,
			Protocols:        mem.protocols,
			Assignment:       g.embed(mem),
		})
	}
	return all[0].epoch, members
}
