package drain

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// placer puts questions to the model in package placement, and remembers the answers for the next.
type placer struct {
	View
	// stock is shared with other placers of the same view, and is only read.
	stock func() *stock
	// targets are the replicas that it has chosen, which are not in the metadata yet.
	targets map[ids.Partition]metadata.Nodes
	// booked are the disks with those choices, or nil before the first.
	booked map[ids.Node]disk
	// sketch means that its answers are only shown, and are worked out again when the job has its turn.
	sketch bool
}

// stock is the cluster as it will be once the moves in the metadata have ended.
type stock struct {
	// topics are in the sequence of the state's, and topicAt finds one.
	topics  [][]placement.Partition
	topicAt map[ids.Topic]int
	disks   map[ids.Node]disk
}

func (v View) newPlacer() *placer { return v.placers()() }

// placers returns a source of placers that walks the partitions once at most, and only when one is asked to place something.
func (v View) placers() func() *placer {
	shared := sync.OnceValue(v.takeStock)
	return func() *placer { return &placer{View: v, stock: shared, targets: map[ids.Partition]metadata.Nodes{}} }
}

func (v View) takeStock() *stock {
	s := &stock{topicAt: make(map[ids.Topic]int, len(v.State.Topics)), disks: v.disks()}
	for at, t := range v.State.Topics {
		partitions := make([]placement.Partition, len(t.Partitions))
		for i, p := range t.Partitions {
			partitions[i] = placement.Partition{Replicas: p.Target(), Bytes: v.Board.Size(p).Bytes}
		}
		s.topics = append(s.topics, partitions)
		s.topicAt[t.ID] = at
	}
	for id, writes := range v.Board.Writes(v.Now) {
		if _, exists := v.State.Partition(id); exists != nil {
			p := &s.topics[s.topicAt[id.Topic]][id.Index]
			p.Writes = writes
			p.Growth = growth(writes)
		}
	}
	for t, p := range v.State.Partitions() {
		if p.Move != nil {
			v.book(s.disks, p, s.topics[s.topicAt[t.ID]][p.ID.Index], p.Settled(), p.Target())
		}
	}
	return s
}

// growth is what a partition with so many bytes of writes a second is expected to add soon: as much again as it has lately.
func growth(writes int64) int64 { return writes * int64(heartbeat.Lately.Seconds()) }

// book notes on the disks that a partition goes from one list of replicas to another.
func (v View) book(disks map[ids.Node]disk, p *metadata.Partition, size placement.Partition, from, to metadata.Nodes) {
	for _, n := range from.With(to...) {
		sign := int64(metadata.FalseFirst(to.Has(n)) - metadata.FalseFirst(from.Has(n)))
		d := disks[n]
		if p.Settled().Has(n) {
			d.outgoing -= sign * (size.Bytes + size.Growth)
		} else {
			d.incoming += sign * max(size.Bytes-v.Board.Node(n).Holds(p.ID), 0)
			d.growth += sign * size.Growth
		}
		disks[n] = d
	}
}

func (pl *placer) target(p *metadata.Partition) metadata.Nodes {
	if to, ok := pl.targets[p.ID]; ok {
		return to
	}
	return p.Target()
}

func (pl *placer) ref(p *metadata.Partition) placement.Ref {
	return placement.Ref{Topic: pl.stock().topicAt[p.ID.Topic], Index: int(p.ID.Index)}
}

// stocked is a partition as the stock has it, with its size and growth.
func (pl *placer) stocked(p *metadata.Partition) placement.Partition {
	at := pl.ref(p)
	return pl.stock().topics[at.Topic][at.Index]
}

// disks returns each node's disk, with what the placer's choices bring to it. It is only to be read.
func (pl *placer) disks() map[ids.Node]disk {
	if pl.booked == nil {
		return pl.stock().disks
	}
	return pl.booked
}

// note takes a choice as made.
func (pl *placer) note(p *metadata.Partition, to metadata.Nodes) {
	if pl.booked == nil {
		pl.booked = maps.Clone(pl.stock().disks)
	}
	pl.book(pl.booked, p, pl.stocked(p), pl.target(p), to)
	pl.targets[p.ID] = to
}

