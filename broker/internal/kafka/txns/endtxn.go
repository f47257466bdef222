package txns

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// firstToRaise is the version of EndTxn whose answer has the producer's next epoch (KIP-890).
const firstToRaise = 5

// EndTxn commits or aborts a transaction.
type EndTxn struct{ Router *Router }

func (EndTxn) Shape() shape.Shape { return nil }

func (h EndTxn) Start(ctx context.Context, caller access.Caller, req *kmsg.EndTxnRequest) conn.Wait {
	return h.Router.ask(ctx, caller, endRequest{req})
}

func (EndTxn) EncodedSize(*kmsg.EndTxnResponse) int { return 0 }

func (EndTxn) FirstCode(resp *kmsg.EndTxnResponse) int16 { return resp.ErrorCode }

type endRequest struct{ *kmsg.EndTxnRequest }

func (req endRequest) transactionalID() string { return req.TransactionalID }

func (req endRequest) serve(ctx context.Context, r *Router) (kmsg.Response, *kerr.Error) {
	end := txn.End{
		ID:       req.TransactionalID,
		Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Commit:   req.Commit,
		Raises:   req.Version >= firstToRaise,
	}
	if end.Raises && req.ProducerEpoch == txn.LastEpoch {
		var refusal *kerr.Error
		end.Spare, refusal = r.spare(ctx)
		if refusal != nil {
			return req.refuse(refusal), refusal
		}
	}
	result := r.Local.End(ctx, end)
	if result.Err != nil {
		return req.refuse(result.Err), result.Err
	}
	return &kmsg.EndTxnResponse{ProducerID: result.Producer.ID, ProducerEpoch: result.Producer.Epoch}, nil
}

func (req endRequest) refuse(err *kerr.Error) kmsg.Response {
	return &kmsg.EndTxnResponse{ErrorCode: code(err, req.Version >= firstWithFenced), ProducerID: -1, ProducerEpoch: -1}
}
