package controller

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// voter is a member of the quorum as the seating sees it.
type voter struct {
	member  ids.Member
	node    *metadata.Node // nil if the member is no node's any more
	healthy bool
	// unwanted means that it is to give up its seat. A restart is no reason.
	unwanted bool
}

func (c *Core) voter(m ids.Member, seat Seat) voter {
	n := c.State.NodeOf(m)
	if n == nil || n.Removed {
		return voter{member: m, unwanted: true}
	}
	return voter{
		member: m, node: n, healthy: n.ID == seat.Node || c.Board.Alive(c.Now, n) && seat.CaughtUp(m),
		unwanted: c.overdue(n) || n.Draining && (!n.Up || !c.State.Holds(n.ID)),
	}
}

func (v voter) rack() string {
	if v.node == nil {
		return ""
	}
	return v.node.Rack
}

func count(voters []voter, are func(voter) bool) int {
	return len(slices.DeleteFunc(slices.Clone(voters), func(v voter) bool { return !are(v) }))
}

// seating returns the next change to the quorum, one at a time and a promotion
// before the demotion that it allows, or else a member to hand the controller's role to.
func (c *Core) seating(seat Seat) (*metadata.Seat, ids.Member) {
	for _, n := range c.State.Members() {
		if c.State.Role(n.Member) == metadata.NoRole {
			return &metadata.Seat{Member: n.Member, Role: metadata.Learner}, 0
		}
	}
	var voters, kept, candidates []voter
	for _, m := range c.State.Learners {
		switch v := c.voter(m, seat); {
		case v.node == nil:
			return &metadata.Seat{Member: m, Role: metadata.NoRole}, 0
		case v.healthy && v.node.Staying() && v.node.Serving():
			candidates = append(candidates, v)
		}
	}
	for _, m := range c.State.Voters {
		v := c.voter(m, seat)
		if voters = append(voters, v); !v.unwanted {
			kept = append(kept, v)
		}
	}
	sameRack := func(v voter) int {
		return count(kept, func(o voter) bool { return o.member != v.member && o.rack() == v.rack() })
	}
	want := c.State.Seats()
	if len(candidates) > 0 {
		best := slices.MinFunc(candidates, func(a, b voter) int { return cmp.Or(sameRack(a)-sameRack(b), cmp.Compare(a.node.ID, b.node.ID)) })
		short := len(kept) < want && (len(voters) > 1 || len(kept)+len(candidates) >= want)
		spreads := len(voters) == want && sameRack(best) == 0 && count(kept, func(v voter) bool { return sameRack(v) > 0 }) > 0 &&
			count(voters, func(v voter) bool { return v.healthy }) == want
		if short || spreads {
			return &metadata.Seat{Member: best.member, Role: metadata.Voter}, 0
		}
	}

	self := c.State.Node(seat.Node)
	leave := self.Stopping || self.Maintenance
	// A draining voter's seat goes last, so until then the others keep theirs too.
	waiting := len(kept) == len(voters) && len(voters) == 3 && count(kept, func(v voter) bool { return v.node.Draining }) > 0
	if len(kept) >= want && len(voters) > want && !waiting {
		slices.SortStableFunc(voters, func(a, b voter) int {
			stays := func(v voter) int {
				return metadata.FalseFirst(!v.unwanted) + metadata.FalseFirst(!v.unwanted && !v.node.Draining)
			}
			return cmp.Or(stays(a)-stays(b), metadata.FalseFirst(a.healthy)-metadata.FalseFirst(b.healthy), sameRack(b)-sameRack(a),
				metadata.FalseFirst(a.node == self)-metadata.FalseFirst(b.node == self))
		})
		for _, v := range voters {
			healthy := count(voters, func(o voter) bool { return o.healthy && o.member != v.member })
			if healthy <= (len(voters)-1)/2 || !v.unwanted && len(kept) == want {
				continue
			}
			if v.node != self {
				return &metadata.Seat{Member: v.member, Role: metadata.Learner}, 0
			}
			leave = true
			break
		}
	}
	if leave {
		return nil, c.heir(self, kept)
	}
	return nil, 0
}

// heir returns a voter that is better placed to be the controller, or 0.
func (c *Core) heir(self *metadata.Node, voters []voter) ids.Member {
	burden := func(n *metadata.Node) int {
		return metadata.FalseFirst(n.Draining) + 2*metadata.FalseFirst(n.Maintenance)
	}
	var best *metadata.Node
	for _, v := range voters {
		n := v.node
		if n != self && v.healthy && n.Serving() && (best == nil || burden(n) < burden(best)) {
			best = n
		}
	}
	if best == nil || best.Maintenance && self.Maintenance && !self.Stopping && !self.Draining {
		return 0
	}
	return best.Member
}
