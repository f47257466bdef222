package metadata

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// tx is the next state while a command builds it. It shares everything with
// the last one, and copies a part when it is first written.
type tx struct {
	*State
	result Result
	// ownTopics holds the topics that are copies already; when there is one, so is the list.
	ownTopics map[*Topic]bool
	ownJobs   map[*Job]bool
}

func (s *State) begin(index uint64) *tx {
	next := *s
	next.Index = index
	return &tx{State: &next, ownTopics: map[*Topic]bool{}, ownJobs: map[*Job]bool{}}
}

func (x *tx) editNode(id ids.Node) *Node {
	i, _ := x.nodeIndex(id)
	n := *x.Nodes[i]
	x.Nodes = slices.Clone(x.Nodes)
	x.Nodes[i] = &n
	return &n
}

func (x *tx) editTopic(id ids.Topic) *Topic {
	i, _ := x.topicIndex(id)
	if x.ownTopics[x.Topics[i]] {
		return x.Topics[i]
	}
	if len(x.ownTopics) == 0 {
		x.Topics = slices.Clone(x.Topics)
	}
	t := *x.Topics[i]
	t.Partitions = slices.Clone(t.Partitions)
	x.Topics[i], x.ownTopics[&t] = &t, true
	return &t
}

// editJob returns nil if there is no such job.
func (x *tx) editJob(id JobID) *Job {
	old := x.Job(id)
	if old == nil || x.ownJobs[old] {
		return old
	}
	j := *old
	x.Jobs = slices.Clone(x.Jobs)
	x.Jobs[slices.Index(x.Jobs, old)], x.ownJobs[&j] = &j, true
	return &j
}
