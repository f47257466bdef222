package metadata

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// placer chooses replicas where a command brings none that fit: because a release of level 1 wrote it, because a drain
// has begun since the controller placed them, or because it gives up a partition's last copy. It goes by racks and counts.
// Every node replays the log with it, so its choices are a format. The rules of placement are in package drain/placement.
type placer struct {
	loads  []*load
	placed int
}

type load struct {
	node              *Node
	replicas, leaders int
}

// newPlacer returns a placer that knows what the staying nodes hold already.
func newPlacer(s *State) *placer {
	pl := &placer{}
	byNode := map[ids.Node]*load{}
	for _, n := range s.Staying() {
		byNode[n.ID] = &load{node: n}
		pl.loads = append(pl.loads, byNode[n.ID])
	}
	for _, p := range s.Partitions() {
		pl.placed++
		for i, n := range p.Target() {
			if l := byNode[n]; l != nil {
				l.add(i == 0)
			}
		}
	}
	return pl
}

func (l *load) add(leader bool) {
	l.replicas++
	if leader {
		l.leaders++
	}
}

// place chooses the replicas of one partition. The first is its preferred leader.
func (pl *placer) place(factor int) Nodes {
	// Ties go round, so that a failed node's leaderships do not all fall to one other.
	turn := pl.placed / len(pl.loads) % len(pl.loads)
	free := slices.Concat(pl.loads[turn:], pl.loads[:turn])
	pl.placed++
	var chosen Nodes
	var racks []string
	inRack := func(l *load) int {
		count := 0
		for _, rack := range racks {
			count += FalseFirst(rack == l.node.Rack)
		}
		return count
	}
	for len(chosen) < factor {
		first := len(chosen) == 0
		best := slices.MinFunc(free, func(a, b *load) int {
			// Each line counts only if those before it tie.
			return cmp.Or(
				FalseFirst(!a.node.Serving())-FalseFirst(!b.node.Serving()),
				inRack(a)-inRack(b),
				FalseFirst(first)*(a.leaders-b.leaders),
				a.replicas-b.replicas)
		})
		best.add(first)
		chosen = append(chosen, best.node.ID)
		racks = append(racks, best.node.Rack)
		free = slices.DeleteFunc(free, func(l *load) bool { return l == best })
	}
	return chosen
}

// FalseFirst turns a condition into a key to sort by.
func FalseFirst(b bool) int {
	if b {
		return 1
	}
	return 0
}
