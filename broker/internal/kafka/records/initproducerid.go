package records

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// InitProducerID gives a producer a new id, also one that has an id already, as Kafka does without transactions.
type InitProducerID struct {
	IDs   *ProducerIDs
	Codes *codes.Reporter
}

func (InitProducerID) Shape() shape.Shape { return nil }

func (InitProducerID) AnswerCost(*kmsg.InitProducerIDRequest) int { return 0 }

func (h InitProducerID) Answer(ctx context.Context, caller access.Caller, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	id, err := h.newID(ctx, caller, req)
	if err != nil {
		return &kmsg.InitProducerIDResponse{ErrorCode: h.Codes.Code(err), ProducerID: -1, ProducerEpoch: -1}
	}
	return &kmsg.InitProducerIDResponse{ProducerID: id}
}

func (InitProducerID) FirstCode(resp *kmsg.InitProducerIDResponse) int16 { return resp.ErrorCode }

func (h InitProducerID) newID(ctx context.Context, caller access.Caller, req *kmsg.InitProducerIDRequest) (int64, error) {
	mayWrite := caller.May(access.IdempotentWrite, metadata.Whole()) || caller.MaySome(access.Write, kmsg.ACLResourceTypeTopic)
	switch {
	case req.TransactionalID != nil && *req.TransactionalID != "":
		return 0, h.Codes.RefuseTransactions(caller.Host, caller.ClientID)
	case req.TransactionalID != nil:
		return 0, codes.Refuse(kerr.InvalidRequest, "the transactional id is empty")
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		return 0, codes.Refuse(kerr.InvalidRequest, "give both a producer id and its epoch, or neither")
	case !mayWrite:
		return 0, codes.Refuse(kerr.ClusterAuthorizationFailed, "the user may write to no topic")
	}
	id, err := h.IDs.take(ctx)
	if err != nil {
		return 0, codes.Refuse(kerr.CoordinatorLoadInProgress, "%v", err) // the code that every producer retries
	}
	return id, nil
}
