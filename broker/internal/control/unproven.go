package control

import (
	"maps"
	"slices"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
)

// disproofs takes the copies that turn out shorter than another out of the
// eligible set of an unproven partition. That comes before its election, since
// they would else lead if the longest failed before they had caught up.
//
// The command is that for damage, which every release knows. It leaves the logs as they are.
func (c *Core) disproofs() []cluster.Command {
	shorter := map[ids.Node][]cluster.DamagedCopy{}
	for id := range c.leaderless {
		_, p := c.State.Partition(id)
		if short := c.disproved(p); len(short) > 0 {
			// Each command changes the version, so the others have their turn in later steps.
			shorter[short[0]] = append(shorter[short[0]], cluster.DamagedCopy{Partition: id, Version: p.Version})
		}
	}
	var commands []cluster.Command
	for _, n := range slices.Sorted(maps.Keys(shorter)) {
		slices.SortFunc(shorter[n], func(a, b cluster.DamagedCopy) int { return a.Partition.Compare(b.Partition) })
		commands = append(commands, cluster.Command{Damaged: &cluster.Damaged{Run: c.State.Node(n).Run(), Copies: shorter[n]}})
	}
	return commands
}

// disproved returns the shorter copies of an unproven partition, once all have been compared.
func (c *Core) disproved(p *cluster.Partition) cluster.Nodes {
	if !p.Unproven {
		return nil
	}
	longest, heard := c.longest(p)
	if heard < len(p.Complete()) {
		return nil
	}
	return p.Complete().Without(longest...)
}
