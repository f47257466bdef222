package metadata

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

const (
	// OffsetsTopic holds consumer groups' offsets and members.
	OffsetsTopic = "__consumer_offsets"
	// TransactionsTopic holds the state of each transactional id.
	TransactionsTopic = "__transaction_state"
	// InternalPartitions is how many each of the two has. It is fixed, since a key's partition follows from it.
	InternalPartitions = 8
	// MaxPartitions bounds a cluster: every node holds the whole state, and the
	// controller walks it several times a second while a job runs.
	MaxPartitions = 200_000

	maxNameLength = 249 // Kafka's
	// maxDeleted bounds State.Deleted. A node that misses more deletions than
	// this keeps the older logs, and says so.
	maxDeleted = 10_000
)

// Topic is a named set of partitions.
type Topic struct {
	ID   ids.Topic `json:"id"`
	Name string    `json:"name"`
	// Chosen holds only the settings that were set.
	Chosen map[string]string `json:"settings,omitempty"`
	// Hints holds the CompressionHints that were set.
	Hints      map[string]string `json:"hints,omitempty"`
	Partitions []*Partition      `json:"partitions"`
	Heritage   Heritage          `json:"heritage,omitzero"`
	// Transactions marks ebb's own TransactionsTopic. At level 1 a user could give a topic that name.
	Transactions bool `json:"transactions,omitempty"`
	// Restoring names the backup that is filling the topic. Clients neither read nor write it meanwhile.
	Restoring string `json:"restoring,omitempty"`
	// Config is Chosen, parsed, with the cluster's defaults and the built-in ones filled in.
	Config *TopicConfig `json:"-"`
}

// Internal reports whether the topic is ebb's own.
func (t *Topic) Internal() bool { return t.Name == OffsetsTopic || t.Transactions }

// InTheWay reports whether the topic is a user's, and has a name that ebb has reserved since.
func (t *Topic) InTheWay() bool { return t.Name == TransactionsTopic && !t.Transactions }

// Reserved reports whether a new topic of this name would be ebb's own.
func (s *State) Reserved(name string) bool {
	return name == OffsetsTopic || name == TransactionsTopic && s.Level.Has(release.Transactions)
}

// InternalTopics returns those of ebb's own topics that exist.
func (s *State) InternalTopics() []*Topic {
	topics := []*Topic{s.Topic(OffsetsTopic), s.Topic(TransactionsTopic)}
	return slices.DeleteFunc(topics, func(t *Topic) bool { return t == nil || !t.Internal() })
}

// PartitionName writes a partition as users do: orders/3.
func (t *Topic) PartitionName(index int32) string { return t.Name + "/" + strconv.Itoa(int(index)) }

// MinISR is how many current copies a commit needs. It follows the settled
// replicas, so that starting a move never blocks writes.
func (t *Topic) MinISR(p *Partition) int {
	return min(cmp.Or(t.Config.MinISR, defaultMinISR(p.Factor())), p.Factor())
}

func defaultMinISR(factor int) int {
	if factor >= 3 {
		return 2
	}
	return 1
}

type topicName struct {
	name string
	id   ids.Topic
}

// Topic returns the topic with this name, or nil.
func (s *State) Topic(name string) *Topic {
	if i, ok := s.nameIndex(name); ok {
		return s.TopicByID(s.names[i].id)
	}
	return nil
}

func (s *State) nameIndex(name string) (int, bool) {
	return slices.BinarySearchFunc(s.names, name, func(n topicName, name string) int { return strings.Compare(n.name, name) })
}

// TopicByID returns the topic with this id, or nil.
func (s *State) TopicByID(id ids.Topic) *Topic {
	if i, ok := s.topicIndex(id); ok {
		return s.Topics[i]
	}
	return nil
}

func (s *State) topicIndex(id ids.Topic) (int, bool) {
	return slices.BinarySearchFunc(s.Topics, id, func(t *Topic, id ids.Topic) int { return bytes.Compare(t.ID[:], id[:]) })
}

// TopicsByName yields the topics, sorted by name.
func (s *State) TopicsByName() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		for _, n := range s.names {
			if !yield(s.TopicByID(n.id)) {
				return
			}
		}
	}
}
