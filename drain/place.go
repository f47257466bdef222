package drain

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// emptyWeight is what a replica weighs besides its bytes, so that empty ones spread too.
const emptyWeight = 256 << 10

// load is what a node will hold once the moves that are known have ended.
type load struct {
	*metadata.Node
	disk
	weight  int64
	leaders int
	alive   bool
}

// placer chooses receivers, and remembers its choices for the next.
type placer struct {
	View
	loads   []*load
	byNode  map[ids.Node]*load
	targets map[ids.Partition]metadata.Nodes
}

func (v View) newPlacer() *placer {
	pl := &placer{View: v, byNode: map[ids.Node]*load{}, targets: map[ids.Partition]metadata.Nodes{}}
	for _, n := range v.State.Nodes {
		l := &load{Node: n, disk: v.disk(n), alive: v.alive(n.ID)}
		pl.loads, pl.byNode[n.ID] = append(pl.loads, l), l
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
		pl := &placer{View: v, byNode: map[ids.Node]*load{}, targets: map[ids.Partition]metadata.Nodes{}}
		for _, l := range first().loads {
			l = new(*l)
			pl.loads, pl.byNode[l.ID] = append(pl.loads, l), l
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
			if l.weight += sign * (size + emptyWeight); i == 0 {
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

func (pl *placer) racks(nodes metadata.Nodes) int {
	count := 0
	for i, n := range nodes {
		rack := pl.byNode[n].Rack
		count += metadata.FalseFirst(!slices.ContainsFunc(nodes[:i], func(o ids.Node) bool { return pl.byNode[o].Rack == rack }))
	}
	return count
}

func (l *load) receives(o metadata.Options) bool {
	return l.Serving() && !l.Leaving() && !o.Exclude.Has(l.ID)
}

// refusal is why a partition finds no receiver.
type refusal struct {
	code api.ProblemCode
	// barred are the nodes that lack a copy but may not, or cannot, take one.
	barred metadata.Nodes
}

// wish is what a job asks of a receiver.
type wish struct {
	metadata.Options
	// minRacks is how many racks the partition must span with it.
	minRacks int
	// backlog is what the job had before it, once it has started. A large job must not eat up a node's headroom in small bites.
	backlog int64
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

// replace returns the partition's replicas with another node in place of one.
func (pl *placer) replace(t *metadata.Topic, p *metadata.Partition, old ids.Node, j *metadata.Job) (metadata.Nodes, *refusal) {
	was := pl.target(p)
	to := was.Without(old)
	if !t.Internal() || len(to) < max(pl.State.DefaultFactor(), 1) {
		w := wish{Options: j.Options, minRacks: pl.racks(was), backlog: j.BytesTotal}
		if j.AcceptFewerRacks || j.Kind == metadata.KindRepair || j.Kind == metadata.KindRescue {
			w.minRacks = 0 // a copy in the same rack beats none
		}
		w.Exclude = w.Exclude.With(old)
		n, no := pl.receiver(p, to, w)
		if no != nil {
			no.barred = no.barred.That(func(n ids.Node) bool { return n != old || j.Exclude.Has(n) })
			return nil, no
		}
		to = slices.Insert(to, slices.Index(was, old), n)
	}
	if was[0] == old {
		to = pl.leastLeading(to)
	}
	return to, nil
}

// leastLeading puts the node first that is to lead the fewest partitions.
func (pl *placer) leastLeading(nodes metadata.Nodes) metadata.Nodes {
	first := slices.MinFunc(nodes, func(a, b ids.Node) int {
		la, lb := pl.byNode[a], pl.byNode[b]
		return cmp.Or(metadata.FalseFirst(la.Leaving())-metadata.FalseFirst(lb.Leaving()), la.leaders-lb.leaders)
	})
	return metadata.Nodes{first}.With(nodes...)
}

// refusals gathers the partitions that found no receiver.
type refusals struct {
	problem.List
	some bool
	// lacking are the partitions that wait for disk space, by the node that has the most.
	lacking map[ids.Node][]*metadata.Partition
}

func (rs *refusals) add(pl *placer, p *metadata.Partition, no *refusal) {
	cause := problem.Cause{Code: no.code}
	rs.some = true
	switch {
	case no.code == api.NoSpace:
		if rs.lacking == nil {
			rs.lacking = map[ids.Node][]*metadata.Partition{}
		}
		rs.lacking[no.barred[0]] = append(rs.lacking[no.barred[0]], p)
		return
	case no.code == api.Rack:
		cause.What = "every node that could take a copy would leave the partition in fewer racks"
		cause.Remedy = "add a node in the same rack, or accept the risk with --accept-fewer-racks"
	case len(no.barred) > 0:
		cause.What = fmt.Sprintf("only %s could take a copy, but is down, stopping or excluded", problem.Nodes(no.barred))
		cause.Remedy = fmt.Sprintf("start %s or leave it out of --exclude, or add a node with `ebb serve --join`", problem.Nodes(no.barred))
	default:
		cause.What = "every node that stays has a copy already"
		cause.Remedy = "add a node with `ebb serve --join`, or lower the replication factor with `ebb topic alter TOPIC -r N`"
	}
	rs.Add(cause, pl.State, p.ID)
}

// problems is to be called once, when all have been placed.
func (rs *refusals) problems(pl *placer) []api.Problem {
	for _, l := range pl.loads {
		var partitions []ids.Partition
		shortfall := -l.room()
		for _, p := range rs.lacking[l.ID] {
			partitions, shortfall = append(partitions, p.ID), shortfall+pl.Board.Size(p).Bytes
		}
		if len(partitions) > 0 {
			rs.Add(problem.Cause{
				Code: api.NoSpace,
				What: fmt.Sprintf("node %d is %s short of taking its copies and keeping %s free",
					l.ID, units.Size(max(shortfall, 1)), units.Size(l.keptFree())),
				Remedy: "free disk space or raise --max-disk there, shorten retention, or add a node",
			}, pl.State, partitions...)
		}
	}
	return rs.Problems()
}
