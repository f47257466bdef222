package drain

import (
	"slices"
	"sync"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// emptyWeight is what a replica weighs besides its bytes, so that empty ones spread too.
const emptyWeight = 256 << 10

// load is what a node will hold once the moves that are known have ended.
type load struct {
	*metadata.Node
	disk
	// weight is the bytes of its replicas, and emptyWeight for each.
	weight int64
	// leaders counts the partitions that prefer it as their leader.
	leaders int
	alive   bool
}

// placer chooses receivers by the rules in rules.go, and remembers its choices for the next.
type placer struct {
	View
	loads  []*load
	byNode map[ids.Node]*load
	// targets are the replicas that it has chosen, which are not in the metadata yet.
	targets map[ids.Partition]metadata.Nodes
}

func (v View) emptyPlacer() *placer {
	return &placer{View: v, byNode: map[ids.Node]*load{}, targets: map[ids.Partition]metadata.Nodes{}}
}

func (pl *placer) addLoad(l load) {
	pl.loads = append(pl.loads, &l)
	pl.byNode[l.ID] = &l
}

func (v View) newPlacer() *placer {
	pl := v.emptyPlacer()
	for _, n := range v.State.Nodes {
		pl.addLoad(load{Node: n, disk: v.disk(n), alive: v.alive(n.ID)})
	}
	for _, p := range v.State.Partitions() {
		pl.count(p, nil, p.Target())
	}
	return pl
}

// placers returns a source of placers that walks the partitions once at most.
func (v View) placers() func() *placer {
	first := sync.OnceValue(v.newPlacer)
	return func() *placer {
		pl := v.emptyPlacer()
		for _, l := range first().loads {
			pl.addLoad(*l)
		}
		return pl
	}
}

func (pl *placer) target(p *metadata.Partition) metadata.Nodes {
	if to, ok := pl.targets[p.ID]; ok {
		return to
	}
	return p.Target()
}

// count books a partition over from one list of replicas to another. Disk
// space that a move frees is not counted on, since it comes last.
func (pl *placer) count(p *metadata.Partition, was, to metadata.Nodes) {
	size := pl.Board.Size(p).Bytes
	book := func(nodes metadata.Nodes, sign int64) {
		for i, n := range nodes {
			l := pl.byNode[n]
			l.weight += sign * (size + emptyWeight)
			if i == 0 {
				l.leaders += int(sign)
			}
			if !p.Settled().Has(n) {
				l.incoming += sign * max(size-pl.Board.Node(n).Holds(p.ID), 0)
			}
		}
	}
	book(was, -1)
	book(to, 1)
}

func (pl *placer) retarget(p *metadata.Partition, to metadata.Nodes) {
	pl.count(p, pl.target(p), to)
	pl.targets[p.ID] = to
}

// racks counts the racks that some nodes are in.
func (pl *placer) racks(nodes metadata.Nodes) int {
	count := 0
	for i, n := range nodes {
		rack := pl.byNode[n].Rack
		counted := slices.ContainsFunc(nodes[:i], func(o ids.Node) bool { return pl.byNode[o].Rack == rack })
		if !counted {
			count++
		}
	}
	return count
}

// replace returns the partition's replicas with another node in place of one.
func (pl *placer) replace(t *metadata.Topic, p *metadata.Partition, old ids.Node, j *metadata.Job) (metadata.Nodes, *refusal) {
	was := pl.target(p)
	to := was.Without(old)
	// The factor of an internal topic follows the number of nodes.
	shrinks := t.Internal() && len(to) >= max(pl.State.DefaultFactor(), 1)
	if !shrinks {
		w := wish{Options: j.Options, minRacks: pl.racks(was), backlog: j.BytesTotal}
		restoresRedundancy := j.Kind == metadata.KindRepair || j.Kind == metadata.KindRescue
		if j.AcceptFewerRacks || restoresRedundancy {
			w.minRacks = 0 // A copy in the same rack is better than none.
		}
		w.Exclude = w.Exclude.With(old)
		n, no := pl.receiver(p, to, w)
		if no != nil {
			if !j.Exclude.Has(old) {
				no.unavailable = no.unavailable.Without(old) // It was not the operator who excluded it.
			}
			return nil, no
		}
		to = slices.Insert(to, slices.Index(was, old), n)
	}
	if was[0] == old {
		to = pl.leastLeading(to)
	}
	return to, nil
}
