package records_test

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/internal/record"
)

// admit stands in for a coordinator that does not answer so many more times.
func (h *handover) admit(ctx context.Context, _ txn.Admit) txn.Admission {
	if h.unanswered.Add(-1) >= 0 {
		<-ctx.Done()
		return txn.Admission{Result: txn.Result{Err: kerr.CoordinatorNotAvailable}}
	}
	return txn.Admission{Serial: record.Serial{Number: 1}}
}

func (h *handover) writeInTransaction(sequence int32) {
	batch := record.BuildInTransaction(record.Producer{ID: 7, Sequence: sequence}, []record.Record{{Timestamp: int64(sequence)}})
	topics := []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: freePartition, Records: batch}}}}
	req := &kmsg.ProduceRequest{Version: h.version, TransactionID: new("id"), Acks: -1, TimeoutMillis: 30_000, Topics: topics}
	h.Send(h.conn, kafkatest.FrameOf(req, 1))
}

// This is KAFKA-14920.
func TestNoBatchOvertakesOneThatWasNotAdmitted(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.unanswered.Store(2)
		for sequence := range int32(2) {
			h.writeInTransaction(sequence)
			h.expectCodes(transactions.AdmitWithin, kerr.NotEnoughReplicas.Code)
		}
		h.writeInTransaction(2)
		h.expectCodes(0, kerr.OutOfOrderSequenceNumber.Code)
		h.expectAppended()
		h.writeInTransaction(0)
		h.expectAppended(0)
	})
}
