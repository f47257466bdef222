package records

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/release"
)

// The versions of Produce that changed what it means for a transaction (KIP-890).
const (
	firstWithAbortable = 11
	firstToAdd         = 12
)

// checkTransactional holds a batch that is part of a transaction to the caller's rights.
func (p *production) checkTransactional(find *finder) error {
	if p.transactionalID == nil {
		return codes.Refuse(kerr.TransactionalIDAuthorizationFailed, "the batch is part of a transaction, and the request names none")
	}
	if !find.state.Level.Has(release.Transactions) {
		if err := p.api.codes.NeedTransactions(p.api.metadata.Fresh(p.bounded), find.caller.Host, find.caller.ClientID); err != nil {
			return err
		}
	}
	return find.caller.Need(access.Write, access.TransactionalID(*p.transactionalID))
}

// admitAll asks the coordinator, once for the request, about the batches that may begin a transaction in their
// partition. With add, it adds those partitions to the transaction. The connection's reader waits meanwhile,
// which keeps the batches in order, and holds up nobody else: a client that has a transactional id has one producer.
func (p *production) admitAll(add bool) {
	if p.transactionalID == nil {
		return
	}
	waiting := map[txn.Producer][]*producedBatch{}
	for i := range p.batches {
		if b := &p.batches[i]; b.err == nil && p.mayBegin(b) {
			batch := record.Batch(b.raw)
			producer := txn.Producer{ID: batch.ProducerID(), Epoch: batch.ProducerEpoch()}
			waiting[producer] = append(waiting[producer], b)
		}
	}
	ctx, cancel := context.WithTimeout(p.bounded, transactions.AdmitWithin)
	defer cancel()
	for producer, batches := range waiting {
		req := txn.Admit{ID: *p.transactionalID, Producer: producer, Add: add}
		for _, b := range batches {
			req.Partitions = append(req.Partitions, b.id)
		}
		takeAdmission(batches, p.api.admit(ctx, req))
	}
}

// mayBegin is false only for a batch that is known to need no admission.
func (p *production) mayBegin(b *producedBatch) bool {
	if !record.Batch(b.raw).Transactional() {
		return false
	}
	led, err := p.api.writer(p.api.expired, p.arrived, b.id)
	return err != nil || led.NeedsAdmission(b.raw)
}

func takeAdmission(batches []*producedBatch, a txn.Admission) {
	missing := map[ids.Partition]bool{}
	for _, id := range a.Missing {
		missing[id] = true
	}
	for _, b := range batches {
		switch {
		case a.Err == kerr.CoordinatorNotAvailable:
			// Every producer retries on this code, and none expects one about a coordinator here.
			b.err = codes.Refuse(kerr.NotEnoughReplicas, "the transaction's coordinator does not answer, or has yet to end the one before")
		case a.Err != nil:
			b.err = codes.Refuse(a.Err, "the transaction's coordinator refuses: %s", a.Err.Description)
		case missing[b.id]:
			b.err = codes.Refuse(kerr.TransactionAbortable, "the partition is not part of an ongoing transaction")
		default:
			b.admitted = a.Serial
		}
	}
}
