package protocol

import (
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

// Why a client's request is not served. Nothing was written, except with ErrUnknownOutcome.
var (
	ErrNotLeader          = errors.New("this node does not lead the partition")
	ErrFencedEpoch        = errors.New("the request names an old leader epoch")
	ErrUnknownEpoch       = errors.New("the request names a leader epoch that this node has not seen")
	ErrNotEnoughReplicas  = errors.New("too few replicas are in sync")
	ErrFull               = errors.New("a disk is full")
	ErrOffsetNotAvailable = errors.New("the new leader does not know the high watermark yet")
	ErrUnknownOutcome     = errors.New("the write was not confirmed, but may have happened")
	// ErrHeld means that a handover is under way. Ask again when it is over.
	ErrHeld = errors.New("the leadership is being handed over")
)

// Tenure is one unbroken run of leadership. It outlasts a rise of the epoch
// under the same leader. The log is never truncated during one, which is why a
// write can be tied to it.
type Tenure struct {
	r          *Replica
	firstEpoch ids.Epoch
	// start is where the log ended at the election. An earlier leader may have
	// committed anything below it.
	start ids.Offset
	// servesFrom is when the lease of the leader before has surely run out, or zero once it has.
	servesFrom time.Time
	followers  []*tracked
	// unchecked is true while the log has yet to be held against the shared store. It commits nothing till then.
	unchecked bool
	// pending is the one change in flight. It is over when the version changes.
	pending *metadata.Alter
	handover
	standstill standstill

	ended chan struct{}
	final *logstate.Bounds // set at the end
}

func newTenure(r *Replica, old *metadata.Partition) *Tenure {
	r.disown()
	t := &Tenure{
		r: r, firstEpoch: r.part.Epoch, start: r.log.Bounds().End, unchecked: r.mayDifferFromStore(),
		handover: handover{successor: ids.NoNode}, ended: make(chan struct{}),
	}
	if !r.unopposed(old) {
		t.servesFrom = r.set.cfg.Now().Add(takeoverWait)
	}
	return t
}

// Lead returns the tenure, for a request that names an epoch or NoEpoch. The request is served only once Confirm agrees.
func (r *Replica) Lead(epoch ids.Epoch) (*Tenure, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch t := r.tenure; {
	case t == nil && !r.closed && r.set.now() < r.expectedUntil:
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

func (t *Tenure) end(last *metadata.Partition) {
	t.release(last)
	t.final, t.r.tenure = new(t.r.log.Bounds()), nil
	close(t.ended)
	t.r.notify(Committed | Durable | Released)
}

// Ended is closed when the tenure is over.
func (t *Tenure) Ended() <-chan struct{} { return t.ended }

// Log is the partition's records. What was read from it counts only if the
// tenure had not ended afterwards.
func (t *Tenure) Log() Log { return t.r.log }

// Span is the offsets of a written batch.
type Span struct{ Base, Next ids.Offset }

// Append stamps a batch with its offset and epoch, and adds it to the log. A
// batch that an idempotent producer sent before gets the offsets that it had.
func (t *Tenure) Append(b record.Batch, acksAll bool) (Span, error) {
	r := t.r
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case t.final != nil:
		return Span{}, ErrNotLeader
	case t.holding || t.behindStore():
		return Span{}, ErrHeld
	case acksAll && len(r.part.ISR) < r.minISR:
		return Span{}, fmt.Errorf("%w: %d, and min.insync.replicas is %d", ErrNotEnoughReplicas, len(r.part.ISR), r.minISR)
	}
	if first, err := r.checkProducer(b); err != nil || first.Found {
		return Span{first.Base, first.Next}, err
	}
	if full := t.fullNode(); full != ids.NoNode {
		return Span{}, fmt.Errorf("%w on node %d; free some space or drain it", ErrFull, full)
	}
	base := r.log.Bounds().End
	b.Stamp(base, r.part.Epoch)
	chunk := logstate.Chunk{From: base, Next: b.NextOffset(), Batches: record.Batches(b)}
	if chunk.Epochs = r.log.Epochs().Covering(base-1, base); chunk.Epochs.Last() != r.part.Epoch {
		chunk.Epochs = logstate.Epochs{{Epoch: r.part.Epoch, Start: base}}
	}
	if err := r.log.Append(chunk); err != nil {
		return Span{}, err
	}
	r.written += int64(len(b))
	now := r.set.now()
	for _, f := range t.followers {
		if f.durable == base {
			f.caughtUp, f.mark, f.markedAt = now, chunk.Next, now
		}
		t.queue(f)
	}
	r.wantTick()
	return Span{base, chunk.Next}, nil
}

// fullNode returns a current replica that has no room. Groups may still commit
// then, so that consumers can go on.
func (t *Tenure) fullNode() ids.Node {
	if t.r.internal {
		return ids.NoNode
	}
	if t.r.set.full.Load() {
		return t.r.self()
	}
	for _, f := range t.followers {
		if f.full && t.r.part.ISR.Has(f.node) {
			return f.node
		}
	}
	return ids.NoNode
}

// Outcome reports whether a write is settled. It succeeded if it is committed,
// or without acksAll, synced here. A successor that has been proposed may take
// over at any moment, so then nothing less than a commit will do.
func (t *Tenure) Outcome(w Span, acksAll bool) (done bool, err error) {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	b := t.final
	if b == nil {
		b = new(t.r.log.Bounds())
	}
	switch {
	case b.Committed >= w.Next, !acksAll && b.Durable >= w.Next && w.Next <= t.safeEnd():
		return true, nil
	case t.final != nil:
		return true, ErrUnknownOutcome
	}
	return false, nil
}

// Offsets is where a leader's log stands.
type Offsets struct {
	Start, Committed, End ids.Offset
	Epoch                 ids.Epoch
}

// Offsets returns them also with ErrOffsetNotAvailable, which says that
// Committed may be below what an earlier leader has shown.
func (t *Tenure) Offsets() (Offsets, error) {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	if t.final != nil {
		return Offsets{}, ErrNotLeader
	}
	b := t.r.log.Bounds()
	o := Offsets{Start: t.r.logStart(b), Committed: b.Committed, End: b.End, Epoch: t.r.part.Epoch}
	if b.Committed < t.start || t.behindStore() {
		return o, ErrOffsetNotAvailable
	}
	return o, nil
}

// Trim raises the log start, at most to the high watermark, and reports how
// far it is stored on every current replica.
func (t *Tenure) Trim(start ids.Offset) (ids.Offset, error) {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	if t.final != nil {
		return 0, ErrNotLeader
	}
	b := t.r.log.Bounds()
	if start > b.Start {
		t.r.log.SetStart(start)
	}
	stored := b.StoredStart
	for _, f := range t.followers {
		if start > b.Start {
			t.queue(f)
		}
		if t.r.part.ISR.Has(f.node) {
			stored = min(stored, f.start)
		}
	}
	return stored, nil
}

func (t *Tenure) tick(now time.Duration) {
	t.dropLaggards(now)
	t.step()
	b := t.r.log.Bounds()
	for _, f := range t.followers {
		// The high watermark rides on the next records if there are any, so it is sent alone only now.
		if f.sent != t.news(b) {
			t.queue(f)
		}
	}
}
