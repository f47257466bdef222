package heartbeat

import (
	"iter"
	"maps"
	"math"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Lately is about how far back a partition's traffic is remembered. Placement must not chase a burst.
const Lately = time.Minute

// traffic has a moving mean of the writes to each partition that has had any. It outlasts a change of leader.
type traffic struct {
	flows map[ids.Partition]flow
	// heardAt has the nodes whose rates count.
	heardAt map[ids.Node]time.Time
	sweptAt time.Time
}

// flow is a mean as of some time, and the rate that a node has reported since.
type flow struct {
	mean, rate float64
	at         time.Time
	node       ids.Node
}

func (f flow) meanAt(now time.Time) float64 {
	age := max(now.Sub(f.at), 0)
	return f.rate + (f.mean-f.rate)*math.Exp(-age.Seconds()/Lately.Seconds())
}

func (t *traffic) hear(now time.Time, r Report) {
	if t.flows == nil {
		t.flows = map[ids.Partition]flow{}
		t.heardAt = map[ids.Node]time.Time{}
	}
	t.heardAt[r.Node] = now
	for node, at := range t.heardAt {
		if now.Sub(at) > Quiet {
			t.stop(at, node)
			delete(t.heardAt, node)
		}
	}
	if r.AllSizes {
		t.stop(now, r.Node)
	}
	for _, size := range r.Sizes {
		t.note(now, r.Node, size)
	}
	if now.Sub(t.sweptAt) > Lately {
		t.sweptAt = now
		maps.DeleteFunc(t.flows, func(_ ids.Partition, f flow) bool { return f.rate == 0 && f.meanAt(now) < 1 })
	}
}

// stop ends the rates that a node has reported.
func (t *traffic) stop(at time.Time, node ids.Node) {
	for id := range t.flows {
		t.note(at, node, Size{Partition: id})
	}
}

// note takes the word of any node that has writes. That there are none it takes only from the last that had some.
func (t *traffic) note(now time.Time, node ids.Node, size Size) {
	f, known := t.flows[size.Partition]
	if size.Rate > 0 || known && f.node == node {
		t.flows[size.Partition] = flow{mean: f.meanAt(now), rate: float64(size.Rate), at: now, node: node}
	}
}

// Writes yields the partitions that have had writes lately, in no order, with their mean in bytes a second.
func (b *Board) Writes(now time.Time) iter.Seq2[ids.Partition, int64] {
	return func(yield func(ids.Partition, int64) bool) {
		for id, f := range b.traffic.flows {
			if !yield(id, int64(f.meanAt(now))) {
				return
			}
		}
	}
}
