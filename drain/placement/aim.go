package placement

import (
	"cmp"
	"slices"
)

// aim is something that nodes should have alike, and that passes between them with one role.
type aim struct {
	measure Measure
	role    role
	// height says how much a node has. The highest node gives first.
	height func(*node) float64
	// gives reports whether a node has so much more than the lowest that passing something on could help.
	gives func(n, lowest *node) bool
	// parts lists what a node could give, in the sequence in which it is tried.
	parts func(*node) []*part
}

func (l *layout) roomAim() aim {
	lacks := func(n *node) int64 { return max(n.excess, 0) + n.overbooked(n.booked) }
	return aim{
		measure: Room,
		role:    replica,
		height:  func(n *node) float64 { return float64(lacks(n)) },
		gives:   func(n, _ *node) bool { return lacks(n) > 0 },
		parts: func(n *node) []*part {
			return slices.SortedStableFunc(slices.Values(n.parts), func(a, b *part) int { return cmp.Compare(b.need(), a.need()) })
		},
	}
}

func (l *layout) topicAim(r role, t *topic) aim {
	counts := t.counts(r)
	measure := TopicReplicas
	if r == leadership {
		measure = TopicLeaders
	}
	return aim{
		measure: measure,
		role:    r,
		height:  func(n *node) float64 { return float64(counts[n.index]) },
		gives:   func(n, lowest *node) bool { return counts[n.index] > counts[lowest.index]+1 },
		parts:   func(n *node) []*part { return n.partsOf(t) },
	}
}

func (t *topic) counts(r role) []int32 {
	if r == leadership {
		return t.leaders
	}
	return t.replicas
}

// gaugeAim tries the largest partitions first, which takes the fewest moves.
func (l *layout) gaugeAim(m Measure, r role, largestFirst func() []*part) aim {
	return aim{
		measure: m,
		role:    r,
		height:  func(n *node) float64 { return n.gauge(m).fullness() },
		gives:   func(n, lowest *node) bool { return n.gauge(m).slope() > lowest.gauge(m).slope() },
		parts:   l.byNode(largestFirst),
	}
}

// countAim tries the lightest partitions first, which copies the least.
func (l *layout) countAim(r role, heaviestFirst func() []*part) aim {
	measure, count := Replicas, func(n *node) int64 { return n.replicas }
	if r == leadership {
		measure, count = Leaders, func(n *node) int64 { return n.leaders }
	}
	lightestFirst := func() []*part {
		parts := slices.Clone(heaviestFirst())
		slices.Reverse(parts)
		return parts
	}
	return aim{
		measure: measure,
		role:    r,
		height:  func(n *node) float64 { return float64(count(n)) },
		gives:   func(n, lowest *node) bool { return count(n) > count(lowest)+1 },
		parts:   l.byNode(lightestFirst),
	}
}

func (n *node) gauge(m Measure) *gauge {
	if m == Disks {
		return &n.disk
	}
	return &n.traffic
}

// amount is what a partition adds to the gauge of a measure.
func (p *part) amount(m Measure) int64 {
	if m == Disks {
		return p.weight()
	}
	return p.Writes
}

// byNode deals partitions out to their nodes, but not before that is needed.
func (l *layout) byNode(parts func() []*part) func(*node) []*part {
	var lists [][]*part
	return func(n *node) []*part {
		if lists == nil {
			l.work += len(l.parts)
			lists = make([][]*part, len(l.nodes))
			for _, p := range parts() {
				for _, on := range p.on {
					lists[on.index] = append(lists[on.index], p)
				}
			}
		}
		return lists[n.index]
	}
}

func (a aim) compare(m, n *node) int { return cmp.Compare(a.height(m), a.height(n)) }

// holds reports whether a node has the aim's role in a partition.
func (a aim) holds(p *part, n *node) bool {
	if a.role == leadership {
		return p.leader == n
	}
	return p.mayLeave(n)
}

// givers lists the nodes that have too much, or none once the work is spent.
func (l *layout) givers(a aim) []*node {
	if len(l.staying) == 0 || len(l.parts) == 0 || l.spent() {
		return nil
	}
	l.work += len(l.staying)
	lowest := slices.MinFunc(l.staying, a.compare)
	var givers []*node
	for _, n := range l.nodes {
		// A leaving node has no share to be measured against, but its disk can fill.
		mayGive := !n.Leaving || a.measure == Room
		if mayGive && a.gives(n, lowest) {
			givers = append(givers, n)
		}
	}
	return givers
}
