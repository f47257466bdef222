package metadata

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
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
	holds := func(p *Partition) bool { return p.Replicas.Has(c.Node) }
	var current, lost, atRisk []string
	held := false
	for t, p := range x.Partitions() {
		held = held || holds(p)
		if p.ISR.Has(c.Node) {
			current = append(current, t.PartitionName(p.ID.Index))
		} else if holds(p) && len(p.Complete().Without(c.Node)) == 0 {
			lost = append(lost, t.PartitionName(p.ID.Index))
		} else if p.ELR.Has(c.Node) && len(x.Candidates(p).Without(c.Node)) == 0 {
			atRisk = append(atRisk, t.PartitionName(p.ID.Index))
		}
	}
	switch {
	case len(current) > 0 || n.Up && x.Votes(n) && !n.Draining:
		err = Errorf(Conflict, "node %d is up and in use; run `ebb drain %[1]d` first", c.Node)
		err.Partitions = current
		return err
	case len(lost) > 0 && !c.AcceptLoss:
		err = Errorf(Conflict, "no other node has a complete copy of %d partitions; start node %d's data directory anywhere and drain it, or give their records up with --accept-loss", len(lost), c.Node)
		err.Partitions = lost
		return err
	case len(atRisk) > 0 && !c.AcceptLoss:
		err = Errorf(Conflict, "the other complete copies of %d partitions are on nodes that are down too; start one of them first, or take the risk with --accept-loss", len(atRisk))
		err.Partitions = atRisk
		return err
	case n.Up && x.Votes(n) && len(x.nodesThat(func(o *Node) bool { return o != n && o.Up && x.Votes(o) })) <= len(x.Voters)/2:
		return Errorf(Conflict, "the metadata quorum needs node %d; start the voters that are down, or wait until its seat has moved", c.Node)
	case len(x.nodesThat(func(o *Node) bool { return o != n && o.Staying() && o.Serving() })) == 0:
		return Errorf(Conflict, "no other node is up and staying; add one first")
	}

	x.cancelJobs(c.At, func(j *Job) bool { return j.Node == c.Node && j.Phase != Done })
	n = x.editNode(c.Node)
	n.Removed, n.Up = true, false
	spread := x.newPlacer()
	x.changeAll(holds, func(p *Partition) {
		if p.forget(c.Node); !p.Lost() {
			return
		}
		// The longest of the incomplete copies becomes the truth, or else an empty log.
		p.ELR = p.Replicas.That(func(r ids.Node) bool { return !x.Node(r).Removed })
		if len(p.ELR) == 0 {
			p.Replicas, p.Move = spread.place(min(p.Factor(), len(spread.loads))), nil
			p.ELR = p.Replicas
		}
		p.Restarted, p.LossEpoch = p.ELR, p.Epoch+1
		p.Unequal = true
	})
	x.result.Lost = lost
	if held {
		x.addJob(JobSpec{Kind: KindRepair, Node: c.Node}, c.At)
	}
	return nil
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
