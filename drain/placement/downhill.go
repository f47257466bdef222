package placement

import (
	"iter"
	"math"
	"slices"
)

// hasSlope reports whether a measure is a sum over nodes, in which a step may lead downhill and yet overshoot.
func hasSlope(m Measure) bool { return m >= TopicReplicas && m <= Leaders }

// downhill yields the steps that may lower a measure.
func (l *layout) downhill(m Measure) iter.Seq[step] {
	return func(yield func(step) bool) {
		for _, p := range l.parts {
			if !l.canGain(m, p) {
				continue
			}
			for s := range l.steps(p) {
				if (!hasSlope(m) || s.slope(m) < 0) && !yield(s) {
					return
				}
			}
		}
	}
}

// canGain is false if it is plain that no step of a partition leads to a lower measure.
func (l *layout) canGain(m Measure, p *part) bool {
	l.work++
	uneven := func(count func(*node) int64) bool {
		least, most := int64(math.MaxInt32), int64(0)
		for _, n := range l.staying {
			least = min(least, count(n))
			most = max(most, count(n))
		}
		return most > least+1
	}
	switch m {
	case Racks:
		return len(l.racks) > 1 && p.span() < len(p.on)
	case Overflow:
		return slices.ContainsFunc(p.on, func(n *node) bool { return n.overflow(n.booked, n.arrived) > 0 })
	case Room:
		return slices.ContainsFunc(p.on, func(n *node) bool { return n.excess > 0 || n.overbooked(n.booked) > 0 })
	case Reluctance:
		return p.leader.Leaving || slices.ContainsFunc(p.on, func(n *node) bool { return n.Reluctance > 0 })
	case TopicReplicas:
		return p.topic != nil && uneven(func(n *node) int64 { return int64(p.topic.replicas[n.index]) })
	case TopicLeaders:
		return p.topic != nil && uneven(func(n *node) int64 { return int64(p.topic.leaders[n.index]) })
	case Disks, Traffic:
		return slices.ContainsFunc(l.staying, func(n *node) bool { return n.gauge(m).slope() != 0 })
	case Replicas:
		return uneven(func(n *node) int64 { return n.replicas })
	case Leaders:
		return uneven(func(n *node) int64 { return n.leaders })
	case Copied:
		return p.hasNewReplicas() && slices.ContainsFunc(p.home, func(n *node) bool { return p.objection(n) == noObjection })
	}
	return len(p.home) > 0 && p.leader != p.home[0]
}

// steps yields every step of a partition that the rules allow.
func (l *layout) steps(p *part) iter.Seq[step] {
	return func(yield func(step) bool) {
		// The caller makes each step, and takes it back, before it asks for the next.
		for i := range p.on {
			if s, ok := p.shift(leadership, p.leader, p.on[i]); ok && !yield(s) {
				return
			}
		}
		for i := range p.on {
			from := p.on[i]
			for _, to := range l.nodes {
				l.work++
				if !p.mayPass(from, to) || l.keepsSpread && p.crowds(from, to.rack) {
					continue
				}
				if !p.leaderIsFixed() && !yield(step{part: p, from: from, to: to, leader: to}) {
					return
				}
				for j := range p.on {
					leader := p.on[j]
					mayLead := leader != from && (leader == p.leader || from == p.leader)
					if mayLead && !yield(step{part: p, from: from, to: to, leader: leader}) {
						return
					}
				}
			}
		}
	}
}

// slope is what a little of the step would add to a measure.
func (s step) slope(m Measure) float64 {
	p := s.part
	slope := p.leaderSlope(m, s.leader) - p.leaderSlope(m, p.leader)
	if s.from != nil {
		slope += p.replicaSlope(m, s.to) - p.replicaSlope(m, s.from)
	}
	return slope
}

func (p *part) replicaSlope(m Measure, n *node) float64 {
	switch m {
	case TopicReplicas:
		return float64(p.topic.replicas[n.index])
	case Disks:
		return n.disk.slope()
	case Traffic:
		return n.traffic.slope() * float64(p.Writes)
	case Replicas:
		return float64(n.replicas)
	}
	return 0
}

func (p *part) leaderSlope(m Measure, n *node) float64 {
	switch m {
	case TopicLeaders:
		return float64(p.topic.leaders[n.index])
	case Traffic:
		return n.traffic.slope() * float64(p.sends(p.Factor))
	case Leaders:
		return float64(n.leaders)
	}
	return 0
}
