package placement

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/metadata"
)

func (l *layout) outcomes() []Outcome {
	outcomes := make([]Outcome, len(l.wished))
	for i, p := range l.wished {
		outcomes[i] = Outcome{Replicas: p.Replicas, Refusal: p.refusal}
		switch {
		case p.refusal != nil:
		case p.hasNewReplicas():
			outcomes[i] = Outcome{Replicas: p.listed(), Reason: p.copiedFor}
		case p.leader != p.home[0]:
			outcomes[i] = Outcome{Replicas: p.listed(), Reason: l.whyLeads(p)}
		}
	}
	return outcomes
}

// whyLeads returns the first measure that a partition's old leader would change.
func (l *layout) whyLeads(p *part) Measure {
	undone := l.try(step{part: p, leader: p.home[0]})
	first, _ := undone.against(&l.score)
	return min(first, Leaders)
}

func (p *part) hasNewReplicas() bool {
	return len(p.on) != len(p.Replicas) || slices.ContainsFunc(p.on, func(n *node) bool { return !p.wasOn(n) })
}

// listed keeps the order of the replicas that stay, and puts new ones in the places of those that go. The second is the first
// to take over, so new ones come in an order that differs between partitions.
func (p *part) listed() metadata.Nodes {
	arrivals := slices.DeleteFunc(slices.Clone(p.on), p.wasOn)
	slices.SortFunc(arrivals, func(a, b *node) int { return cmp.Compare(p.lot(a), p.lot(b)) })
	list := append(make(metadata.Nodes, 0, len(p.on)), p.leader.ID)
	add := func(n *node) {
		if n != p.leader {
			list = append(list, n.ID)
		}
	}
	for _, n := range p.home {
		switch {
		case p.isOn(n):
			add(n)
		case len(arrivals) > 0:
			add(arrivals[0])
			arrivals = arrivals[1:]
		}
	}
	for _, n := range arrivals {
		add(n)
	}
	return list
}
