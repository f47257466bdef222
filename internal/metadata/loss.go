package metadata

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// AcceptLoss is an operator's decision to go on with copies that may lack
// committed records. It holds for all of its partitions or for none.
type AcceptLoss struct {
	Losses []Loss `json:"losses"`
}

// Loss names the copies of one partition that count as complete from now on.
type Loss struct {
	Partition ids.Partition `json:"partition"`
	Version   uint64        `json:"version"`
	// Keep are the candidates, of which the longest log leads. One that is not a
	// replica takes the place of another.
	Keep Nodes `json:"keep"`
}

func (x *tx) acceptLoss(c AcceptLoss) *Error {
	for _, loss := range c.Losses {
		_, p := x.Partition(loss.Partition)
		if p == nil || p.Version != loss.Version {
			return Errorf(Stale, "%s has changed; look at `ebb status` again", x.Name(loss.Partition))
		}
		down := func(id ids.Node) bool { return x.Node(id) == nil || !x.Node(id).Up }
		if len(loss.Keep) == 0 || slices.ContainsFunc(loss.Keep, down) {
			return Errorf(Conflict, "the copy of %s that is to be kept must be on a node that is up", x.Name(p.ID))
		}
		for _, id := range loss.Keep.Without(p.Replicas...) {
			// Its drain may be done, and would then never move the replica.
			if x.Node(id).Draining {
				return Errorf(Conflict, "node %d is drained, and takes no replica; run `ebb drain cancel %[1]d` first", id)
			}
		}
		x.change(p.ID, func(p *Partition) { x.giveUpFor(p, loss.Keep) })
	}
	return nil
}

// giveUpFor makes some copies the only complete ones. The others start again
// if they hold records from before LossEpoch that the leader lacks.
func (x *tx) giveUpFor(p *Partition, keep Nodes) {
	p.LossEpoch = p.Epoch + 1
	if slices.Equal(keep, Nodes{p.Leader}) {
		p.Epoch++ // Every follower compares its log again.
		// One that has not been compared yet may start again empty, and must not be elected then.
		for _, id := range p.Restarted {
			p.forget(id)
		}
		return
	}
	if strangers := keep.Without(p.Replicas...); len(strangers) > 0 {
		// The replicas that are down are the first to make room.
		up := p.Settled().That(func(id ids.Node) bool { return x.Node(id).Up })
		wanted := keep.With(up...).With(p.Settled()...)
		p.Replicas = wanted[:max(p.Factor(), len(keep))]
		p.Move = nil
	}
	p.Leader = ids.NoNode
	p.ISR = nil
	p.ELR = keep
	p.Restarted = keep
	p.Unproven = false
	p.Unequal = true
}
