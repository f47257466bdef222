// Package metadata is the metadata state machine: nodes, topics, assignments,
// in-sync sets, jobs, settings and users. Every node applies the same
// committed commands to it and so holds the same State.
//
// It has no clock, goroutine or I/O, and decides nothing that needs more than
// the state and the command. Whatever rests on heartbeats, sizes or time is
// the controller's to decide, and arrives here as a compare-and-set.
package metadata

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/ids"
)

// State is the metadata as of one log index. It and all that it points to are
// immutable, so a part that a command left alone is the same pointer afterwards.
type State struct {
	ID    string `json:"id"`
	Index uint64 `json:"index"`
	// Generation counts the times that the quorum was rebuilt from one survivor.
	Generation uint32  `json:"generation"`
	Nodes      []*Node `json:"nodes"` // by id; removed ones too, so that their ids stay taken
	// Voters and Learners mirror raft's configuration, in ascending order.
	Voters   []ids.Member `json:"voters"`
	Learners []ids.Member `json:"learners"`
	Topics   []*Topic     `json:"topics"` // by id
	// Deleted are the latest topics to be deleted. A node drops a log on this
	// evidence, and never just because it cannot find the topic.
	Deleted []ids.Topic `json:"deleted"`
	// Refused names the topics whose creation was refused and has not succeeded
	// since, oldest first. It is advisory: a snapshot of the first release lacks it.
	Refused []string `json:"refused,omitempty"`
	Jobs    []*Job   `json:"jobs"` // oldest first
	// Chosen holds only the settings that were set.
	Chosen         map[string]string `json:"settings"`
	NextProducerID int64             `json:"next_producer_id"`
	Users          []*User           `json:"users,omitempty"` // by name
	ACLs           []ACL             `json:"acls,omitempty"`  // in the order of ACL.compare
	// DecoyKey is the secret behind the salts that are shown for users who do
	// not exist. It is advisory: a snapshot of the first release lacks it.
	DecoyKey []byte `json:"decoy_key,omitempty"`
	// Former, oldest first, and Shifters are advisory. See recreate.go.
	Former   []Former `json:"former,omitempty"`
	Shifters Nodes    `json:"shifters,omitempty"`
	Marks    Marks    `json:"marks,omitempty"`

	// Settings is Chosen, parsed, with the defaults filled in.
	Settings Settings `json:"-"`
	names    []topicName
}

type topicName struct {
	name string
	id   ids.Topic
}

// Node returns the node with this id, or nil. It may be a removed one.
func (s *State) Node(id ids.Node) *Node {
	if i, ok := s.nodeIndex(id); ok {
		return s.Nodes[i]
	}
	return nil
}

func (s *State) nodeIndex(id ids.Node) (int, bool) {
	return slices.BinarySearchFunc(s.Nodes, id, func(n *Node, id ids.Node) int { return cmp.Compare(n.ID, id) })
}

// NodeOf returns the node that is this member of the quorum now, or nil.
func (s *State) NodeOf(member ids.Member) *Node {
	for _, n := range s.Nodes {
		if n.Member == member {
			return n
		}
	}
	return nil
}

// Members lists the nodes that have not been removed.
func (s *State) Members() []*Node { return s.nodesThat(func(n *Node) bool { return !n.Removed }) }

// Staying lists the nodes that are neither drained nor being drained, down ones included.
func (s *State) Staying() []*Node { return s.nodesThat((*Node).Staying) }

func (s *State) nodesThat(are func(*Node) bool) []*Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n *Node) bool { return !are(n) })
}

// Votes reports whether the node has a seat in the quorum.
func (s *State) Votes(n *Node) bool { return slices.Contains(s.Voters, n.Member) }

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

// TopicsByName yields the topics in the order of their names.
func (s *State) TopicsByName() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		for _, n := range s.names {
			if !yield(s.TopicByID(n.id)) {
				return
			}
		}
	}
}

// Partition returns a partition and its topic, or two nils.
func (s *State) Partition(id ids.Partition) (*Topic, *Partition) {
	t := s.TopicByID(id.Topic)
	if t == nil || id.Index < 0 || int(id.Index) >= len(t.Partitions) {
		return nil, nil
	}
	return t, t.Partitions[id.Index]
}

// Partitions yields every partition with its topic, in the order of their ids.
func (s *State) Partitions() iter.Seq2[*Topic, *Partition] {
	return func(yield func(*Topic, *Partition) bool) {
		for _, t := range s.Topics {
			for _, p := range t.Partitions {
				if !yield(t, p) {
					return
				}
			}
		}
	}
}

// Holds reports whether a node has a replica of any partition that is not lost.
func (s *State) Holds(n ids.Node) bool {
	for _, p := range s.Partitions() {
		if p.Replicas.Has(n) && !p.Lost() {
			return true
		}
	}
	return false
}

// Name writes a partition as users do: orders/3.
func (s *State) Name(id ids.Partition) string {
	if t := s.TopicByID(id.Topic); t != nil {
		return t.PartitionName(id.Index)
	}
	return id.String()
}

// Changes yields the partitions that were added, changed or deleted since an
// earlier state, and those whose topic has other settings now. A nil old
// yields all. The cost does not depend on the topics that were left alone.
func (s *State) Changes(old *State) iter.Seq[ids.Partition] {
	if old == nil {
		old = &State{}
	}
	return func(yield func(ids.Partition) bool) {
		before, after := old.Topics, s.Topics
		for len(before) > 0 || len(after) > 0 {
			was, is := &Topic{}, &Topic{}
			var order int
			switch {
			case len(before) == 0:
				order = 1
			case len(after) == 0:
				order = -1
			case before[0] != after[0]:
				order = bytes.Compare(before[0].ID[:], after[0].ID[:])
			default:
				before, after = before[1:], after[1:]
				continue
			}
			if order <= 0 {
				was, before = before[0], before[1:]
			}
			if order >= 0 {
				is, after = after[0], after[1:]
			}
			for i, p := range is.Partitions {
				same := i < len(was.Partitions) && was.Partitions[i] == p && was.Config == is.Config
				if !same && !yield(p.ID) {
					return
				}
			}
			for _, p := range was.Partitions[min(len(is.Partitions), len(was.Partitions)):] {
				if !yield(p.ID) {
					return
				}
			}
		}
	}
}
