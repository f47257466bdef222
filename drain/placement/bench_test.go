package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ebb/ebb/internal/ids"
)

// BenchmarkRebalance has 100 nodes, and 300,000 replicas on 90 of them.
func BenchmarkRebalance(b *testing.B) {
	for _, topicSize := range []int{1, 2, 12, 100, 100_000} {
		for _, unlike := range []bool{false, true} {
			b.Run(fmt.Sprintf("topics of %d/unlike disks and racks %v", topicSize, unlike), func(b *testing.B) {
				pr := rebalancing(large(topicSize, unlike))
				for b.Loop() {
					pr.Rebalance(pr.wishes)
				}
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
