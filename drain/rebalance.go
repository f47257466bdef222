package drain

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// tolerance is the share of the mean by which two nodes may differ and be balanced.
const tolerance = 0.1

// Rebalance returns the moves that even out bytes, and then leaderships, among
// the nodes that can receive. It moves a replica once at most, and none of a
// partition that is short or moving already.
func (v View) Rebalance(o metadata.Options) []metadata.Retarget {
	pl := v.newPlacer()
	loads := slices.DeleteFunc(slices.Clone(pl.loads), func(l *load) bool { return !l.Serving() || l.Leaving() })
	var movable []*metadata.Partition
	for _, p := range v.State.Partitions() {
		if p.Move == nil && !p.Short() {
			movable = append(movable, p)
		}
	}
	held := pl.heaviestFirst(movable)
	for shifted := len(loads) > 1; shifted; {
		shifted = pl.shift(loads, held, o)
	}
	for changed := true; changed; {
		changed = pl.evenLeaders(movable)
	}
	var moves []metadata.Retarget
	for _, p := range movable {
		if to := pl.target(p); !slices.Equal(to, p.Replicas) {
			moves = append(moves, metadata.Retarget{Partition: p.ID, Was: p.Replicas, To: to})
		}
	}
	return moves
}

// weighed is a partition that a rebalance may move.
type weighed struct {
	*metadata.Partition
	weight int64
	// moved counts the replicas of it that have been moved.
	moved int
}

// heaviestFirst lists the replicas that each node has of some partitions.
func (pl *placer) heaviestFirst(movable []*metadata.Partition) map[ids.Node][]*weighed {
	held := map[ids.Node][]*weighed{}
	for _, p := range movable {
		w := &weighed{Partition: p, weight: pl.Board.Size(p).Bytes + emptyWeight}
		for _, n := range p.Replicas {
			held[n] = append(held[n], w)
		}
	}
	for _, replicas := range held {
		slices.SortFunc(replicas, func(a, b *weighed) int { return cmp.Or(cmp.Compare(b.weight, a.weight), a.ID.Compare(b.ID)) })
	}
	return held
}

// shift moves one replica from a heavy node to a light one, if that narrows
// their gap clearly. held has the replicas that have not moved, heaviest first.
func (pl *placer) shift(loads []*load, held map[ids.Node][]*weighed, o metadata.Options) bool {
	slices.SortStableFunc(loads, func(a, b *load) int { return cmp.Compare(a.weight, b.weight) })
	var total int64
	for _, l := range loads {
		total += l.weight
	}
	even := int64(tolerance * float64(total) / float64(len(loads)))
	for _, light := range loads {
		for _, heavy := range slices.Backward(loads) {
			gap := heavy.weight - light.weight
			if gap <= even || !light.available(o) {
				break
			}
			i, to := pl.choose(held[heavy.ID], heavy, light, o)
			if i >= 0 {
				p := held[heavy.ID][i]
				pl.retarget(p.Partition, to)
				p.moved++
				held[heavy.ID] = slices.Delete(held[heavy.ID], i, i+1)
				return true
			}
		}
	}
	return false
}

// choose returns the index of the replica to move, or -1, and its partition's
// new replicas. Partitions that have moved least come first: if some went to
// new nodes whole and others stayed whole, leaderships could not be evened out.
func (pl *placer) choose(replicas []*weighed, heavy, light *load, o metadata.Options) (best int, bestTo metadata.Nodes) {
	best = -1
	gap := heavy.weight - light.weight
	for i, p := range replicas {
		beatsBest := best < 0 || p.moved < replicas[best].moved
		narrowsClearly := 3*p.weight <= 2*gap
		// Nothing forces a rebalance, so it never goes into a node's headroom.
		if !beatsBest || !narrowsClearly || !light.fits(p.weight) || p.Replicas.Has(light.ID) {
			continue
		}
		was := pl.target(p.Partition)
		if was.Has(light.ID) {
			continue
		}
		vac := pl.newVacancy(p.Partition, was.Without(heavy.ID), wish{Options: o, minRacks: pl.racks(was)})
		if vac.objection(light) != noObjection {
			continue
		}
		best = i
		bestTo = slices.Clone(was)
		bestTo[slices.Index(was, heavy.ID)] = light.ID
		if p.moved == 0 {
			break
		}
	}
	return best, bestTo
}

// evenLeaders reorders replicas, which copies nothing, and reports whether it did.
func (pl *placer) evenLeaders(partitions []*metadata.Partition) (changed bool) {
	for _, p := range partitions {
		was := pl.target(p)
		to := pl.leastLeading(was)
		if pl.byNode[was[0]].leaders > pl.byNode[to[0]].leaders+1 {
			pl.retarget(p, to)
			changed = true
		}
	}
	return changed
}
