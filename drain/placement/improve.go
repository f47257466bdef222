package placement

import (
	"cmp"
	"slices"
	"sync"
)

// maxWork keeps a plan under a second. A rebalance that needs more is made in several plans.
const maxWork = 13_000_000

// sketchWork keeps ten sketches under a second.
const sketchWork = maxWork / 32

// improve makes the layout better until no search finds a way, or the work is spent. Whether a search finds one depends only on
// the layout. So unless the work was spent, or room has since been freed, to improve the result again changes nothing.
func (l *layout) improve() {
	o := orders{heaviest: l.descending(Disks), busiest: l.descending(Traffic)}
	for len(l.parts) > 0 {
		before := l.commits
		l.sweep(o)
		if l.commits == before {
			l.deepen(Overflow, Leaders)
		}
		if l.commits == before && l.score[Racks] < 0 {
			// The next plan would have fewer ways to try, and so would search deeper.
			l.keepsSpread = true
			l.deepen(Overflow, Leaders)
			l.keepsSpread = false
		}
		if l.commits == before {
			l.tidy()
		}
		if l.commits == before || l.spent() {
			return
		}
	}
}

func (l *layout) spent() bool { return l.work > maxWork }

// orders has the partitions in the sequences in which they are tried. Each is sorted when it is first needed.
type orders struct{ heaviest, busiest func() []*part }

// descending sorts the partitions by what they add to a gauge, and leaves out those that add nothing.
func (l *layout) descending(m Measure) func() []*part {
	type ranked struct {
		amount int64
		at     int
	}
	return sync.OnceValue(func() []*part {
		var ranks []ranked
		for i, p := range l.parts {
			if p.amount(m) > 0 {
				ranks = append(ranks, ranked{p.amount(m), i})
			}
		}
		slices.SortFunc(ranks, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.amount, a.amount), a.at-b.at) })
		parts := make([]*part, len(ranks))
		for i, r := range ranks {
			parts[i] = l.parts[r.at]
		}
		return parts
	})
}

// sweep tries the quick searches for each measure in turn. Leaderships go before replicas, since they cost no copy.
func (l *layout) sweep(o orders) {
	l.spreadRacks()
	l.index()
	l.pour(l.roomAim())
	l.index()
	l.spreadTopics()
	l.pour(l.gaugeAim(Disks, replica, o.heaviest))
	l.pour(l.gaugeAim(Traffic, leadership, o.busiest))
	l.pour(l.gaugeAim(Traffic, replica, o.busiest))
	l.pour(l.countAim(replica, o.heaviest))
	l.index()
	l.pour(l.countAim(leadership, o.heaviest))
	l.relay(l.countAim(leadership, o.heaviest))
}

func (l *layout) spreadTopics() {
	var unsettled []*topic
	for _, t := range l.topics {
		if !t.settled && len(t.parts) > 0 {
			unsettled = append(unsettled, t)
		}
		t.settled = true // Any change takes that back.
	}
	for _, r := range []role{replica, leadership} {
		for _, t := range unsettled {
			// Racks of unlike sizes keep most topics uneven, and a search for a path shows that soonest.
			if slices.Max(t.counts(r)) > 1 && l.findPath(l.topicAim(r, t)) != nil {
				l.pour(l.topicAim(r, t))
				l.relay(l.topicAim(r, t))
			}
		}
		l.index()
	}
}

// tidy takes back the moves that turn out not to be needed.
func (l *layout) tidy() {
	for _, p := range l.parts {
		if !p.hasNewReplicas() && p.leader == p.home[0] {
			continue
		}
		best := l.choose(Handovers)
		for _, n := range p.on {
			for _, home := range p.home {
				if s, ok := p.shift(replica, n, home); ok && !p.wasOn(n) {
					best.consider(s)
				}
			}
		}
		best.consider(l.otherLeader(p))
		best.commit()
	}
	for more := true; more && !l.spent(); {
		more = l.deepen(Copied, Handovers)
	}
}
