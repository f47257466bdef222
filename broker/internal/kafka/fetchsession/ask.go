// Package fetchsession keeps what a Fetch request need not repeat (KIP-227): the partitions that a consumer reads, where it
// stands in each, and what it was last told of them. It reads no log, and has no clock or goroutine.
//
// A request in a session looks only at the partitions that are due. So its cost does not depend on those that are idle.
// A session keeps no reader and no verdict on rights. Each partition that is due is found and checked as in any other request.
package fetchsession

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/ids"
)

// Key is a partition as a client names it. It need not exist.
type Key struct {
	Topic lookup.Topic
	Index int32
}

// Ask is what a client wants of one partition.
type Ask struct {
	Key
	Offset ids.Offset
	// Epoch is the leader epoch that the client knows.
	Epoch    int32
	MaxBytes int32
}

func usesTopicIDs(req *kmsg.FetchRequest) bool { return req.Version >= lookup.FirstWithTopicIDs }

// Count returns how many partitions a request asks for.
func Count(req *kmsg.FetchRequest) int {
	count := 0
	for _, t := range req.Topics {
		count += len(t.Partitions)
	}
	return count
}

// Asks yields them in order.
func Asks(req *kmsg.FetchRequest) iter.Seq[Ask] {
	return func(yield func(Ask) bool) {
		for _, t := range req.Topics {
			topic := lookup.Topic{Name: t.Topic, ID: t.TopicID, ByID: usesTopicIDs(req)}
			for _, p := range t.Partitions {
				key := Key{Topic: topic, Index: p.Partition}
				if !yield(Ask{Key: key, Offset: ids.Offset(p.FetchOffset), Epoch: p.CurrentLeaderEpoch, MaxBytes: p.PartitionMaxBytes}) {
					return
				}
			}
		}
	}
}
