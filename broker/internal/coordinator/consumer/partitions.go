package consumer

import (
	"iter"
	"maps"
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// report is what a member says that it owns. It is nil if the member has not said.
type report map[ids.Partition]bool

// lacks reports whether the member is known to own none of some partitions.
func (r report) lacks(some grants) bool {
	for p := range some {
		if r == nil || r[p] {
			return false
		}
	}
	return true
}

func (held grants) sorted() []ids.Partition {
	return slices.SortedFunc(maps.Keys(held), ids.Partition.Compare)
}

// byTopic yields each topic of a sorted list, with the indexes of its partitions.
func byTopic(sorted []ids.Partition) iter.Seq2[ids.Topic, []int32] {
	return func(yield func(ids.Topic, []int32) bool) {
		var indexes []int32
		for i, p := range sorted {
			indexes = append(indexes, p.Index)
			if i+1 < len(sorted) && sorted[i+1].Topic == p.Topic {
				continue
			}
			if !yield(p.Topic, indexes) {
				return
			}
			indexes = nil
		}
	}
}

// named is byTopic with names, without the topics that are gone.
func (g *Group) named(sorted []ids.Partition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		for id, indexes := range byTopic(sorted) {
			name := g.env.TopicName(id)
			if name != "" && !yield(name, indexes) {
				return
			}
		}
	}
}
