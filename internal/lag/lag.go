// Package lag says how far a consumer group is behind. The server's figures and
// the client's both come from here, so that they agree.
package lag

import (
	"maps"
	"slices"
)

// Group is what a group has read and wants to read.
type Group struct {
	// Subscribed holds the topics of a stable group's consumers. It is nil for any other group.
	Subscribed map[string]bool
	committed  map[string]map[int32]int64
}

// Commit notes a committed offset. A negative one is Kafka's way to say that there is none.
func (g *Group) Commit(topic string, partition int32, offset int64) {
	if offset < 0 {
		return
	}
	if g.committed == nil {
		g.committed = map[string]map[int32]int64{}
	}
	if g.committed[topic] == nil {
		g.committed[topic] = map[int32]int64{}
	}
	g.committed[topic][partition] = offset
}

// Committed returns the offset in a partition, or -1.
func (g Group) Committed(topic string, partition int32) int64 {
	if offset, ok := g.committed[topic][partition]; ok {
		return offset
	}
	return -1
}

// Topics lists, by name, the topics that the group subscribes to or has an offset in. Each of their partitions counts.
func (g Group) Topics() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(g.committed)), maps.Keys(g.Subscribed))
	slices.Sort(names)
	return slices.Compact(names)
}

// Behind counts what the group has yet to read of a partition that holds the
// offsets from start up to end. Without a commit that is all of it, and of a
// topic that its consumers have given up it is nothing.
func (g Group) Behind(topic string, partition int32, start, end int64) int64 {
	if g.Subscribed != nil && !g.Subscribed[topic] {
		return 0
	}
	next := max(g.Committed(topic, partition), start)
	return max(end-next, 0)
}
