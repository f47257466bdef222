package metadata

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// Seat changes one member's part in the quorum. It travels as the context of
// a raft configuration change, which is skipped if the command is refused.
type Seat struct {
	Member ids.Member `json:"member"`
	Role   Role       `json:"role"`
}

// Role is a member's part in the quorum.
type Role string

// The roles.
const (
	Voter   Role = "voter"
	Learner Role = "learner"
	NoRole  Role = "none"
)

// Role returns a member's part in the quorum.
func (s *State) Role(m ids.Member) Role {
	switch {
	case slices.Contains(s.Voters, m):
		return Voter
	case slices.Contains(s.Learners, m):
		return Learner
	}
	return NoRole
}

func (x *tx) seat(c Seat) *Error {
	n, was := x.NodeOf(c.Member), x.Role(c.Member)
	known := n != nil && !n.Removed
	promotable := known && was == Learner && !n.Draining
	switch {
	case !slices.Contains([]Role{Voter, Learner, NoRole}, c.Role):
		return Errorf(Invalid, "%q is not a role", c.Role)
	case was == c.Role:
		return Errorf(Stale, "member %d has that role already", c.Member)
	case was == Voter && len(x.Voters) == 1:
		return Errorf(Conflict, "the last voter cannot go")
	case was != Voter && c.Role != NoRole && !known:
		return Errorf(Stale, "member %d is no node's", c.Member)
	case c.Role == Voter && !promotable:
		return Errorf(Stale, "only a learner that is staying can become a voter")
	}
	edit := func(members []ids.Member, in bool) []ids.Member {
		members = slices.DeleteFunc(slices.Clone(members), func(m ids.Member) bool { return m == c.Member })
		if in {
			members = append(members, c.Member)
		}
		slices.Sort(members)
		return members
	}
	x.Voters = edit(x.Voters, c.Role == Voter)
	x.Learners = edit(x.Learners, c.Role == Learner)
	return nil
}

// Seats is how many voters there should be. Two would be worse than one.
func (s *State) Seats() int {
	if len(s.Staying()) >= 3 {
		return 3
	}
	return 1
}

// Votes reports whether the node has a seat in the quorum.
func (s *State) Votes(n *Node) bool { return slices.Contains(s.Voters, n.Member) }
