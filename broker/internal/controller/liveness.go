package controller

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// meeting is when the controller first saw an incarnation of a node. Its silence counts from then.
type meeting struct {
	incarnation ids.Incarnation
	at          time.Time
}

// warm reports whether the board can be planned on: every node that is up has
// been heard, or has had the time.
func (c *Core) warm() bool {
	return !slices.ContainsFunc(c.State.Nodes, func(n *metadata.Node) bool {
		return n.Up && c.Board.Node(n.ID).Incarnation != n.Incarnation && c.Now.Sub(c.met[n.ID].at) < warmUp
	})
}

// liveness fences the nodes that are silent, plainly gone or out of reach, all in
// one command, and unfences those that speak again and can be reached.
func (c *Core) liveness() []metadata.Command {
	var commands []metadata.Command
	fence := &metadata.Fence{At: c.Now}
	for _, n := range c.State.Members() {
		if c.met[n.ID].incarnation != n.Incarnation {
			c.met[n.ID] = meeting{n.Incarnation, c.Now}
		}
		heard := c.Board.Node(n.ID)
		last := c.met[n.ID].at
		if heard.Incarnation == n.Incarnation {
			last = heard.At
		}
		silent := c.Now.Sub(last) > c.State.Settings.SessionTimeout && c.Now.Sub(c.awake) > warmUp
		gone := heard.Gone == n.Incarnation
		outOfReach := n.Up && c.unreachable(n, c.State.Settings.SessionTimeout) && !c.indispensable(n)
		speaksAgain := !gone && heard.Incarnation == n.Incarnation && c.Now.Sub(last) < warmUp/2
		lost := gone || silent || outOfReach
		switch {
		case n.Up && lost:
			fence.Nodes = append(fence.Nodes, metadata.Fenced{Process: n.Process(), Last: c.Board.Figures(n)})
		case n.Up:
			if deposition := c.depose(n); deposition != nil {
				commands = append(commands, metadata.Command{Damaged: deposition})
			}
		case !n.Stopping && speaksAgain && !c.unreachable(n, 0):
			commands = append(commands, metadata.Command{Unfence: new(n.Process())})
		}
	}
	if len(fence.Nodes) > 0 {
		commands = append(commands, metadata.Command{Fence: fence})
	}
	return commands
}
