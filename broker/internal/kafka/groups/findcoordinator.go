package groups

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/internal/release"
)

// FindCoordinator may look for these.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

// FindCoordinator names the node that coordinates a group or a transactional id.
type FindCoordinator struct {
	Groups       *coordinator.Coordinator
	Transactions *transactions.Coordinator
	Metadata     *fresh.Metadata
	Codes        *codes.Reporter
}

func (FindCoordinator) Shape() shape.Shape {
	return shape.Struct(shape.Until(3, shape.Text), shape.Since(1, shape.Int8), shape.Since(4, shape.Names()))
}

func (FindCoordinator) AnswerCost(*kmsg.FindCoordinatorRequest) int { return 0 }

func (h FindCoordinator) Answer(ctx context.Context, caller access.Caller, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	ctx, cancel := context.WithTimeout(ctx, conn.DefaultTimeout)
	defer cancel()
	// A client that the old coordinator has just turned away must not be sent back to it.
	h.Metadata.Fresh(ctx)
	resp := kmsg.NewPtrFindCoordinatorResponse()
	if req.Version < 4 {
		b, err := h.find(ctx, caller, req.CoordinatorType, req.CoordinatorKey)
		if err == nil && req.CoordinatorType == transactionCoordinator {
			b.ID = idFor(caller, req.Version, b.ID)
		}
		resp.NodeID, resp.Host, resp.Port = b.ID, b.Host, b.Port
		resp.ErrorCode, resp.ErrorMessage = h.Codes.Status(err)
	}
	for _, key := range req.CoordinatorKeys {
		b, err := h.find(ctx, caller, req.CoordinatorType, key)
		c := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: b.ID, Host: b.Host, Port: b.Port}
		c.ErrorCode, c.ErrorMessage = h.Codes.Status(err)
		resp.Coordinators = append(resp.Coordinators, c)
	}
	return resp
}

// idFor returns the id under which a client is told of a transaction's coordinator. One that it does not know makes kafkajs
// read the metadata and ask again. A client that was taken for kafkajs goes by the address, which is the coordinator's.
func idFor(caller access.Caller, version int16, coordinator int32) int32 {
	refresh := caller.Client.LookedUp(version, time.Now())
	if refresh {
		return math.MaxInt32 - coordinator
	}
	return coordinator
}

func (FindCoordinator) FirstCode(resp *kmsg.FindCoordinatorResponse) int16 {
	code := resp.ErrorCode
	for _, c := range resp.Coordinators {
		code = cmp.Or(code, c.ErrorCode)
	}
	return code
}

func (h FindCoordinator) find(ctx context.Context, caller access.Caller, kind int8, key string) (lookup.Broker, error) {
	none := lookup.Broker{ID: -1, Port: -1}
	var refusal error
	find := h.Groups.Find
	switch kind {
	case groupCoordinator:
		refusal = caller.Need(access.Describe, access.Group(key))
	case transactionCoordinator:
		find = h.Transactions.Find
		refusal = caller.Need(access.Describe, access.TransactionalID(key))
		if refusal == nil && !h.Metadata.State().Level.Has(release.Transactions) {
			refusal = h.Codes.NeedTransactions(h.Metadata.Fresh(ctx), caller.Host, caller.ClientID)
		}
	default:
		refusal = codes.Refuse(kerr.InvalidRequest, "ebb has no coordinator of type %d", kind)
	}
	if refusal != nil {
		return none, refusal
	}
	node, err := find(ctx, key)
	switch {
	case errors.Is(err, shard.ErrNameTaken):
		h.Codes.Warn("refused a transactional producer", "client", caller.Host, "error", err)
		return none, codes.Refuse(kerr.TransactionalIDAuthorizationFailed, "%v", err)
	case err != nil:
		return none, codes.Refuse(kerr.CoordinatorNotAvailable, "%v", err)
	}
	b, listens := lookup.BrokerOf(h.Metadata.State().Node(node), caller.Listener)
	if !listens {
		return none, codes.Refuse(kerr.CoordinatorNotAvailable, "the coordinator is node %d, which has no listener %s", node, caller.Listener)
	}
	return b, nil
}
