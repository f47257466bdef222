package clock

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// maxWitnesses makes a vote of five, and keeps a node's cost the same in a cluster of any size.
const maxWitnesses = 4

// Witnesses returns the nodes whose clocks a node asks for: those that follow
// it in the ring of ids, and ones that are down only for want of others.
func Witnesses(state *metadata.State, self ids.Node) []ids.Node {
	members := state.Members()
	at, _ := slices.BinarySearchFunc(members, self, func(n *metadata.Node, id ids.Node) int { return cmp.Compare(n.ID, id) })
	var up, down []ids.Node
	for _, n := range slices.Concat(members[at:], members[:at]) {
		switch {
		case n.ID == self:
		case n.Up:
			up = append(up, n.ID)
		default:
			down = append(down, n.ID)
		}
	}
	all := slices.Concat(up, down)
	return all[:min(len(all), maxWitnesses)]
}

// Verdict is what a node finds of its own wall clock.
type Verdict uint8

// These are the verdicts.
const (
	Sound    Verdict = iota // Nothing speaks against it.
	Outvoted                // Most clocks say otherwise.
	Jumped                  // It has left the node's monotonic clock.
	Disputed                // As many clocks speak against it as for it.
)

// Skew is a verdict with its figures. Each node judges only itself, so that a wrong clock blames nobody else.
type Skew struct {
	Verdict Verdict
	// Ahead is negative for a clock that is behind.
	Ahead time.Duration
	// Other is a node that disagrees, if the verdict is Disputed.
	Other ids.Node
}

// Skew judges the node's wall clock as of the latest Tick.
func (c *Core) Skew() Skew {
	wall := c.own.Wall
	outside := wall.Sub(c.late) > Tolerance || c.early.Sub(wall) > Tolerance
	switch {
	case outside && len(c.others) > 1:
		return Skew{Verdict: Outvoted, Ahead: wall.Sub(c.late)}
	case !agree(wall, c.own.Steady):
		return Skew{Verdict: Jumped, Ahead: wall.Sub(c.own.Steady)}
	case agree(c.early, c.late):
		return Skew{}
	}
	for _, node := range slices.Sorted(maps.Keys(c.others)) {
		if other := c.others[node].Steady; !agree(wall, other) {
			return Skew{Verdict: Disputed, Ahead: wall.Sub(other), Other: node}
		}
	}
	return Skew{}
}
