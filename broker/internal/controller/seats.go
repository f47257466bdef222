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
	node    *metadata.Node // It is nil if the member is no node's any more.
	healthy bool
	// unwanted means that it is to give up its seat. A restart is no reason.
	unwanted bool
}

func (c *Core) voter(m ids.Member, seat Seat) voter {
	n := c.State.NodeOf(m)
	if n == nil || n.Removed {
		return voter{member: m, unwanted: true}
	}
	keepsUp := c.Board.Alive(c.Now, n) && seat.CaughtUp(m)
	// A draining voter's seat goes last, unless the node is down.
	seatIsDue := false
	if n.Draining {
		seatIsDue = !n.Up || !c.State.Holds(n.ID)
	}
	return voter{member: m, node: n, healthy: n.ID == seat.Node || keepsUp, unwanted: c.overdue(n) || seatIsDue}
}

func (v voter) rack() string {
	if v.node == nil {
		return ""
	}
	return v.node.Rack
}

// hold is how firm a voter's hold on its seat is. The loosest is demoted first.
func (v voter) hold() int {
	switch {
	case v.unwanted:
		return 0
	case v.node.Draining:
		return 1
	}
	return 2
}

func count(voters []voter, are func(voter) bool) int {
	n := 0
	for _, v := range voters {
		if are(v) {
			n++
		}
	}
	return n
}

// roster is the quorum as the seating sees it.
type roster struct {
	// want is how many voters there should be.
	want   int
	voters []voter
	// kept are the voters that are not unwanted.
	kept []voter
	// candidates are the learners that could take a seat.
	candidates []voter
}

// seating returns the next change to the quorum, or else a member to hand the controller's role to.
// Changes come one at a time, and a promotion comes before the demotion that it allows.
func (c *Core) seating(seat Seat) (*metadata.Seat, ids.Member) {
	for _, n := range c.State.Members() {
		if c.State.Role(n.Member) == metadata.NoRole {
			return &metadata.Seat{Member: n.Member, Role: metadata.Learner}, 0
		}
	}
	r := roster{want: c.State.Seats()}
	for _, m := range c.State.Learners {
		switch v := c.voter(m, seat); {
		case v.node == nil:
			return &metadata.Seat{Member: m, Role: metadata.NoRole}, 0
		case v.healthy && v.node.Staying() && v.node.Serving():
			r.candidates = append(r.candidates, v)
		}
	}
	for _, m := range c.State.Voters {
		v := c.voter(m, seat)
		r.voters = append(r.voters, v)
		if !v.unwanted {
			r.kept = append(r.kept, v)
		}
	}
	if promoted, due := r.promotion(); due {
		return &metadata.Seat{Member: promoted.member, Role: metadata.Voter}, 0
	}
	self := c.State.Node(seat.Node)
	demoted, due := r.demotion(self)
	if due && demoted.node != self {
		return &metadata.Seat{Member: demoted.member, Role: metadata.Learner}, 0
	}
	// The controller does not demote itself. It hands its role over, and its heir does that.
	if due || self.Stopping || self.Maintenance {
		return nil, c.heir(self, r.kept)
	}
	return nil, 0
}

// rackMates counts the other voters that are kept and share a rack with this one.
func (r roster) rackMates(v voter) int {
	return count(r.kept, func(o voter) bool { return o.member != v.member && o.rack() == v.rack() })
}

// promotion returns the learner that is to get a seat, if one is.
func (r roster) promotion() (voter, bool) {
	if len(r.candidates) == 0 {
		return voter{}, false
	}
	best := slices.MinFunc(r.candidates, func(a, b voter) int {
		return cmp.Or(r.rackMates(a)-r.rackMates(b), cmp.Compare(a.node.ID, b.node.ID))
	})
	// Two voters are more fragile than one, so a single voter waits until every seat can be filled.
	mayGrow := len(r.voters) > 1 || len(r.kept)+len(r.candidates) >= r.want
	fillsASeat := len(r.kept) < r.want && mayGrow

	whole := len(r.voters) == r.want && count(r.voters, func(v voter) bool { return v.healthy }) == r.want
	sharesARack := slices.ContainsFunc(r.kept, func(v voter) bool { return r.rackMates(v) > 0 })
	spreads := whole && sharesARack && r.rackMates(best) == 0
	return best, fillsASeat || spreads
}

// demotion returns the voter that is to give up its seat, if one is.
func (r roster) demotion(self *metadata.Node) (voter, bool) {
	surplus := len(r.kept) >= r.want && len(r.voters) > r.want
	// A draining voter's seat goes last, so until then the others keep theirs too.
	allThreeKept := len(r.voters) == 3 && len(r.kept) == 3
	waiting := allThreeKept && slices.ContainsFunc(r.kept, func(v voter) bool { return v.node.Draining })
	if !surplus || waiting {
		return voter{}, false
	}
	firstToGo := slices.SortedStableFunc(slices.Values(r.voters), func(a, b voter) int {
		looser := a.hold() - b.hold()
		unhealthy := metadata.FalseFirst(a.healthy) - metadata.FalseFirst(b.healthy)
		moreRackMates := r.rackMates(b) - r.rackMates(a)
		notTheController := metadata.FalseFirst(a.node == self) - metadata.FalseFirst(b.node == self)
		return cmp.Or(looser, unhealthy, moreRackMates, notTheController)
	})
	for _, v := range firstToGo {
		healthyOthers := count(r.voters, func(o voter) bool { return o.healthy && o.member != v.member })
		leavesAMajority := healthyOthers > (len(r.voters)-1)/2
		isNeeded := !v.unwanted && len(r.kept) == r.want
		if leavesAMajority && !isNeeded {
			return v, true
		}
	}
	return voter{}, false
}

// heir returns a voter that is better placed to be the controller, or 0.
func (c *Core) heir(self *metadata.Node, voters []voter) ids.Member {
	burden := func(n *metadata.Node) int {
		return metadata.FalseFirst(n.Draining) + 2*metadata.FalseFirst(n.Maintenance)
	}
	var best *metadata.Node
	for _, v := range voters {
		n := v.node
		if n == self || !v.healthy || !n.Serving() {
			continue
		}
		if best == nil || burden(n) < burden(best) {
			best = n
		}
	}
	if best == nil {
		return 0
	}
	onlyInMaintenance := self.Maintenance && !self.Stopping && !self.Draining
	if onlyInMaintenance && best.Maintenance {
		return 0 // The role would only go back and forth.
	}
	return best.Member
}
