package metadata

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// checkCoherent holds a snapshot to what the rest of the package takes for
// granted: lists are sorted, and whatever is referred to exists.
func (s *State) checkCoherent() error {
	for i, n := range s.Nodes {
		rising := i == 0 || n.ID > s.Nodes[i-1].ID
		if n.ID < 1 || !rising {
			return fmt.Errorf("node %d is out of order", n.ID)
		}
	}
	unknown := func(n ids.Node) bool { return s.Node(n) == nil }
	for i, t := range s.Topics {
		rising := i == 0 || bytes.Compare(t.ID[:], s.Topics[i-1].ID[:]) > 0
		if len(t.Partitions) == 0 || !rising {
			return fmt.Errorf("topic %.300q is empty or out of order", t.Name)
		}
		if s.Topic(t.Name) != t {
			return fmt.Errorf("topic %.300q is there twice", t.Name)
		}
		for _, p := range t.Partitions {
			if !p.coherent() || slices.ContainsFunc(p.Replicas, unknown) {
				return fmt.Errorf("the replicas of %.300q do not fit together", t.PartitionName(p.ID.Index))
			}
		}
	}
	for i, j := range s.Jobs {
		rising := i == 0 || j.ID > s.Jobs[i-1].ID
		namesUnknownNode := j.Node != ids.NoNode && unknown(j.Node)
		if !fitsKind(j.Kind, j.Node) || namesUnknownNode || j.ID == 0 || !rising {
			return fmt.Errorf("job %d is malformed or out of order", j.ID)
		}
	}
	return nil
}

// coherent reports whether the partition's lists of nodes fit each other.
func (p *Partition) coherent() bool {
	if m := p.Move; m != nil {
		fitsReplicas := len(m.From) > 0 && len(m.To) > 0 && slices.Equal(p.Replicas, m.From.With(m.To...))
		if !fitsReplicas {
			return false
		}
	}
	if len(p.Replicas) == 0 || !p.Replicas.HasAll(p.Complete()) {
		return false
	}
	leaderIsProven := p.ISR.Has(p.Leader) && !p.Restarted.Has(p.Leader)
	return p.Leader == ids.NoNode || leaderIsProven
}

// fitsKind reports whether a job names a node just if it moves replicas off one.
func fitsKind(kind JobKind, node ids.Node) bool {
	switch kind {
	case KindDrain, KindRepair, KindRescue:
		return node != ids.NoNode
	case KindRebalance, KindReassign, KindRelief:
		return node == ids.NoNode
	}
	return false
}
