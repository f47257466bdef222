// Package placement is the one model of where replicas belong. It is pure, and knows nothing of jobs or heartbeats.
//
// A caller describes a Cluster, and gives a Wish for each partition that may change. Every answer keeps the hard rules:
// a partition's replicas are on distinct nodes, they end in no fewer racks than they must, and no node gets more than it has room for.
// Within those, one layout is better than another if it is lower in the first Measure in which they differ.
//
// The best layout cannot be computed in general, since to even out disks is to pack bins. So the model fills each vacancy with
// the best node (fill.go), and then takes steps for as long as they make the layout better (improve.go).
package placement

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Cluster is what there is to place, and where.
type Cluster struct {
	Nodes []Node
	// Topics has the partitions of each topic.
	Topics [][]Partition
	// Sketch has Place stop early on a large cluster. It is for answers that are only shown.
	Sketch bool
}

// Node is a place for replicas.
type Node struct {
	ID   ids.Node
	Rack string
	// Leaving means that the node is due no share of anything, and receives nothing.
	Leaving bool
	// Closed means that the node is due its share, but may receive nothing now.
	Closed bool
	// Reluctance is above 0 for a node that should receive only what the hard rules give it.
	Reluctance int64

	// Space is the size of the disk. Other is what it holds besides the Bytes of its replicas.
	Space, Other int64
	// Room is how much the node can receive, with the Growth. If it is negative, not even an empty replica fits.
	// What leaves the node does not add to it, since an old copy goes last.
	Room int64
	// Squeeze is how much it can receive, without the Growth, if there is no room elsewhere. It may be negative too.
	Squeeze int64
	// Excess is how much must leave it, with the Growth.
	Excess int64
}

// Partition is what a replica brings to its node.
type Partition struct {
	// Replicas begin with the preferred leader. A new partition has none.
	Replicas metadata.Nodes
	// Growth is what will soon be added to the Bytes.
	Bytes, Growth int64
	// Writes is how many bytes producers send each second.
	Writes int64
}

// Ref is a partition's place in Cluster.Topics.
type Ref struct{ Topic, Index int }

// Wish lets a partition change.
type Wish struct {
	Ref
	// Factor is how many replicas it is to have.
	Factor int
	// Keep are the replicas that must stay. If the leader is among them, it stays the leader.
	Keep metadata.Nodes
	// Avoid are the nodes that must end without a replica.
	Avoid metadata.Nodes
	// Racks is how many racks it must span, if it has a vacancy. Unless that is 0, a partition that is new,
	// or that keeps its factor, must also not become crowded.
	Racks int
}

// Outcome is the answer to the Wish with the same index.
type Outcome struct {
	// Replicas begin with the preferred leader. After a refusal they are the old ones.
	Replicas metadata.Nodes
	// Reason is the measure for which the partition was changed, if it had no vacancy.
	Reason  Measure
	Refusal *Refusal
}

// Place fills the vacancies, those of the first wishes first, and makes the best of what may change.
func (c Cluster) Place(wishes []Wish) []Outcome {
	l := newLayout(c, wishes)
	l.fill(noObjection)
	lacksRoom := func(p *part) bool { return p.refusal != nil && p.refusal.Rule == NoRoom }
	if slices.ContainsFunc(l.wished, lacksRoom) {
		l = cmp.Or(repack(c, wishes), l)
	}
	if c.Sketch {
		l.work = max(l.work, maxWork-sketchWork)
	}
	l.improve()
	return l.outcomes()
}

// Rebalance is Place for wishes that have no vacancy. It changes nothing if the gain would be
// lost in the ups and downs of sizes and traffic. It reports whether it has stopped for want of time.
func (c Cluster) Rebalance(wishes []Wish) (outcomes []Outcome, unfinished bool) {
	l := newLayout(c, wishes)
	l.thrifty = true
	before := l.standing()
	l.improve()
	if !l.standing().clearlyBeats(before) {
		for _, p := range l.parts {
			l.dropLeader(p)
			l.restore(p)
		}
	}
	return l.outcomes(), l.spent()
}

// Relieve only takes replicas off the nodes that have an Excess.
func (c Cluster) Relieve(wishes []Wish) []Outcome {
	l := newLayout(c, wishes)
	l.index()
	l.pour(l.roomAim())
	return l.outcomes()
}
