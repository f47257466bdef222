// Package embedded reads and writes what classic consumers put into the opaque bytes of JoinGroup and SyncGroup.
//
// It is more lenient than kmsg, because clients are: kafka-go gives its subscription version 1, and leaves out what that adds.
package embedded

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// ProtocolType is that of the groups whose members use this layout.
const ProtocolType = "consumer"

// The versions that add a field to a subscription. An assignment is the same in all.
const (
	withOwned      = 1
	withGeneration = 2
	withRack       = 3
)

// Partitions has the sorted indexes of some partitions, by the name of their topic.
type Partitions map[string][]int32

// Subscription is a member's metadata.
type Subscription struct {
	Version int16
	Topics  []string
	// Owned is what a cooperative member goes on reading during the rebalance.
	Owned Partitions
	Rack  string
}

// ReadSubscription needs only the topics, with which every version begins.
func ReadSubscription(data []byte) (s Subscription, readable bool) {
	r := &kbin.Reader{Src: data}
	s.Version = r.Int16()
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		s.Topics = append(s.Topics, r.String())
	}
	readable = r.Ok()
	r.NullableBytes() // This is the assignor's own data.
	if s.Version >= withOwned {
		s.Owned = readPartitions(r)
	}
	if s.Version >= withGeneration {
		r.Int32()
	}
	if s.Version >= withRack {
		if rack := r.NullableString(); rack != nil {
			s.Rack = *rack
		}
	}
	return s, readable
}

// Assignment is what a member is to read.
type Assignment struct {
	Version    int16
	Partitions Partitions
	// UserData is the assignor's own, followed by whatever later versions add.
	UserData []byte
}

// ReadAssignment needs only the partitions.
func ReadAssignment(data []byte) (a Assignment, readable bool) {
	r := &kbin.Reader{Src: data}
	a.Version = r.Int16()
	a.Partitions = readPartitions(r)
	readable = r.Ok()
	r.Int32() // This is the length of the assignor's data.
	a.UserData = r.Src
	return a, readable
}

// Equal compares by meaning, because kafka-go writes the topics in a random order.
func (a Assignment) Equal(b Assignment) bool {
	return a.Version == b.Version && slices.Equal(a.UserData, b.UserData) && maps.EqualFunc(a.Partitions, b.Partitions, slices.Equal)
}

// Encode leaves out UserData, and gives no later version than it knows.
func (a Assignment) Encode() []byte {
	b := kbin.AppendInt16(nil, min(a.Version, withRack))
	b = kbin.AppendArrayLen(b, len(a.Partitions))
	for _, topic := range slices.Sorted(maps.Keys(a.Partitions)) {
		b = kbin.AppendString(b, topic)
		b = kbin.AppendArrayLen(b, len(a.Partitions[topic]))
		for _, index := range a.Partitions[topic] {
			b = kbin.AppendInt32(b, index)
		}
	}
	return kbin.AppendNullableBytes(b, nil)
}

func readPartitions(r *kbin.Reader) Partitions {
	partitions := Partitions{}
	for topics := r.ArrayLen(); topics > 0 && r.Ok(); topics-- {
		topic := r.String()
		for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
			partitions[topic] = append(partitions[topic], r.Int32())
		}
	}
	for _, indexes := range partitions {
		slices.Sort(indexes)
	}
	return partitions
}
