package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// Tenure is one unbroken stretch of leadership. It outlasts a rise of the epoch
// under the same leader. The log is never truncated during one, which is why a
// write can be tied to it. Its replica's lock guards it.
type Tenure struct {
	r          *Replica
	firstEpoch ids.Epoch
	// start is where the log ended at the election. An earlier leader may have
	// committed anything below it.
	start ids.Offset
	// servesFrom is when the lease of the previous leader has surely run out. It is zero once that time has come.
	servesFrom time.Time
	followers  []*tracked
	// unchecked is true while the log has yet to be held against the shared store. The tenure commits nothing until then.
	unchecked bool
	// pending is the one change in flight. It is over when the partition's version changes.
	pending *metadata.Alter
	handover
	standstill standstill

	ended chan struct{}
	// final is where the log stood when the tenure ended. It is nil until then.
	final *logstate.Bounds
}

// newTenure needs the replica's lock.
func newTenure(r *Replica, old *metadata.Partition) *Tenure {
	r.disown()
	r.set.handed.remove(r.id)
	t := &Tenure{
		r:          r,
		firstEpoch: r.part.Epoch,
		start:      r.log.Bounds().End,
		unchecked:  r.mayDifferFromStore(),
		handover:   handover{successor: ids.NoNode},
		ended:      make(chan struct{}),
	}
	if !r.unopposed(old) {
		t.servesFrom = r.set.cfg.Now().Add(takeoverWait)
	}
	return t
}

// Lead returns the tenure, for a request that names an epoch or NoEpoch. The
// request is served only once Confirm agrees. It takes the lock.
func (r *Replica) Lead(epoch ids.Epoch) (*Tenure, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenure
	aboutToLead := t == nil && !r.closed && r.set.now() < r.expectedUntil
	switch {
	case aboutToLead:
		return nil, ErrHeld
	case epoch > r.part.Epoch:
		return nil, ErrUnknownEpoch
	case t == nil:
		return nil, ErrNotLeader
	case epoch != ids.NoEpoch && epoch < t.firstEpoch:
		return nil, ErrFencedEpoch
	default:
		return t, nil
	}
}

// end closes the tenure, and wakes all who wait on it. last is the partition as the tenure knew it. It needs the lock.
func (t *Tenure) end(last *metadata.Partition) {
	if t.resigning() {
		t.r.set.handed.add(t.r.id, t.r.set.cfg.Now())
	}
	t.release(last)
	t.final = new(t.r.log.Bounds())
	t.r.tenure = nil
	close(t.ended)
	t.r.notify(Committed | Durable | Released | Trimmed)
}

// Ended is closed when the tenure is over. It needs no lock.
func (t *Tenure) Ended() <-chan struct{} { return t.ended }

// FirstEpoch is the epoch in which the tenure began. A later tenure has a higher one. It needs no lock.
func (t *Tenure) FirstEpoch() ids.Epoch { return t.firstEpoch }

// Log is the partition's records. What was read from it counts only if the
// tenure had not ended afterwards. It needs no lock.
func (t *Tenure) Log() Log { return t.r.log }

// Offsets is where a log stands for clients.
type Offsets struct {
	// Stable is the last stable offset: every transaction that begins below it is decided.
	Start, Stable, Committed, End ids.Offset
	Epoch                         ids.Epoch
}

// Offsets returns where the log stands. It does so even with ErrOffsetNotAvailable, which says that Committed may be below
// what an earlier leader has shown. It takes the lock.
func (t *Tenure) Offsets() (Offsets, error) {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	if t.final != nil {
		return Offsets{}, ErrNotLeader
	}
	b := t.r.log.Bounds()
	o := t.r.offsets(b)
	if b.Committed < t.start || t.behindStore() {
		return o, ErrOffsetNotAvailable
	}
	return o, nil
}

// Trim raises the log start, at most to the high watermark, and reports how
// far it is stored on every current replica. It takes the lock.
func (t *Tenure) Trim(start ids.Offset) (ids.Offset, error) {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	if t.final != nil {
		return 0, ErrNotLeader
	}
	b := t.r.log.Bounds()
	if start > b.Start {
		t.r.log.SetStart(start)
		t.r.notify(Trimmed)
		t.queueAll()
	}
	stored := b.StoredStart
	for _, f := range t.followers {
		if t.r.part.ISR.Has(f.node) {
			stored = min(stored, f.start)
		}
	}
	return stored, nil
}

// step draws the consequences of any event: it moves the high watermark, admits followers and goes on with a handover. It
// needs the lock.
func (t *Tenure) step() {
	b := t.advance()
	if t.pending == nil {
		t.admit(b)
	}
	if t.r.internal {
		t.chooseSuccessor(t.r.set.now()) // Disks fill and empty with no change to the metadata.
	}
	if t.successor != ids.NoNode {
		t.stepHandover(b)
	}
}
