// Package lookup translates between the metadata and what Kafka's clients see
// of it: topics by name or id, nodes as brokers, and leader epochs. It checks no ACL.
package lookup

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// FirstWithTopicIDs is the version from which Produce and Fetch give a topic's id in place of its name.
const FirstWithTopicIDs = 13

// Topic is how a request names a topic: newer versions give only the id.
type Topic struct {
	Name string
	ID   ids.Topic
	ByID bool
}

// Named returns a topic that a request gives by name.
func Named(name string) Topic { return Topic{Name: name} }

// PartitionName is a partition as most requests name it.
type PartitionName struct {
	Topic string
	Index int32
}

// In finds the topic, or returns Kafka's error for one that does not exist.
func (r Topic) In(state *metadata.State) (*metadata.Topic, error) {
	if r.ByID {
		if t := state.TopicByID(r.ID); t != nil {
			return t, nil
		}
		return nil, codes.Refuse(kerr.UnknownTopicID, "there is no topic with id %s", r.ID)
	}
	if t := state.Topic(r.Name); t != nil {
		return t, nil
	}
	return nil, codes.Refuse(kerr.UnknownTopicOrPartition, "there is no topic %.300q", r.Name)
}

// PartitionIn is In for one of the topic's partitions.
func (r Topic) PartitionIn(state *metadata.State, index int32) (*metadata.Topic, *metadata.Partition, error) {
	t, err := r.In(state)
	if err != nil {
		return nil, nil, err
	}
	if index < 0 || int(index) >= len(t.Partitions) {
		return nil, nil, codes.Refuse(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", t.Name, index)
	}
	return t, t.Partitions[index], nil
}
