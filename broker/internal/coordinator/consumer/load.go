package consumer

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// Load returns the group that some records describe. Its timers run from RestartTimers.
//
// A crash may have left only a part of the last write, with some members newer than others and than
// the epochs. No answer has shown anything of that write, so whatever does not fit can be taken back.
func Load(env Env, epochs Epochs, members []*Member) *Group {
	g := New(env, epochs.Group)
	g.epochs = epochs
	slices.SortFunc(members, func(a, b *Member) int { return a.Key().Compare(b.Key()) })
	newest := epochs.Assignment
	for _, mem := range members {
		newest = max(newest, mem.epoch, mem.targetEpoch)
		if g.byID[mem.id] != nil {
			g.markChanged(mem) // Its record goes, since two cannot have one id.
			continue
		}
		g.list(mem)
		g.claim(mem, mem.assigned)
		g.claim(mem, mem.revoking)
	}
	if newest > epochs.Assignment {
		g.epochs = Epochs{Group: max(epochs.Group, newest+1), Assignment: newest}
	}
	return g
}

// claim makes a member the holder of some partitions. Of two holders the later one has never heard of it, and gives way.
func (g *Group) claim(mem *Member, held grants) {
	for p, epoch := range held {
		rival := g.holders[p]
		if rival == nil {
			g.holders[p] = mem
			continue
		}
		if since, _ := rival.grantOf(p); since <= epoch {
			g.withdraw(mem, p)
			continue
		}
		g.withdraw(rival, p)
		g.holders[p] = mem
	}
}

func (g *Group) withdraw(mem *Member, p ids.Partition) {
	delete(mem.assigned, p)
	delete(mem.revoking, p)
	g.markChanged(mem)
}
