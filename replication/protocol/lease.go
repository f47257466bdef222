package protocol

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// A leader can be deposed without hearing of it, and would then answer from a
// log that has been overtaken. Two rules prevent that.
//
// A leader answers only within LeaseFor of a moment at which it was still the
// leader. It learns of such a moment by noting the time and then asking: the
// quorum, with a linearizable read, or else every replica that could be elected.
// One answer covers all partitions of the node.
//
// A leader that was elected without the consent of the one before answers only
// after takeoverWait, when that one's lease has run out. So it does not matter
// why or how soon a node is fenced. Clocks need not agree, only tick alike.
const (
	// LeaseFor is how long an answer holds, from the moment before it was asked for.
	LeaseFor = 250 * time.Millisecond
	// takeoverWait allows for clocks whose rates differ by a tenth.
	takeoverWait = LeaseFor + LeaseFor/10
)

var (
	// ErrUnconfirmed means that the node cannot tell whether it still leads.
	ErrUnconfirmed = fmt.Errorf("%w, for all that it can tell", ErrNotLeader)
	// ErrTakingOver means that the lease of the leader before may not have run out yet.
	ErrTakingOver = errors.New("the leadership is being taken over")
)

// lease is the evidence that the node's leaderships stand. Its lock is taken under a replica's.
type lease struct {
	// read is when the latest linearizable read began whose outcome has been applied.
	read atomic.Pointer[time.Time]
	// wanted says that a handover waits for news of the quorum.
	wanted atomic.Bool

	mu        sync.Mutex
	witnesses map[ids.Node]witness
	prods     map[ids.Node]prod
}

// witness is the latest Testimony of a node.
type witness struct {
	asked time.Time
	index uint64
	led   map[ids.Partition]ids.Epoch
}

// prod is a question to a follower that answers with a Follow.
type prod struct {
	asked     time.Time
	partition ids.Partition
	session   Session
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

// Vouch says that a linearizable read began after a moment, and that its outcome has been applied.
func (s *Set) Vouch(asked time.Time) { s.lease.read.Store(&asked) }

// WantsQuorum reports whether a handover has waited for SetQuorum since the last call.
func (s *Set) WantsQuorum() bool { return s.lease.wanted.Swap(false) }

// covers reports whether what was asked at one moment holds for a request that came at another.
func covers(asked, since time.Time, term time.Duration) bool {
	if !asked.Before(since) {
		return true
	}
	// The monotonic clock stands still while a machine is suspended, and the wall clock does not.
	byWallClock := time.Duration(since.UnixNano() - asked.UnixNano())
	return since.Sub(asked) < term && byWallClock < term
}

// Question returns what to ask a witness. Only one may be open with it at a time.
func (s *Set) Question(node ids.Node) Question {
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	return Question{Leader: s.cfg.Process.Node, Applied: s.Applied(), Known: s.lease.witnesses[node].index}
}

// Testify answers another node's Question.
func (s *Set) Testify(q Question) Testimony {
	state := s.State()
	answer := Testimony{Index: state.Index}
	if state.Index <= q.Applied || state.Index == q.Known {
		return answer
	}
	for _, p := range state.Partitions() {
		if p.Leader == q.Leader && p.Replicas.Has(s.cfg.Process.Node) {
			answer.Led = append(answer.Led, Leadership{Partition: p.ID, Epoch: p.Epoch})
		}
	}
	return answer
}

// Witnessed takes the answer to a Question that was put after a moment.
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

// Prod questions a follower of a release that has no Testify. Sent Data that
// does not fit its log, it subscribes again and so tells how far it has the metadata.
// The result is whether the follower has answered the prod before this one.
func (s *Set) Prod(node ids.Node) (answered bool) {
	s.lease.mu.Lock()
	_, open := s.lease.prods[node]
	s.lease.mu.Unlock()
	for _, r := range s.All() {
		if r.prod(node) {
			return !open
		}
	}
	return false
}

func (r *Replica) prod(node ids.Node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.tenure.follower(node)
	if f == nil || !f.streaming {
		return false
	}
	l := &r.set.lease
	l.mu.Lock()
	// An answer to an earlier prod of this session must not pass for an answer to this one.
	if open := l.prods[node]; open.session != f.session {
		l.prods[node] = prod{asked: r.set.cfg.Now(), partition: r.id, session: f.session}
	}
	l.mu.Unlock()
	f.answer = &Message{Kind: Data, Chunk: logstate.Chunk{From: ids.NoOffset, Next: ids.NoOffset}}
	r.tenure.queue(f)
	return true
}

// noteFollow takes a Follow for the answer to a prod, if it is one.
func (s *Set) noteFollow(from ids.Node, m Message) {
	s.lease.mu.Lock()
	open, prodded := s.lease.prods[from]
	answered := prodded && open.partition == m.Partition && m.after(open.session)
	if answered {
		delete(s.lease.prods, from)
	}
	s.lease.mu.Unlock()
	if answered {
		s.Witnessed(from, open.asked, Testimony{Index: m.Index})
	}
}

// Confirm returns nil if the tenure may answer a request that came at a moment:
// no later leader had answered any by then. With ErrUnconfirmed it lists the
// witnesses whose word would do in place of the quorum's, unless one has spoken against it.
//
// The node is among its own witnesses. It should ask itself only when the quorum
// is late, since it takes the quorum to learn that a topic with one replica was deleted.
func (t *Tenure) Confirm(since time.Time) (missing metadata.Nodes, err error) {
	r := t.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.final != nil {
		return nil, ErrNotLeader
	}
	if t.takingOver() {
		return nil, ErrTakingOver
	}
	term := LeaseFor
	if t.resigning() {
		term = 0 // a successor does not wait
	}
	if read := r.set.lease.read.Load(); read != nil && covers(*read, since, term) {
		return nil, nil
	}
	return t.confirmByWitnesses(since, term)
}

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
		switch {
		case ahead && (!listed || epoch != r.part.Epoch):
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

// takingOver reports whether the leader before may still be answering.
func (t *Tenure) takingOver() bool {
	if !t.servesFrom.IsZero() && !t.r.set.cfg.Now().Before(t.servesFrom) {
		t.servesFrom = time.Time{} // so that later requests need not read the clock
	}
	return !t.servesFrom.IsZero()
}

// unopposed reports whether no earlier leader can hold a lease, when a partition has changed so that this node leads it.
func (r *Replica) unopposed(old *metadata.Partition) bool {
	p := r.part
	first := p.Epoch == 0
	alone := !slices.ContainsFunc(r.set.State().Nodes, func(n *metadata.Node) bool { return n.ID != r.self() })
	// A leader that is fenced or damaged leaves the in-sync set, and one that restarts is marked.
	handedOver := p.Epoch == old.Epoch+1 && p.ISR.Has(old.Leader) && !p.Restarted.Has(old.Leader)
	return first || alone || handedOver
}
