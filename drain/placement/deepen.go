package placement

import (
	"iter"
	"slices"
)

const (
	// deepWork is the work after which a deep search gives up. It is a few hundredths of a second.
	deepWork = 1_500_000
	// deepSize is the most partitions times nodes for which that work gets a few steps deep.
	deepSize = 160
)

// deepen looks for several steps that make the layout better together, though the first may make it worse. It
// tries one step, then two, and so on, for each of some measures. It reports whether it has found and made any.
func (l *layout) deepen(first, last Measure) bool {
	if len(l.parts)*len(l.nodes) > deepSize {
		return false
	}
	d := descent{layout: l, start: l.score, until: l.work + deepWork, deeper: true}
	for depth := 1; d.deeper && l.work < d.until; depth++ {
		d.deeper = false
		for d.aim = first; d.aim <= last; d.aim++ {
			d.seen = map[uint64]int{}
			if steps := d.search(0, depth); steps != nil {
				slices.Reverse(steps)
				l.commit(steps...)
				return true
			}
		}
	}
	return false
}

// descent is a search for a layout that is better than the start in the aim, and no worse in earlier measures.
//
// Each step must lead downhill in the first measure that is not yet good enough. That loses no layout: a measure is
// a sum of convex terms, so one of the steps towards a lower figure takes from a node whose term rises more steeply than the taker's.
type descent struct {
	*layout
	start score
	aim   Measure
	// until is the work at which the search gives up.
	until int
	// seen has the depth that was left at each layout that was reached, by a hash of how that differs from the start.
	seen map[uint64]int
	// deeper means that the search was cut off by its depth somewhere.
	deeper bool
}

// search returns the steps that it has found, the last one first. It leaves the layout as it was.
func (d *descent) search(hash uint64, depth int) []step {
	worse, _ := d.score.against(&d.start)
	wanting := min(worse, d.aim)
	before := d.score[wanting]
	for s := range d.downhill(wanting) {
		next := hash ^ s.hash()
		if left, seen := d.seen[next]; next == 0 || seen && left >= depth-1 {
			continue
		}
		undo := d.apply(s)
		var steps []step
		switch {
		case d.score.beats(&d.start):
			steps = []step{}
		case !hasSlope(wanting) && d.score[wanting] >= before:
		case depth == 1:
			d.deeper = true
		default:
			d.seen[next] = depth - 1
			steps = d.search(next, depth-1)
		}
		d.apply(undo)
		if steps != nil {
			return append(steps, s)
		}
		if d.work >= d.until {
			return nil
		}
	}
	return nil
}

// hash is the same for a step and for the one that takes it back, and is taken before the step is made.
func (s step) hash() uint64 {
	const ofLeader = 3
	p := s.part
	hash := ofLeader*p.lot(p.leader) ^ ofLeader*p.lot(s.leader)
	if s.from != nil {
		hash ^= p.lot(s.from) ^ p.lot(s.to)
	}
	return hash
}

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
		least, most := count(l.nodes[0]), count(l.nodes[0])
		for i, n := range l.staying {
			if i == 0 {
				least, most = count(n), count(n)
			}
			least, most = min(least, count(n)), max(most, count(n))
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
				if !p.mayPass(from, to) {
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
