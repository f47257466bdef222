package metadata

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/units"
)

// Remove forgets a node for good. What it still holds is rebuilt by a repair.
type Remove struct {
	Node       ids.Node  `json:"node"`
	AcceptLoss bool      `json:"accept_loss,omitempty"`
	At         time.Time `json:"at"`
}

func (x *tx) remove(c Remove) *Error {
	n, err := x.Member(c.Node)
	if err != nil {
		return err
	}
	held := x.holdingsOf(c.Node)
	if err := x.checkRemoval(n, held, c.AcceptLoss); err != nil {
		return err
	}

	x.cancelJobs(c.At, func(j *Job) bool { return j.Node == c.Node && j.Phase != Done })
	n = x.editNode(c.Node)
	n.Removed = true
	n.Up = false
	spread := newPlacer(x.State)
	holds := func(p *Partition) bool { return p.Replicas.Has(c.Node) }
	x.changeAll(holds, func(p *Partition) {
		p.forget(c.Node)
		if p.Lost() {
			x.salvage(p, spread)
		}
	})
	x.result.Lost = held.lost
	if held.something {
		x.addJob(JobSpec{Kind: KindRepair, Node: c.Node}, c.At)
	}
	return nil
}

// holdings says what a node's removal would cost. The lists name partitions.
type holdings struct {
	// something is true if the node has any replica.
	something bool
	// current are those whose in-sync set the node is in.
	current []string
	// lost are those of which no other node has a complete copy.
	lost []string
	// atRisk are those whose other complete copies are all on nodes that are down.
	atRisk []string
}

func (x *tx) holdingsOf(id ids.Node) holdings {
	var held holdings
	for t, p := range x.Partitions() {
		holds := p.Replicas.Has(id)
		held.something = held.something || holds
		switch {
		case p.ISR.Has(id):
			held.current = append(held.current, t.PartitionName(p.ID.Index))
		case holds && len(p.Complete().Without(id)) == 0:
			held.lost = append(held.lost, t.PartitionName(p.ID.Index))
		case p.ELR.Has(id) && len(x.Candidates(p).Without(id)) == 0:
			held.atRisk = append(held.atRisk, t.PartitionName(p.ID.Index))
		}
	}
	return held
}

func (x *tx) checkRemoval(n *Node, held holdings, acceptLoss bool) *Error {
	voting := n.Up && x.Votes(n)
	keepsItsSeat := voting && !n.Draining
	otherVoters := x.nodesThat(func(o *Node) bool { return o != n && o.Up && x.Votes(o) })
	otherHosts := x.nodesThat(func(o *Node) bool { return o != n && o.Staying() && o.Serving() })
	switch {
	case len(held.current) > 0 || keepsItsSeat:
		return Errorf(Conflict, "node %d is up and in use; run `ebb drain %[1]d` first", n.ID).naming(held.current)
	case len(held.lost) > 0 && !acceptLoss:
		return Errorf(Conflict, "no other node has a complete copy of %s; "+
			"start node %d's data directory anywhere and drain it, or give their records up with --accept-loss",
			units.Count(len(held.lost), "partition"), n.ID).naming(held.lost)
	case len(held.atRisk) > 0 && !acceptLoss:
		return Errorf(Conflict, "the other complete copies of %s are on nodes that are down too; "+
			"start one of them first, or take the risk with --accept-loss", units.Count(len(held.atRisk), "partition")).naming(held.atRisk)
	case voting && len(otherVoters) <= len(x.Voters)/2:
		return Errorf(Conflict, "the metadata quorum needs node %d; start the voters that are down, or wait until its seat has moved", n.ID)
	case len(otherHosts) == 0:
		return Errorf(Conflict, "no other node is up and staying; add one first")
	}
	return nil
}

// salvage lets a partition go on that has lost its last complete copy. The longest
// of the incomplete copies becomes the truth, or else an empty log on other nodes.
func (x *tx) salvage(p *Partition, spread *placer) {
	p.ELR = x.notRemoved(p.Replicas)
	if len(p.ELR) == 0 {
		p.Replicas = spread.place(min(p.Factor(), len(spread.loads)))
		p.Move = nil
		p.ELR = p.Replicas
	}
	p.Restarted = p.ELR
	p.LossEpoch = p.Epoch + 1
	p.Unequal = true
}

func (x *tx) notRemoved(nodes Nodes) Nodes {
	return nodes.That(func(n ids.Node) bool { return !x.Node(n).Removed })
}

// Unproven names the partitions that wait to compare a node's copy. Removing
// the node gives that copy up, so the proposer asks for AcceptLoss.
func (s *State) Unproven(id ids.Node) []string {
	var names []string
	for t, p := range s.Partitions() {
		if p.Unproven && p.Complete().Has(id) {
			names = append(names, t.PartitionName(p.ID.Index))
		}
	}
	return names
}
