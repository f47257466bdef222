package protocol

import (
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// Span is the offsets of a written batch.
type Span struct{ Base, Next ids.Offset }

// Produced is a validated batch, and how it is to be written.
type Produced struct {
	Batch record.Batch
	// Memory, if it is set, is the buffer in which the batch lies. The log may hold it, so the batch must not change afterwards.
	Memory  *buffer.Shared
	AcksAll bool
	// Admitted is the serial of the transaction to which a coordinator has admitted the batch, if it was asked.
	Admitted record.Serial
}

// Append stamps a batch with its offset and epoch, and adds it to the log. A batch that an idempotent producer sent before
// gets the offsets that it had. It takes the lock.
func (t *Tenure) Append(p Produced) (Span, error) {
	b := p.Batch
	r := t.r
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case t.final != nil:
		return Span{}, ErrNotLeader
	case t.holding || t.behindStore():
		return Span{}, ErrHeld
	case r.restoring:
		return Span{}, ErrRestoring
	case r.internal && b.Transactional():
		// A node whose metadata lagged may have taken this for an ordinary partition. No coordinator could load the batch.
		return Span{}, fmt.Errorf("%w: a coordinator's partition holds none", logstate.ErrTransactionState)
	case p.AcksAll && r.belowMinISR():
		return Span{}, r.tooFewReplicas()
	}
	first, err := r.checkProducer(b, p.Admitted)
	if err != nil || first.Found {
		return Span{first.Base, first.Next}, err
	}
	// Without its marker a transaction would stop readers too.
	if full := t.fullNode(); full != ids.NoNode && !b.Control() {
		return Span{}, fullDisk(full)
	}
	base := r.log.Bounds().End
	b.Stamp(base, r.part.Epoch)
	return t.write(logstate.Chunk{From: base, Next: b.NextOffset(), Batches: record.Batches(b), Memory: p.Memory})
}

// tooFewReplicas needs the lock.
func (r *Replica) tooFewReplicas() error {
	return fmt.Errorf("%w: %d, and min.insync.replicas is %d", ErrNotEnoughReplicas, len(r.part.ISR), r.minISR)
}

func fullDisk(node ids.Node) error {
	return fmt.Errorf("%w on node %d; free some space or drain it", ErrFull, node)
}

// write adds stamped batches to the end of the log, and has them sent to the followers. It needs the lock.
func (t *Tenure) write(chunk logstate.Chunk) (Span, error) {
	r, base := t.r, chunk.From
	chunk.Epochs = t.epochsFrom(base)
	if err := r.log.Append(chunk); err != nil {
		return Span{}, err
	}
	r.written += int64(len(chunk.Batches))
	now := r.set.now()
	for _, f := range t.followers {
		if f.durable == base {
			// It had everything until this moment, however long ago it last spoke.
			f.caughtUp = now
			f.setMark(chunk.Next, now)
		}
		t.queue(f)
	}
	r.wantTick()
	return Span{base, chunk.Next}, nil
}

// epochsFrom returns the epochs of a chunk that is written at the end of the log. It needs the lock.
func (t *Tenure) epochsFrom(end ids.Offset) logstate.Epochs {
	last := t.r.log.Epochs().Covering(end-1, end)
	if last.Last() == t.r.part.Epoch {
		return last
	}
	return logstate.Epochs{{Epoch: t.r.part.Epoch, Start: end}}
}

// checkProducer is the log's check, except that on a recreated topic a producer
// may carry on the sequence that it had on the deleted one. It needs the lock.
func (r *Replica) checkProducer(b record.Batch, admitted record.Serial) (logstate.Duplicate, error) {
	first, err := r.log.CheckProducer(b, admitted)
	if !errors.Is(err, logstate.ErrOutOfOrder) || r.log.Bounds().End > 0 {
		return first, err
	}
	if t := r.set.State().TopicByID(r.part.ID.Topic); t != nil && t.Heritage.Recreated {
		return first, nil
	}
	return first, err
}

// fullNode returns a current replica that has no room, or NoNode. The partitions of coordinators never name one, so that consumers
// can go on, and transactions can end. It needs the lock.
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
// over at any moment, so then nothing less than a commit will do. It takes the lock.
func (t *Tenure) Outcome(w Span, acksAll bool) (done bool, err error) {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	b := t.final
	if b == nil {
		b = new(t.r.log.Bounds())
	}
	committed := b.Committed >= w.Next
	syncWillDo := !acksAll && w.Next <= t.safeEnd()
	synced := b.Durable >= w.Next
	switch {
	case committed, syncWillDo && synced:
		return true, nil
	case t.final != nil:
		return true, ErrUnknownOutcome
	}
	return false, nil
}
