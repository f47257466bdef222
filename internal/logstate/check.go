package logstate

import (
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// These say why a producer's batch is refused.
var (
	ErrOutOfOrder    = errors.New("sequence number out of order")
	ErrStaleProducer = errors.New("producer epoch is stale")
	// ErrNotAdmitted means that the batch would begin a transaction here. Ask its coordinator, and try again with the serial.
	ErrNotAdmitted = errors.New("the transaction has not been admitted to this partition")
	// ErrTransactionState means that the batch belongs to a transaction that has ended, or stands outside one that is open.
	ErrTransactionState = errors.New("the batch does not fit its producer's transaction")
	ErrTooManyOpen      = fmt.Errorf("%d transactions are open in this partition, which is the limit", MaxOpen)
)

// MaxOpen bounds a partition's open transactions. Their producers are never forgotten, so it is well below MaxProducers.
const MaxOpen = 5000

// Duplicate says where the log already holds a batch that was sent again.
type Duplicate struct {
	Found      bool
	Base, Next ids.Offset
}

// Check says whether a leader may append b, or has already done so.
// The serial is that of the transaction to which the coordinator has admitted the batch, if it was asked.
func (ps *Producers) Check(b record.Batch, admitted record.Serial) (Duplicate, error) {
	id := b.ProducerID()
	if id < 0 {
		return Duplicate{}, nil
	}
	p := ps.lookup(id)
	if first := p.duplicateOf(b); first.Found {
		return first, nil
	}
	if p.known() && b.ProducerEpoch() < p.epoch {
		return Duplicate{}, fmt.Errorf("%w: producer %d is at epoch %d, not %d", ErrStaleProducer, id, p.epoch, b.ProducerEpoch())
	}
	if b.Control() {
		return Duplicate{}, nil
	}
	if err := ps.checkTransaction(p, b, admitted); err != nil {
		return Duplicate{}, err
	}
	if due, known := ps.due(p, b.ProducerEpoch()); known && b.BaseSequence() != due {
		return Duplicate{}, fmt.Errorf("%w: producer %d sent %d where %d is due", ErrOutOfOrder, id, b.BaseSequence(), due)
	}
	return Duplicate{}, nil
}

// duplicateOf finds a batch among the producer's recent ones. A marker is found in any that has its
// serial or a later one: were it written when it comes late, it would end the next transaction.
func (p producer) duplicateOf(b record.Batch) Duplicate {
	if b.Control() {
		serial := b.Marker().Serial
		byOperator := serial == record.Serial{}
		return Duplicate{Found: !byOperator && !serial.After(p.serial), Base: p.afterMarker - 1, Next: p.afterMarker}
	}
	for _, w := range p.recent[:p.n] {
		sameBatch := w.sequence == b.BaseSequence() && ids.Offset(w.count) == b.NextOffset()-b.BaseOffset()
		if sameBatch && b.ProducerEpoch() == p.epoch {
			return Duplicate{Found: true, Base: w.base, Next: w.next()}
		}
	}
	return Duplicate{}
}

// checkTransaction lets a transaction begin only if its coordinator will send a marker here, and has not done so yet.
func (ps *Producers) checkTransaction(p producer, b record.Batch, admitted record.Serial) error {
	id := b.ProducerID()
	switch {
	case !b.Transactional() && p.open:
		return fmt.Errorf("%w: producer %d has one open, and the batch is not part of it", ErrTransactionState, id)
	case !b.Transactional(), p.open && b.ProducerEpoch() == p.epoch:
		return nil
	case admitted == record.Serial{}:
		return ErrNotAdmitted
	case p.open:
		return fmt.Errorf("%w: producer %d has one open from epoch %d, which `ebb txn list` shows", ErrTransactionState, id, p.epoch)
	case !admitted.After(p.serial):
		return fmt.Errorf("%w: that of producer %d has ended", ErrTransactionState, id)
	case ps.hasMostOpen():
		return ErrTooManyOpen
	}
	return nil
}

func (ps *Producers) hasMostOpen() bool {
	if len(ps.committed)+len(ps.latest) < MaxOpen {
		return false
	}
	open := 0
	for id, p := range ps.committed {
		if _, changed := ps.latest[id]; p.open && !changed {
			open++
		}
	}
	for _, p := range ps.latest {
		if p.open {
			open++
		}
	}
	return open >= MaxOpen
}

// due returns the sequence that a producer must send next in an epoch, if the log can tell.
func (ps *Producers) due(p producer, epoch int16) (sequence int32, known bool) {
	switch {
	case p.known() && epoch > p.epoch, p.fresh:
		return 0, true
	case p.n > 0:
		return p.last().nextSequence(), true
	}
	// It may have been forgotten, and clients take a refusal for fatal. On
	// a log that was never written, its first batch must still be under way.
	return 0, ps.end == 0
}
