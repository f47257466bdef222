package protocol

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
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
	// ErrTakingOver means that the lease of the previous leader may not have run out yet.
	ErrTakingOver = errors.New("the leadership is being taken over")
)

// lease is the evidence that the node's leaderships stand. Its lock may be taken under a replica's.
type lease struct {
	// read is when the latest linearizable read began whose outcome has been applied.
	read atomic.Pointer[time.Time]
	// wanted says that a handover waits for news of the quorum.
	wanted atomic.Bool

	// mu guards witnesses and prods.
	mu        sync.Mutex
	witnesses map[ids.Node]witness
	prods     map[ids.Node]prod
}

// Vouch says that a linearizable read began after a moment, and that its outcome has been applied. It takes no lock.
func (s *Set) Vouch(asked time.Time) { s.lease.read.Store(&asked) }

// Vouched reports whether the replicas have all the metadata that was committed a term before some moment. It takes no lock.
func (s *Set) Vouched(since time.Time, term time.Duration) bool {
	read := s.lease.read.Load()
	return read != nil && covers(*read, since, term)
}

// WantsQuorum reports whether a handover has waited for SetQuorum since the last call. It takes no lock.
func (s *Set) WantsQuorum() bool { return s.lease.wanted.Swap(false) }

// covers reports whether an answer that was asked for at one moment, and holds for a term, covers a request that came at
// another.
func covers(asked, since time.Time, term time.Duration) bool {
	if !asked.Before(since) {
		return true
	}
	// The monotonic clock stands still while a machine is suspended, and the wall clock does not.
	byWallClock := time.Duration(since.UnixNano() - asked.UnixNano())
	return since.Sub(asked) < term && byWallClock < term
}

// Confirm returns nil if the tenure may answer a request that came at a moment:
// no later leader had answered any by then. With ErrUnconfirmed it lists the
// witnesses whose word would do in place of the quorum's, unless one has spoken against it.
//
// The node is among its own witnesses. It should ask itself only when the quorum
// is late, since it takes the quorum to learn that a topic with one replica was deleted. It takes the lock.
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
		term = 0 // A successor that was proposed does not wait for the lease to run out.
	}
	if r.set.Vouched(since, term) {
		return nil, nil
	}
	return t.confirmByWitnesses(since, term)
}

// takingOver reports whether the previous leader may still be answering. It needs the lock.
func (t *Tenure) takingOver() bool {
	if !t.servesFrom.IsZero() && !t.r.set.cfg.Now().Before(t.servesFrom) {
		t.servesFrom = time.Time{} // Later requests then need not read the clock.
	}
	return !t.servesFrom.IsZero()
}

// unopposed reports whether no earlier leader can hold a lease, for a replica that has just become the leader. It needs the
// lock.
func (r *Replica) unopposed(old *metadata.Partition) bool {
	p := r.part
	first := p.Epoch == 0
	alone := !slices.ContainsFunc(r.set.State().Nodes, func(n *metadata.Node) bool { return n.ID != r.self() })
	// A leader that is fenced or damaged leaves the in-sync set, and one that restarts is marked.
	handedOver := p.Epoch == old.Epoch+1 && p.ISR.Has(old.Leader) && !p.Restarted.Has(old.Leader)
	return first || alone || handedOver
}
