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
	// ownTopics and ownJobs hold those that are copies already. Once a topic is, so is the list of topics.
	ownTopics map[*Topic]bool
	ownJobs   map[*Job]bool
}

func (s *State) begin(index uint64) *tx {
	next := *s
	next.Index = index
	return &tx{State: &next, ownTopics: map[*Topic]bool{}, ownJobs: map[*Job]bool{}}
}

// editNode returns a copy of a node that takes its place, and may be written.
func (x *tx) editNode(id ids.Node) *Node {
	i, _ := x.nodeIndex(id)
	n := *x.Nodes[i]
	x.Nodes = slices.Clone(x.Nodes)
	x.Nodes[i] = &n
	return &n
}

// editTopic is editNode for a topic. Its partitions are still shared; change them with change.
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
	x.Topics[i] = &t
	x.ownTopics[&t] = true
	return &t
}

// editJob is editNode for a job. It returns nil if there is no such job.
func (x *tx) editJob(id JobID) *Job {
	old := x.Job(id)
	if old == nil || x.ownJobs[old] {
		return old
	}
	j := *old
	x.Jobs = slices.Clone(x.Jobs)
	x.Jobs[slices.Index(x.Jobs, old)] = &j
	x.ownJobs[&j] = true
	return &j
}

// appendLatest appends to a copy of a list, and drops the oldest items so that at most limit remain.
func appendLatest[T any](list []T, item T, limit int) []T {
	excess := max(len(list)+1-limit, 0)
	return append(slices.Clip(list[excess:]), item)
}
