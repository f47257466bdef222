package transactions

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/record"
)

// AdmitWithin is how long a partition's leader tries to reach a coordinator. It outlasts a handover and most elections.
const AdmitWithin = 4 * time.Second

// admission is a txn.Admission between nodes.
type admission struct {
	Code    int16           `json:"code,omitempty"`
	Serial  record.Serial   `json:"serial"`
	Missing []ids.Partition `json:"missing,omitempty"`
}

const askAdmit peer.Method[txn.Admit, admission] = "admit-to-transaction"

func (c *Coordinator) serveAdmit(ctx context.Context, req txn.Admit) (admission, error) {
	a := c.AdmitHere(ctx, req)
	answer := admission{Serial: a.Serial, Missing: a.Missing}
	if a.Err != nil {
		answer.Code = a.Err.Code
	}
	return answer, nil
}

// Admit asks the coordinator, wherever that is, on behalf of partitions that this node leads. If it
// gets no verdict in time, the error is COORDINATOR_NOT_AVAILABLE. A fenced producer gets INVALID_PRODUCER_EPOCH.
func (c *Coordinator) Admit(ctx context.Context, req txn.Admit) txn.Admission {
	ctx, cancel := context.WithTimeout(ctx, AdmitWithin)
	defer cancel()
	for pause := newBackoff(c.cfg.Metadata); ctx.Err() == nil; pause.wait(ctx) {
		leader := c.leaderOf(c.PartitionOf(req.ID))
		if leader == ids.NoNode {
			continue
		}
		answer, err := callInTurn(ctx, &c.admitting, c.cfg.Transport, askAdmit, leader, req)
		refusal := kerr.TypedErrorForCode(answer.Code)
		switch {
		case err != nil, refusal == kerr.ConcurrentTransactions, refusal != nil && refusal.Retriable:
		case refusal == kerr.ProducerFenced:
			return txn.Admission{Result: txn.Result{Err: kerr.InvalidProducerEpoch}}
		default:
			return txn.Admission{Result: txn.Result{Err: refusal}, Serial: answer.Serial, Missing: answer.Missing}
		}
	}
	return txn.Admission{Result: txn.Result{Err: kerr.CoordinatorNotAvailable}}
}

// AdmitOffsets is Admit for the one partition of a TxnOffsetCommit.
func (c *Coordinator) AdmitOffsets(ctx context.Context, req txn.Admit) (record.Serial, *kerr.Error) {
	a := c.Admit(ctx, req)
	if len(a.Missing) > 0 {
		return record.Serial{}, kerr.TransactionAbortable
	}
	return a.Serial, a.Err
}

func (c *Coordinator) leaderOf(id ids.Partition) ids.Node { return c.cfg.Metadata.State().LeaderOf(id) }
