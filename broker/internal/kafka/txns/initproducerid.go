package txns

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// firstInitWithFenced is the version of InitProducerID that knows PRODUCER_FENCED.
const firstInitWithFenced = 4

// InitProducerID gives a producer its id and epoch. One without a transactional id gets a new id each time, as from Kafka.
type InitProducerID struct {
	Router *Router
	Codes  *codes.Reporter
}

func (InitProducerID) Shape() shape.Shape { return nil }

func (h InitProducerID) Start(ctx context.Context, caller access.Caller, asked *kmsg.InitProducerIDRequest) conn.Wait {
	req := initRequest{asked}
	writesSome := caller.MaySome(access.Write, kmsg.ACLResourceTypeTopic)
	switch {
	case asked.TransactionalID != nil && *asked.TransactionalID == "", (asked.ProducerID == -1) != (asked.ProducerEpoch == -1):
		return conn.AtOnce(req.refuse(kerr.InvalidRequest))
	case asked.TransactionalID != nil:
		if err := h.Codes.NeedTransactions(h.Router.Metadata.Fresh(ctx), caller.Host, caller.ClientID); err != nil {
			return conn.AtOnce(req.refuse(codes.Classify(err)))
		}
		return h.Router.ask(ctx, caller, req)
	case !writesSome && !caller.Passes(access.IdempotentWrite, metadata.Whole()):
		return conn.AtOnce(req.refuse(kerr.ClusterAuthorizationFailed))
	}
	return func() kmsg.Response {
		id, refusal := h.Router.spare(ctx)
		if refusal != nil {
			return req.refuse(refusal)
		}
		return &kmsg.InitProducerIDResponse{ProducerID: id}
	}
}

func (InitProducerID) EncodedSize(*kmsg.InitProducerIDResponse) int { return 0 }

func (InitProducerID) FirstCode(resp *kmsg.InitProducerIDResponse) int16 { return resp.ErrorCode }

// spare returns a producer id that nobody has had.
func (r *Router) spare(ctx context.Context) (int64, *kerr.Error) {
	id, err := r.IDs.take(ctx)
	if err != nil {
		return 0, kerr.CoordinatorLoadInProgress // It is the code that every producer retries.
	}
	return id, nil
}

type initRequest struct{ *kmsg.InitProducerIDRequest }

func (req initRequest) transactionalID() string {
	if req.TransactionalID == nil {
		return ""
	}
	return *req.TransactionalID
}

func (req initRequest) serve(ctx context.Context, r *Router) (kmsg.Response, *kerr.Error) {
	spare, refusal := r.spare(ctx)
	if refusal != nil {
		return req.refuse(refusal), refusal
	}
	result := r.Local.Init(ctx, txn.Init{
		ID:       req.transactionalID(),
		Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Timeout:  time.Duration(req.TransactionTimeoutMillis) * time.Millisecond,
		Spare:    spare,
	})
	if result.Err != nil {
		return req.refuse(result.Err), result.Err
	}
	return &kmsg.InitProducerIDResponse{ProducerID: result.Producer.ID, ProducerEpoch: result.Producer.Epoch}, nil
}

func (req initRequest) refuse(err *kerr.Error) kmsg.Response {
	return &kmsg.InitProducerIDResponse{ErrorCode: code(err, req.Version >= firstInitWithFenced), ProducerID: -1, ProducerEpoch: -1}
}
