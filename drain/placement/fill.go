package placement

import (
	"math"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Refusal says why a vacancy could not be filled.
type Refusal struct {
	Rule Rule
	// Unavailable are the nodes that lack a replica but may not, or cannot, take one.
	Unavailable metadata.Nodes
	// Roomiest is the node that can take the most, of those that lack only room.
	Roomiest ids.Node
}

// fill gives each partition as many replicas as it is to have, and a leader. A node may be given one if it passes the rules before some rule.
func (l *layout) fill(before Rule) {
	for _, p := range l.wished {
		l.vacate(p)
		for len(p.on) < p.Factor && p.refusal == nil {
			l.fillVacancy(p, before)
		}
		if p.refusal == nil {
			l.addLeader(p, p.bestLeader())
		} else {
			l.restore(p)
		}
	}
	l.parts = slices.DeleteFunc(l.parts, func(p *part) bool { return p.refusal != nil })
}

// repack is for when the earlier partitions may have taken the only room that later ones could use. It lets
// disks overflow, and then moves replicas until none does. It returns nil if it finds no way.
func repack(c Cluster, wishes []Wish) *layout {
	l := newLayout(c, wishes)
	l.fill(NoRoom)
	l.index()
	l.pour(l.roomAim())
	for more := true; more && !l.spent(); {
		more = l.deepen(Overflow, Overflow)
	}
	if l.score[Overflow] > 0 {
		return nil
	}
	return l
}

// vacate takes away the leader, and the replicas that must go. Of too many, only those stay that must.
func (l *layout) vacate(p *part) {
	if p.leader != nil {
		l.dropLeader(p)
	}
	tooMany := len(p.Replicas.Without(p.Avoid...)) > p.Factor
	for _, n := range slices.Clone(p.on) {
		if p.Avoid.Has(n.ID) || tooMany && p.mayLeave(n) {
			l.dropReplica(p, n)
		}
	}
}

func (l *layout) restore(p *part) {
	for len(p.on) > 0 {
		l.dropReplica(p, p.on[0])
	}
	for _, n := range p.home {
		l.addReplica(p, n)
	}
	if len(p.home) > 0 {
		l.addLeader(p, p.home[0])
	}
}

func (l *layout) fillVacancy(p *part, before Rule) {
	needsNewRack := p.Racks-p.span() >= p.Factor-len(p.on)
	company := l.mostPairs(p) - pairs(p.on, rackOf)
	if needsNewRack {
		company = 0
	}
	objection := func(n *node) Rule {
		rule := p.objection(n)
		if rule > FewerRacks && p.inRack(n.rack) > company {
			return FewerRacks
		}
		return rule
	}
	var best cheapest
	for _, n := range l.nodes {
		if !best.outranks(p, n) && objection(n) >= before {
			best.consider(p, n, p.replicaCost(n))
		}
	}
	if best.node == nil {
		p.refusal = l.refuse(objection)
		return
	}
	l.addReplica(p, best.node)
}

// mostPairs is how many pairs of a partition's replicas may share a rack. With more replicas than racks, the span alone would allow 3 and 1.
func (l *layout) mostPairs(p *part) int {
	changesFactor := len(p.home) > 0 && len(p.home) != p.Factor
	if p.Racks == 0 || changesFactor {
		return math.MaxInt
	}
	return max(pairs(p.home, rackOf), l.rackSizes.fewestPairs(p.Factor))
}

func (l *layout) refuse(objection func(*node) Rule) *Refusal {
	var no Refusal
	var roomiest *node
	for _, n := range l.nodes {
		rule := objection(n)
		no.Rule = max(no.Rule, rule)
		switch {
		case rule == Unavailable && !n.Leaving:
			no.Unavailable = append(no.Unavailable, n.ID)
		case rule == NoRoom && (roomiest == nil || n.Squeeze-n.arrived > roomiest.Squeeze-roomiest.arrived):
			roomiest = n
			no.Roomiest = n.ID
		}
	}
	return &no
}

// bestLeader chooses among the replicas of a partition that has no leader.
func (p *part) bestLeader() *node {
	var best cheapest
	for _, n := range p.on {
		if !p.leaderIsFixed() || n == p.home[0] {
			best.consider(p, n, p.leaderCost(n))
		}
	}
	return best.node
}
