package metadata

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// checkCoherent holds a snapshot to what the rest of the package takes for
// granted: lists are in order, and whatever is referred to exists.
func (s *State) checkCoherent() error {
	for i, n := range s.Nodes {
		if n.ID < 1 || i > 0 && n.ID <= s.Nodes[i-1].ID {
			return fmt.Errorf("node %d is out of order", n.ID)
		}
	}
	for i, t := range s.Topics {
		if len(t.Partitions) == 0 || i > 0 && bytes.Compare(t.ID[:], s.Topics[i-1].ID[:]) <= 0 {
			return fmt.Errorf("topic %.300q is empty or out of order", t.Name)
		}
		if named := s.Topic(t.Name); named != t {
			return fmt.Errorf("topic %.300q is there twice", t.Name)
		}
		for _, p := range t.Partitions {
			if !s.coherent(p) {
				return fmt.Errorf("the replicas of %.300q do not fit together", t.PartitionName(p.ID.Index))
			}
		}
	}
	for i, j := range s.Jobs {
		if !fitsKind(j.Kind, j.Node) || j.Node != ids.NoNode && s.Node(j.Node) == nil || j.ID == 0 || i > 0 && j.ID <= s.Jobs[i-1].ID {
			return fmt.Errorf("job %d is malformed or out of order", j.ID)
		}
	}
	return nil
}

func (s *State) coherent(p *Partition) bool {
	if m := p.Move; m != nil && (len(m.From) == 0 || len(m.To) == 0 || !slices.Equal(p.Replicas, m.From.With(m.To...))) {
		return false
	}
	unknown := func(n ids.Node) bool { return s.Node(n) == nil }
	return len(p.Replicas) > 0 && !slices.ContainsFunc(p.Replicas, unknown) && p.Replicas.HasAll(p.Complete()) &&
		(p.Leader == ids.NoNode || p.ISR.Has(p.Leader) && !p.Restarted.Has(p.Leader))
}

// fitsKind reports whether a job names a node just if it moves replicas off one.
func fitsKind(kind JobKind, node ids.Node) bool {
	switch kind {
	case KindDrain, KindRepair, KindRescue:
		return node != ids.NoNode
	case KindRebalance, KindReassign:
		return node == ids.NoNode
	}
	return false
}
