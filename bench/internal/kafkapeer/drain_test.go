package kafkapeer

import (
	"slices"
	"testing"
)

// An uneven layout would hold Kafka back, and flatter ebb.
func TestSpreadIsEven(t *testing.T) {
	for _, nodes := range []int{3, 4} {
		leads, holds := make([]int, nodes), make([]int, nodes)
		for _, replicas := range Spread(24, 3, nodes) {
			if len(slices.Compact(slices.Sorted(slices.Values(replicas)))) != 3 {
				t.Fatalf("a partition is on %v", replicas)
			}
			leads[replicas[0]-1]++
			for _, id := range replicas {
				holds[id-1]++
			}
		}
		if slices.Min(leads) != slices.Max(leads) || slices.Min(holds) != slices.Max(holds) {
			t.Errorf("%d nodes lead %v and hold %v", nodes, leads, holds)
		}
	}
}
