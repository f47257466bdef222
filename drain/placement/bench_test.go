package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// BenchmarkRebalance has 100 nodes, and 300,000 replicas on 90 of them. It plans until nothing is left to do, since later plans take longer.
func BenchmarkRebalance(b *testing.B) {
	for _, topicSize := range []int{1, 2, 12, 100, 100_000} {
		for _, unlike := range []bool{false, true} {
			b.Run(fmt.Sprintf("topics of %d/unlike disks and racks %v", topicSize, unlike), func(b *testing.B) {
				var slowest time.Duration
				var plans int
				for b.Loop() {
					pr := rebalancing(large(topicSize, unlike))
					for done := false; !done; plans++ {
						began := time.Now()
						outcomes, _ := pr.Rebalance(pr.wishes)
						slowest = max(slowest, time.Since(began))
						done = same(replicasOf(outcomes), pr.present())
						pr.carryOut(replicasOf(outcomes))
					}
				}
				b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
				b.ReportMetric(float64(plans)/float64(b.N), "plans/op")
			})
		}
	}
}

func large(topicSize int, unlike bool) Cluster {
	var c Cluster
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 100 {
		n := Node{ID: ids.Node(i + 1), Space: 8 << 40, Squeeze: -1}
		if unlike {
			n.Rack = oneOf(random, "a", "a", "b", "c")
			n.Space = oneOf[int64](random, 2<<40, 8<<40, 8<<40)
		}
		c.Nodes = append(c.Nodes, n)
	}
	for range 100_000 / topicSize {
		topic := make([]Partition, topicSize)
		for i := range topic {
			topic[i] = Partition{Bytes: random.Int64N(1000 * mib), Writes: oneOf(random, 0, 0, 0, random.Int64N(mib))}
			for len(topic[i].Replicas) < 3 {
				topic[i].Replicas = topic[i].Replicas.With(ids.Node(1 + random.IntN(90)))
			}
		}
		c.Topics = append(c.Topics, topic)
	}
	c.measureRoom()
	return c
}
