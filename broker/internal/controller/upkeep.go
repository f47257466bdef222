package controller

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// overdue reports whether a node has been away for longer than repair-after.
// The whole cluster may have been, so a new controller first lets it start.
func (c *Core) overdue(n *metadata.Node) bool {
	s := c.State.Settings
	longAway := !n.Up && c.Now.Sub(n.DownSince) > s.RepairAfter
	hadTimeToStart := n.Repairing || c.Now.Sub(c.elected) > min(s.SessionTimeout, s.RepairAfter)
	return longAway && hadTimeToStart
}

// upkeep declares the jobs that nobody asks for.
func (c *Core) upkeep() []metadata.Command {
	var commands []metadata.Command
	declare := func(spec metadata.JobSpec) {
		commands = append(commands, metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{spec}, At: c.Now}})
	}
	for _, n := range c.State.Nodes {
		// A drain does a repair's work, but not while it is paused or yet to start.
		j := c.State.JobFor(metadata.KindDrain, n.ID)
		draining := n.Draining && !j.Paused && !c.Now.Before(j.At)
		if c.overdue(n) && !n.Repairing && !n.Removed && !draining && c.State.Holds(n.ID) {
			declare(metadata.JobSpec{Kind: metadata.KindRepair, Node: n.ID})
		}
	}
	if relief, due := c.reliever.Step(c.View); due {
		declare(relief)
	}
	// The internal topics follow the number of nodes. Drains shrink them, and this grows them.
	factor := c.State.InternalFactor()
	thin := func(p *metadata.Partition) bool { return len(p.Target()) < factor }
	for _, t := range c.State.InternalTopics() {
		if !slices.ContainsFunc(t.Partitions, thin) {
			continue
		}
		moves, _ := c.Resize(factor, t) // What finds no receiver is tried again in a later step.
		moves = slices.DeleteFunc(moves, func(m metadata.Retarget) bool { return t.Partitions[m.Partition.Index].Move != nil })
		if len(moves) > 0 {
			declare(metadata.JobSpec{Kind: metadata.KindReassign, Node: ids.NoNode, Moves: moves})
		}
	}
	return commands
}
