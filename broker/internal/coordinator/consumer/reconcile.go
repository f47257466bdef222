package consumer

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// reconcile takes a member as far towards its target as it can go. It keeps its epoch until it has dropped what it must.
// It then takes the target's epoch, and each of its partitions that nobody holds. shown is the epoch that it has sent.
func (g *Group) reconcile(now time.Time, mem *Member, shown int32, owned report) {
	if g.reconciled(mem) {
		return
	}
	if !owned.lacks(mem.revoking) {
		return
	}
	g.finishRevoking(mem)
	g.revokeSurplus(mem)
	if !owned.lacks(mem.revoking) {
		mem.dropBy = g.timer(now, mem.rebalanceTimeout)
		return
	}
	g.finishRevoking(mem)
	if mem.epoch != g.epochs.Assignment {
		mem.confirmed = shown
		mem.epoch = g.epochs.Assignment
		g.markChanged(mem)
	}
	for _, p := range mem.target {
		if g.holders[p] == nil {
			g.grant(mem, p, mem.epoch)
		}
	}
}

// reconciled reports whether a member has exactly its target. In the target's epoch it has nothing else.
func (g *Group) reconciled(mem *Member) bool {
	return mem.epoch == g.epochs.Assignment && len(mem.revoking) == 0 && len(mem.assigned) == len(mem.target)
}

func (g *Group) grant(mem *Member, p ids.Partition, epoch int32) {
	g.holders[p] = mem
	mem.assigned[p] = epoch
	mem.told = false
	g.markChanged(mem)
}

// revokeSurplus takes back what is not in a member's target. The member still holds it.
func (g *Group) revokeSurplus(mem *Member) {
	for p, epoch := range mem.assigned {
		_, stays := slices.BinarySearchFunc(mem.target, p, ids.Partition.Compare)
		if !stays {
			delete(mem.assigned, p)
			mem.revoking[p] = epoch
			mem.told = false
			g.markChanged(mem)
		}
	}
}

func (g *Group) finishRevoking(mem *Member) {
	if len(mem.revoking) > 0 {
		g.release(mem.revoking)
		g.markChanged(mem)
	}
}

// vacate frees what others are to get from a member that is away, and so reads nothing.
func (g *Group) vacate(mem *Member) {
	g.revokeSurplus(mem)
	g.finishRevoking(mem)
}

func (g *Group) release(held grants) {
	for p := range held {
		delete(g.holders, p)
	}
	clear(held)
}
