package placement

import (
	"cmp"
	"slices"
	"sort"

	"github.com/ebb/ebb/internal/ids"
)

// layout is a cluster while the model works on it. Its score is kept up to date by the four methods in cost.go,
// which are the only ones that change where a partition is.
type layout struct {
	nodes, staying []*node
	racks          []*rack
	rackSizes      RackSizes
	// wished has a partition for each wish. parts are those that were not refused, sorted by serial.
	wished, parts []*part
	// topics are those of the parts that have more than one partition.
	topics []*topic

	score score
	// thrifty means that a deep search copies nothing for a slight gain of a gauge.
	thrifty bool
	// keepsSpread means that it does not pass through layouts that crowd a partition again.
	keepsSpread bool
	// work counts the places and steps that were weighed. It stands in for a clock.
	work int
	// commits counts the times that the layout was made better, and indexed is what that was when it was last indexed.
	commits, indexed int
}

type node struct {
	Node
	index int
	rack  *rack

	replicas, leaders int64
	disk, traffic     gauge
	// arrived is the Bytes of the replicas that it is to receive, and booked is what they take of its Room.
	arrived, booked int64
	// excess is what is left of the Excess. It may be negative.
	excess int64

	// parts are those that it had when the layout was last indexed, sorted by serial.
	parts []*part
}

type topic struct {
	// replicas and leaders are counted by the index of the node.
	replicas, leaders []int32
	parts             []*part
	// settled means that it could not be spread better, and has not changed since.
	settled bool
}

// part is a partition that may change.
type part struct {
	*Wish
	Partition
	// serial is its place among all of the cluster's partitions.
	serial int
	// topic is nil for a topic of one partition, which is as even as it can be anywhere.
	topic *topic
	// home has the nodes of the Replicas. on has those where it is now, sorted by index.
	home, on []*node
	leader   *node

	refusal *Refusal
	// copiedFor and ledFor are the first measures for which its replicas, or only its leader, were changed.
	copiedFor, ledFor Measure
}

func (p Partition) weight() int64 { return p.Bytes + EmptyWeight }

// sends is a leader's traffic beyond a follower's. It feeds the other replicas, and is taken to have one reader.
func (p Partition) sends(factor int) int64 { return p.Writes * int64(factor) }

func newLayout(c Cluster, wishes []Wish) *layout {
	l := &layout{rackSizes: RackSizes{}, indexed: -1}
	byID := l.addNodes(c.Nodes)
	firstSerial := make([]int, len(c.Topics))
	serial := 0
	for i, partitions := range c.Topics {
		firstSerial[i] = serial
		serial += len(partitions)
		for _, p := range partitions {
			p.count(byID)
		}
	}
	topics := make([]*topic, len(c.Topics))
	parts := make([]part, len(wishes))
	for i := range wishes {
		w := &wishes[i]
		if topics[w.Topic] == nil && len(c.Topics[w.Topic]) > 1 {
			topics[w.Topic] = newTopic(c.Topics[w.Topic], byID)
			l.topics = append(l.topics, topics[w.Topic])
		}
		parts[i] = part{Wish: w, Partition: c.Topics[w.Topic][w.Index], serial: firstSerial[w.Topic] + w.Index, topic: topics[w.Topic]}
		l.addPart(&parts[i], byID)
	}
	l.parts = slices.SortedFunc(slices.Values(l.wished), bySerial)
	l.calibrate()
	return l
}

func bySerial(a, b *part) int { return cmp.Compare(a.serial, b.serial) }

func byIndex(a, b *node) int { return cmp.Compare(a.index, b.index) }

func (l *layout) addNodes(nodes []Node) map[ids.Node]*node {
	byID := map[ids.Node]*node{}
	racks := map[string]*rack{}
	for i, given := range nodes {
		if racks[given.Rack] == nil {
			racks[given.Rack] = &rack{index: len(l.racks)}
			l.racks = append(l.racks, racks[given.Rack])
		}
		n := &node{Node: given, index: i, rack: racks[given.Rack], disk: gauge{load: given.Other}, excess: given.Excess}
		byID[n.ID] = n
		l.nodes = append(l.nodes, n)
		n.rack.nodes = append(n.rack.nodes, n)
		if !n.Leaving {
			l.staying = append(l.staying, n)
			l.rackSizes[n.Rack]++
		}
	}
	return byID
}

// count adds a partition to the loads of its nodes.
func (p Partition) count(byID map[ids.Node]*node) {
	for i, id := range p.Replicas {
		n := byID[id]
		n.replicas++
		n.disk.load += p.weight()
		n.traffic.load += p.Writes
		if i == 0 {
			n.leaders++
			n.traffic.load += p.sends(len(p.Replicas))
		}
	}
}

func newTopic(partitions []Partition, byID map[ids.Node]*node) *topic {
	t := &topic{replicas: make([]int32, len(byID)), leaders: make([]int32, len(byID))}
	for _, p := range partitions {
		for i, id := range p.Replicas {
			t.replicas[byID[id].index]++
			if i == 0 {
				t.leaders[byID[id].index]++
			}
		}
	}
	return t
}

func (l *layout) addPart(p *part, byID map[ids.Node]*node) {
	p.copiedFor = measures
	p.ledFor = measures
	p.home = make([]*node, len(p.Replicas))
	for i, id := range p.Replicas {
		p.home[i] = byID[id]
	}
	p.on = slices.Clone(p.home)
	if len(p.on) > 0 {
		p.leader = p.on[0]
		p.leader.traffic.load += p.sends(p.Factor) - p.sends(len(p.Replicas))
	}
	slices.SortFunc(p.on, byIndex)
	l.wished = append(l.wished, p)
}

// calibrate shares out what there will be once every wish is met.
func (l *layout) calibrate() {
	var bytes, traffic int64
	var space float64
	for _, n := range l.nodes {
		bytes += n.disk.load
		traffic += n.traffic.load
		if n.Leaving {
			bytes -= n.Other
		} else {
			space += float64(n.Space)
		}
	}
	for _, p := range l.parts {
		more := int64(p.Factor - len(p.on))
		bytes += more * p.weight()
		traffic += more * p.Writes
	}
	for _, n := range l.staying {
		n.disk.calibrate(bytes, float64(n.Space)/max(space, 1), diskTolerance, leastDiskGap)
		n.traffic.calibrate(traffic, 1/float64(len(l.staying)), trafficTolerance, leastTrafficGap)
	}
}

// index lists the partitions of each node and topic afresh. So a search depends on the layout alone, and not on how that came about.
func (l *layout) index() {
	if l.indexed == l.commits {
		return
	}
	l.indexed = l.commits
	l.work += len(l.parts)
	for _, n := range l.nodes {
		n.parts = n.parts[:0]
	}
	for _, t := range l.topics {
		t.parts = t.parts[:0]
	}
	for _, p := range l.parts {
		for _, n := range p.on {
			n.parts = append(n.parts, p)
		}
		if p.topic != nil {
			p.topic.parts = append(p.topic.parts, p)
		}
	}
}

// partsOf returns those of a node's indexed partitions that belong to a topic, or all for nil.
func (n *node) partsOf(t *topic) []*part {
	if t == nil {
		return n.parts
	}
	first, _ := slices.BinarySearchFunc(n.parts, t.parts[0], bySerial)
	rest := n.parts[first:]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].topic != t })]
}
