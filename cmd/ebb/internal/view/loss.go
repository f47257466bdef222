package view

import (
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

// Losses says which copy each partition goes on with.
func Losses(losses []api.Loss, dryRun bool) Text {
	t := Linef("%s for %s:", choose(dryRun, "This would accept the loss", "Accepted the loss"), units.Count(len(losses), "partition"))
	for _, loss := range losses {
		kept := choose(len(loss.Keep) == 1, "the copy on node", "the longest copy on nodes")
		t.Addf("  %s goes on with %s %s", loss.Partition, kept, numbers(loss.Keep))
		for _, held := range loss.Copies {
			size := "size unknown"
			if held.Bytes != nil {
				size = units.Size(*held.Bytes)
			}
			fate := choose(slices.Contains(loss.Keep, held.Node), "", "; what only it has is given up")
			t.Addf("    node %d: %s%s", held.Node, size, fate)
		}
	}
	t.Addf("Offsets may be used again. Stop the topics' groups, " +
		"and move each that is past the new end back with `ebb group seek` before producers resume.")
	return t
}

// Leftovers lists what a node had set aside.
func Leftovers(node int32, leftovers []api.Leftover, dryRun bool) Text {
	if len(leftovers) == 0 {
		return Linef("Node %d has set nothing aside.", node)
	}
	t := Linef("%s on node %d:", choose(dryRun, "This would delete", "Deleted"), node)
	for _, l := range leftovers {
		t.Addf("  %s (%s)", l.What, units.Size(l.Bytes))
	}
	return t
}
