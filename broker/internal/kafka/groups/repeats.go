package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// dropRepeats keeps the first mention of each group and partition in the
// requests whose answers are large. A mention takes a few bytes, so repeats
// would let one frame ask for gigabytes.
func dropRepeats(req kmsg.Request) {
	type partition struct {
		topic string
		index int32
	}
	partitions := func(seen map[partition]bool, topic string, indexes []int32) []int32 {
		return firsts(indexes, seen, func(i int32) partition { return partition{topic, i} })
	}
	switch req := req.(type) {
	case *kmsg.DescribeGroupsRequest:
		req.Groups = firsts(req.Groups, map[string]bool{}, func(name string) string { return name })
	case *kmsg.OffsetFetchRequest:
		seen := map[partition]bool{}
		for i, t := range req.Topics {
			req.Topics[i].Partitions = partitions(seen, t.Topic, t.Partitions)
		}
		req.Groups = firsts(req.Groups, map[string]bool{}, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group })
		for _, g := range req.Groups {
			seen = map[partition]bool{}
			for i, t := range g.Topics {
				g.Topics[i].Partitions = partitions(seen, t.Topic, t.Partitions)
			}
		}
	}
}

func firsts[T any, K comparable](list []T, seen map[K]bool, key func(T) K) []T {
	return slices.DeleteFunc(list, func(item T) bool {
		repeat := seen[key(item)]
		seen[key(item)] = true
		return repeat
	})
}
