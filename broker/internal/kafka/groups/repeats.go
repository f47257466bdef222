package groups

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/lookup"
)

// The requests whose answers are large keep only the first mention of each group and partition.
// A mention takes a few bytes, so repeats would let one frame ask for gigabytes.

func distinct(names []string) []string {
	return firsts(names, map[string]bool{}, func(name string) string { return name })
}

func dropRepeatedOffsets(req *kmsg.OffsetFetchRequest) {
	seen := map[lookup.PartitionName]bool{}
	for i, t := range req.Topics {
		req.Topics[i].Partitions = firstPartitions(t.Topic, t.Partitions, seen)
	}
	req.Groups = firsts(req.Groups, map[string]bool{}, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group })
	for _, g := range req.Groups {
		seen = map[lookup.PartitionName]bool{}
		for i, t := range g.Topics {
			g.Topics[i].Partitions = firstPartitions(t.Topic, t.Partitions, seen)
		}
	}
}

func firstPartitions(topic string, indexes []int32, seen map[lookup.PartitionName]bool) []int32 {
	return firsts(indexes, seen, func(i int32) lookup.PartitionName { return lookup.PartitionName{Topic: topic, Index: i} })
}

// firsts drops the items whose key has been seen, and adds the other keys to seen.
func firsts[T any, K comparable](list []T, seen map[K]bool, key func(T) K) []T {
	return slices.DeleteFunc(list, func(item T) bool {
		repeat := seen[key(item)]
		seen[key(item)] = true
		return repeat
	})
}
