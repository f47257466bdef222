package drain

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
)

// tolerance is the share of the mean by which two nodes may differ and be balanced.
const tolerance = 0.1

// Rebalance returns the moves that even out bytes, and then leaderships, among
// the nodes that can receive. It moves a partition once at most, and none that
// is short or moving already.
func (v View) Rebalance(o cluster.Options) []cluster.Retarget {
	pl := v.newPlacer()
	loads := slices.DeleteFunc(slices.Clone(pl.loads), func(l *load) bool { return !l.Serving() || l.Leaving() })
	var movable []*cluster.Partition
	for _, p := range v.State.Partitions() {
		if p.Move == nil && !p.Short() {
			movable = append(movable, p)
		}
	}
	slices.SortStableFunc(movable, func(a, b *cluster.Partition) int { return cmp.Compare(pl.weigh(b), pl.weigh(a)) })
	held := map[ids.Node][]*cluster.Partition{}
	for _, p := range movable {
		for _, n := range p.Replicas {
			held[n] = append(held[n], p)
		}
	}
	for len(loads) > 1 && pl.shift(loads, held, o) {
	}
	for pl.evenLeaders(movable) {
	}
	var moves []cluster.Retarget
	for _, p := range movable {
		if to := pl.target(p); !slices.Equal(to, p.Replicas) {
			moves = append(moves, cluster.Retarget{Partition: p.ID, Was: p.Replicas, To: to})
		}
	}
	return moves
}

// shift moves one replica from a heavy node to a light one, if that narrows their gap clearly.
func (pl *placer) shift(loads []*load, held map[ids.Node][]*cluster.Partition, o cluster.Options) bool {
	slices.SortStableFunc(loads, func(a, b *load) int { return cmp.Compare(a.weight, b.weight) })
	var total int64
	for _, l := range loads {
		total += l.weight
	}
	even := int64(tolerance * float64(total) / float64(len(loads)))
	for _, light := range loads {
		for _, heavy := range slices.Backward(loads) {
			gap := heavy.weight - light.weight
			if gap <= even || !pl.receives(light, o) {
				break
			}
			for i, p := range held[heavy.ID] {
				if _, moved := pl.targets[p.ID]; moved || p.Replicas.Has(light.ID) || 3*pl.weigh(p) > 2*gap {
					continue
				}
				to := slices.Clone(p.Replicas)
				to[slices.Index(to, heavy.ID)] = light.ID
				if pl.fits(light, pl.weigh(p)) && pl.racks(to) >= pl.racks(p.Replicas) {
					pl.retarget(p, to)
					held[heavy.ID][i] = held[heavy.ID][0] // what was passed over stays, a little out of order
					held[heavy.ID] = held[heavy.ID][1:]
					return true
				}
			}
		}
	}
	return false
}

// evenLeaders reorders replicas, which copies nothing, and reports whether it did.
func (pl *placer) evenLeaders(partitions []*cluster.Partition) (changed bool) {
	for _, p := range partitions {
		was := pl.target(p)
		if to := pl.leastLeading(was); pl.byNode[was[0]].leaders > pl.byNode[to[0]].leaders+1 {
			pl.retarget(p, to)
			changed = true
		}
	}
	return changed
}
