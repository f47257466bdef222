package placement

import "slices"

const (
	// choiceWork bounds the work of choosing among improvements. A small cluster weighs them all, and a large one takes the first.
	choiceWork = 100_000
	// closeMisses is how many partitions are tried in a row before the search begins to skip some.
	closeMisses = 16
	// A swap is tried with so many of the lowest nodes. Of each, so many partitions are looked at, and so many weighed.
	swapNodes, swapLooks, swapParts = 3, 64, 4
)

// pour has the highest node pass something on, again and again, until no node can.
func (l *layout) pour(a aim) {
	givers := l.givers(a)
	if len(givers) == 0 {
		return
	}
	queues := map[*node][]*part{}
	for _, n := range givers {
		queues[n] = slices.Clone(a.parts(n))
	}
	for len(givers) > 0 && !l.spent() {
		l.work += len(l.staying)
		highest := slices.MaxFunc(givers, a.compare)
		gave := false
		if a.gives(highest, slices.MinFunc(l.staying, a.compare)) {
			queues[highest], gave = l.give(a, highest, queues[highest])
		}
		if !gave {
			givers = slices.DeleteFunc(givers, func(n *node) bool { return n == highest })
		}
	}
}

// give makes the best change among the first few in a node's queue that would help. It returns the queue without those that would not.
func (l *layout) give(a aim, from *node, queue []*part) (rest []*part, gave bool) {
	breadth := max(choiceWork/(len(l.parts)*len(l.nodes)), 1)
	best := l.choose(a.measure)
	var helpful []*part
	misses := 0
	for len(queue) > 0 && len(helpful) < breadth {
		p := queue[0]
		queue = queue[1:]
		switch {
		case !a.holds(p, from):
		case l.offer(a, p, from, best):
			helpful = append(helpful, p)
		case a.measure != Room:
			// Its neighbours in the queue are unlikely to fare better.
			misses++
			queue = queue[min(misses/closeMisses, len(queue)):]
		}
	}
	if len(helpful) > 1 {
		queue = append(helpful, queue...)
	}
	return queue, best.commit()
}

// offer shows a choice the changes that take a role in a partition off a node, and reports whether any would help.
func (l *layout) offer(a aim, p *part, from *node, best *choice) bool {
	var single step
	if a.role == leadership {
		single = l.otherLeader(p)
	} else {
		single = l.reseat(p, from)
	}
	if best.consider(single) {
		return true
	}
	return (a.measure == Disks || a.measure == Traffic) && l.offerSwaps(a, p, from, best)
}

// offerSwaps trades a partition for one of its topic. That is the only way to even out nodes once the topic is spread evenly.
// The other must be half the size at most, or much would be copied for little.
func (l *layout) offerSwaps(a aim, p *part, from *node, best *choice) (helps bool) {
	for _, low := range l.lowest(a, p, from) {
		there, _ := p.shift(a.role, from, low)
		partners := low.partsOf(p.topic)
		tried := 0
		for i := 0; i < min(len(partners), swapLooks) && tried < swapParts; i++ {
			l.work++
			partner := partners[(p.serial+i)%len(partners)]
			back, ok := partner.shift(a.role, low, from)
			if ok && partner != p && 2*partner.amount(a.measure) <= p.amount(a.measure) {
				tried++
				helps = best.consider(there, back) || helps
			}
		}
		if helps {
			return true
		}
	}
	return false
}

// lowest lists the few lowest nodes that could take a role in a partition from another.
func (l *layout) lowest(a aim, p *part, from *node) []*node {
	var lows []*node
	l.work += len(l.staying)
	for _, n := range l.staying {
		if !a.gives(from, n) {
			continue
		}
		if _, ok := p.shift(a.role, from, n); ok {
			at, _ := slices.BinarySearchFunc(lows, n, a.compare)
			lows = slices.Insert(lows, at, n)
			lows = lows[:min(len(lows), swapNodes)]
		}
	}
	return lows
}
