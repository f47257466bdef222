package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// witness is the latest Testimony of a node.
type witness struct {
	// asked is a moment before the question was put.
	asked time.Time
	index uint64
	// led is what this node leads, as far as the witness knows. It is empty unless the witness was ahead.
	led map[ids.Partition]ids.Epoch
}

// Question asks another node whether it knows of a leadership that the asker has lost.
type Question struct {
	Leader ids.Node `json:"leader"`
	// Applied is how far the asker has the metadata, and Known is the Index of the last answer.
	Applied uint64 `json:"applied"`
	Known   uint64 `json:"known"`
}

// Testimony answers a Question.
type Testimony struct {
	// Index is how far the witness has the metadata. Unless it is ahead, it knows nothing that the asker does not.
	Index uint64 `json:"index"`
	// Led is what the asker leads at that index. It is given once, by a witness that is ahead.
	Led []Leadership `json:"led,omitempty"`
}

// Leadership is a partition in one epoch.
type Leadership struct {
	Partition ids.Partition `json:"partition"`
	Epoch     ids.Epoch     `json:"epoch"`
}

// Question returns what to ask a witness. Only one may be open with it at a time. It takes the lease's lock.
func (s *Set) Question(node ids.Node) Question {
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	return Question{Leader: s.cfg.Process.Node, Applied: s.Applied(), Known: s.lease.witnesses[node].index}
}

// Testify answers another node's Question. It takes no lock.
func (s *Set) Testify(q Question) Testimony {
	state := s.State()
	answer := Testimony{Index: state.Index}
	ahead := state.Index > q.Applied
	listedAlready := state.Index == q.Known
	if !ahead || listedAlready {
		return answer
	}
	for _, p := range state.Partitions() {
		if p.Leader == q.Leader && p.Replicas.Has(s.cfg.Process.Node) {
			answer.Led = append(answer.Led, Leadership{Partition: p.ID, Epoch: p.Epoch})
		}
	}
	return answer
}

// Witnessed takes the answer to a Question that was put after a moment. It takes the lease's lock.
func (s *Set) Witnessed(node ids.Node, asked time.Time, answer Testimony) {
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	w := s.lease.witnesses[node]
	if w.index != answer.Index {
		w = witness{index: answer.Index, led: map[ids.Partition]ids.Epoch{}}
		for _, l := range answer.Led {
			w.led[l.Partition] = l.Epoch
		}
	}
	w.asked = asked
	s.lease.witnesses[node] = w
}

// confirmByWitnesses is Confirm on the word of every replica that could be elected. It needs the lock, and takes the
// lease's.
func (t *Tenure) confirmByWitnesses(since time.Time, term time.Duration) (missing metadata.Nodes, err error) {
	r, l := t.r, &t.r.set.lease
	electable := r.part.Complete()
	for _, f := range t.followers {
		if t.waitsFor(f) {
			electable = electable.With(f.node)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range electable {
		w, heard := l.witnesses[n]
		epoch, listed := w.led[r.id]
		ahead := n != r.self() && w.index > r.set.Applied()
		seesThisEpoch := listed && epoch == r.part.Epoch
		switch {
		case ahead && !seesThisEpoch:
			return nil, ErrUnconfirmed
		case !heard || !covers(w.asked, since, term):
			missing = append(missing, n)
		}
	}
	if len(missing) > 0 {
		return missing, ErrUnconfirmed
	}
	return nil, nil
}
