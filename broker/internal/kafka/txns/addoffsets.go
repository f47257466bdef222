package txns

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
)

// AddOffsetsToTxn adds a group's partition of the offsets topic to a transaction.
type AddOffsetsToTxn struct{ Router *Router }

func (AddOffsetsToTxn) Shape() shape.Shape { return nil }

func (h AddOffsetsToTxn) Start(ctx context.Context, caller access.Caller, asked *kmsg.AddOffsetsToTxnRequest) conn.Wait {
	req := addOffsetsRequest{asked}
	hasTheID := caller.May(access.Write, access.TransactionalID(req.TransactionalID))
	if hasTheID && !caller.Passes(access.Read, access.Group(req.Group)) {
		return conn.AtOnce(req.refuse(kerr.GroupAuthorizationFailed))
	}
	return h.Router.ask(ctx, caller, req)
}

func (AddOffsetsToTxn) EncodedSize(*kmsg.AddOffsetsToTxnResponse) int { return 0 }

func (AddOffsetsToTxn) FirstCode(resp *kmsg.AddOffsetsToTxnResponse) int16 { return resp.ErrorCode }

type addOffsetsRequest struct{ *kmsg.AddOffsetsToTxnRequest }

func (req addOffsetsRequest) transactionalID() string { return req.TransactionalID }

func (req addOffsetsRequest) serve(ctx context.Context, r *Router) (kmsg.Response, *kerr.Error) {
	_, _ = r.Groups.Find(ctx, req.Group) // This creates the offsets topic. That its partition has no leader does not matter yet.
	partition := r.Groups.PartitionOf(req.Group)
	if partition == (ids.Partition{}) {
		return req.refuse(kerr.CoordinatorNotAvailable), kerr.CoordinatorNotAvailable
	}
	admission := r.Local.AdmitHere(ctx, txn.Admit{
		ID:         req.TransactionalID,
		Producer:   txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Partitions: []ids.Partition{partition},
		Add:        true,
	})
	return req.refuse(admission.Err), admission.Err
}

// refuse also makes the answer without an error, for nil.
func (req addOffsetsRequest) refuse(err *kerr.Error) kmsg.Response {
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: code(err, req.Version >= firstWithFenced)}
}
