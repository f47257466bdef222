package placement

import "slices"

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
	d := descent{layout: l, start: l.standing(), until: l.work + deepWork, deeper: true}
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
	start standing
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
	worse, _ := d.score.against(&d.start.score)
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
		case d.score.beats(&d.start.score) && d.worthTheCopies():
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

// worthTheCopies keeps a rebalance from trading partitions of nearly the same size. That would pay whenever
// one node cannot reach its share, since the others then miss theirs too, and every byte between them counts.
func (d *descent) worthTheCopies() bool {
	return !d.thrifty || d.score[Copied] <= d.start.score[Copied] || d.standing().clearlyBeats(d.start)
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