// terms say what a node may receive on one occasion. They get the node as a drain without options would find it.
type terms func(n *metadata.Node, d disk, as *placement.Node)

// cluster describes the cluster to the model, with the placer's choices taken as made.
func (pl *placer) cluster(amend terms) placement.Cluster {
	c := placement.Cluster{Topics: slices.Clone(pl.stock().topics), Sketch: pl.sketch}
	copied := map[int]bool{}
	for id, to := range pl.targets {
		at := pl.stock().topicAt[id.Topic]
		if !copied[at] {
			copied[at] = true
			c.Topics[at] = slices.Clone(c.Topics[at])
		}
		c.Topics[at][id.Index].Replicas = to
	}
	disks := pl.disks()
	usual := usualSpace(pl.State, disks)
	for _, n := range pl.State.Nodes {
		d := disks[n.ID]
		node := placement.Node{
			ID:      n.ID,
			Rack:    n.Rack,
			Leaving: n.Leaving(),
			Closed:  !n.Serving(),
			Space:   cmp.Or(d.space(), usual),
			Other:   d.other,
			Room:    d.ease(),
			Squeeze: d.squeeze(0),
		}
		amend(n, d, &node)
		c.Nodes = append(c.Nodes, node)
	}
	return c
}

// forJob are the terms on which a job's copies are placed.
func (v View) forJob(j *metadata.Job) terms {
	var spokenFor metadata.Nodes
	for _, other := range v.queue() {
		spokenFor = spokenFor.With(other.To.Without(j.To...)...)
	}
	return func(n *metadata.Node, d disk, as *placement.Node) {
		as.Closed = as.Closed || barred(j.Options, n)
		as.Squeeze = d.squeeze(j.BytesTotal)
		switch {
		case !v.alive(n.ID):
			as.Reluctance = 2
		case n.Maintenance, spokenFor.Has(n.ID):
			as.Reluctance = 1
		}
	}
}

// barred reports whether a node must receive nothing, even if no other can.
func barred(o metadata.Options, n *metadata.Node) bool {
	notNamed := len(o.To) > 0 && !o.To.Has(n.ID)
	return n.Leaving() || o.Exclude.Has(n.ID) || notNamed
}

// span counts the racks that some nodes are in.
func (v View) span(nodes metadata.Nodes) int {
	var racks []string
	for _, n := range nodes {
		if rack := v.State.Node(n).Rack; !slices.Contains(racks, rack) {
			racks = append(racks, rack)
		}
	}
	return len(racks)
}

// rackSizes counts the nodes that are not leaving.
func (v View) rackSizes() placement.RackSizes {
	sizes := placement.RackSizes{}
	for _, n := range v.State.Nodes {
		if !n.Leaving() {
			sizes[n.Rack]++
		}
	}
	return sizes
}

// vacancy is a partition whose target has a node that must go.
type vacancy struct {
	*metadata.Partition
	old ids.Node
}

// replace finds other nodes for some vacancies, the first ones first. It does not note its answers.
func (pl *placer) replace(j *metadata.Job, vacancies []vacancy) []placement.Outcome {
	if len(vacancies) == 0 {
		return nil
	}
	restoresRedundancy := j.Kind == metadata.KindRepair || j.Kind == metadata.KindRescue
	// The factor of an internal topic follows the number of nodes.
	internalFactor := max(pl.State.InternalFactor(), 1)
	wishes := make([]placement.Wish, len(vacancies))
	for i, vac := range vacancies {
		was := pl.target(vac.Partition)
		w := placement.Wish{Ref: pl.ref(vac.Partition), Factor: len(was), Keep: was.Without(vac.old), Avoid: metadata.Nodes{vac.old}}
		if !j.AcceptFewerRacks && !restoresRedundancy { // For those, a copy in the same rack is better than none.
			w.Racks = pl.span(was)
		}
		if pl.State.TopicByID(vac.ID.Topic).Internal() && len(w.Keep) >= internalFactor {
			w.Factor--
		}
		wishes[i] = w
	}
	return pl.cluster(pl.forJob(j)).Place(wishes)
}
