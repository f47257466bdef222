package drain

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// wish is what a job asks of a receiver.
type wish struct {
	metadata.Options
	// minRacks is how many racks the partition must span with it.
	minRacks int
	// backlog is what the job had before it, once it has started. A large job must not eat up a node's headroom in small bites.
	backlog int64
}

func (l *load) receives(o metadata.Options) bool {
	return l.Serving() && !l.Leaving() && !o.Exclude.Has(l.ID)
}

// receiver chooses a node to join others.
func (pl *placer) receiver(p *metadata.Partition, others metadata.Nodes, w wish) (ids.Node, *refusal) {
	var best *load
	no := refusal{code: api.NoReceiver}
	size, bestRacks := pl.Board.Size(p).Bytes, 0
	var taken []string
	for _, n := range others {
		if rack := pl.byNode[n].Rack; !slices.Contains(taken, rack) {
			taken = append(taken, rack)
		}
	}
	for _, l := range pl.loads {
		if others.Has(l.ID) || l.Leaving() {
			continue
		}
		racks := len(taken) + metadata.FalseFirst(!slices.Contains(taken, l.Rack))
		switch {
		case !l.receives(w.Options):
			if no.code == api.NoReceiver {
				no.barred = append(no.barred, l.ID)
			}
		case racks < w.minRacks:
			if no.code == api.NoReceiver {
				no = refusal{code: api.Rack}
			}
		case !l.fits(size) && !l.hardlyNotices(w.backlog+size):
			if no.code != api.NoSpace || l.room() > pl.byNode[no.barred[0]].room() {
				no = refusal{code: api.NoSpace, barred: metadata.Nodes{l.ID}}
			}
		case best == nil || cmp.Or(
			bestRacks-racks,
			metadata.FalseFirst(!l.fits(size))-metadata.FalseFirst(!best.fits(size)),
			metadata.FalseFirst(!l.alive)-metadata.FalseFirst(!best.alive),
			metadata.FalseFirst(l.Maintenance)-metadata.FalseFirst(best.Maintenance),
			cmp.Compare(l.weight, best.weight)) < 0:
			best, bestRacks = l, racks
		}
	}
	if best == nil {
		return ids.NoNode, &no
	}
	return best.ID, nil
}

// leastLeading puts the node first that is to lead the fewest partitions.
func (pl *placer) leastLeading(nodes metadata.Nodes) metadata.Nodes {
	first := slices.MinFunc(nodes, func(a, b ids.Node) int {
		la, lb := pl.byNode[a], pl.byNode[b]
		return cmp.Or(metadata.FalseFirst(la.Leaving())-metadata.FalseFirst(lb.Leaving()), la.leaders-lb.leaders)
	})
	return metadata.Nodes{first}.With(nodes...)
}

// spare returns the replica that a partition can best do without.
func (pl *placer) spare(p *metadata.Partition, nodes metadata.Nodes) ids.Node {
	worth := func(n ids.Node) []int64 {
		l := pl.byNode[n]
		return []int64{
			int64(metadata.FalseFirst(p.Complete().Has(n))), int64(metadata.FalseFirst(!l.Leaving())),
			-int64(pl.racks(nodes.Without(n))), int64(metadata.FalseFirst(n == p.Leader)), -l.weight,
		}
	}
	return slices.MinFunc(nodes, func(a, b ids.Node) int { return slices.Compare(worth(a), worth(b)) })
}
