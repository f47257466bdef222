package controller

import (
	"maps"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// disproofs takes the copies that turn out shorter than another out of the
// eligible set of a partition whose copies are unequal. That comes before its election, since
// they would else lead if the longest failed before they had caught up.
//
// The command is that for damage, which every release knows. It leaves the logs as they are.
func (c *Core) disproofs() []metadata.Command {
	byNode := map[ids.Node][]metadata.DamagedCopy{}
	for id, since := range c.leaderless {
		_, p := c.State.Partition(id)
		if short := shorter(p, c.compare(p, since)); len(short) > 0 {
			// Each command changes the version, so the others have their turn in later steps.
			byNode[short[0]] = append(byNode[short[0]], metadata.DamagedCopy{Partition: id, Version: p.Version})
		}
	}
	var commands []metadata.Command
	for _, n := range slices.Sorted(maps.Keys(byNode)) {
		slices.SortFunc(byNode[n], func(a, b metadata.DamagedCopy) int { return a.Partition.Compare(b.Partition) })
		commands = append(commands, metadata.Command{Damaged: &metadata.Damaged{Process: c.State.Node(n).Process(), Copies: byNode[n]}})
	}
	return commands
}

// shorter returns the eligible copies that must not stay so beside the longest ones.
func shorter(p *metadata.Partition, longest metadata.Nodes) metadata.Nodes {
	if !p.Unequal || len(longest) == 0 {
		return nil
	}
	return p.Complete().Without(longest...)
}
