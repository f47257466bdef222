package groups

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// FindCoordinator may look for these.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

// FindCoordinator names the node that coordinates a group.
type FindCoordinator struct {
	Coordinator *coordinator.Coordinator
	Metadata    *fresh.Metadata
	Codes       *codes.Reporter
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

func (FindCoordinator) FirstCode(resp *kmsg.FindCoordinatorResponse) int16 {
	code := resp.ErrorCode
	for _, c := range resp.Coordinators {
		code = cmp.Or(code, c.ErrorCode)
	}
	return code
}

func (h FindCoordinator) find(ctx context.Context, caller access.Caller, kind int8, key string) (lookup.Broker, error) {
	none := lookup.Broker{ID: -1, Port: -1}
	switch kind {
	case groupCoordinator:
		if err := caller.Need(access.Describe, access.Group(key)); err != nil {
			return none, err
		}
		node, err := h.Coordinator.Find(ctx, key)
		if err != nil {
			return none, codes.Refuse(kerr.CoordinatorNotAvailable, "%v", err)
		}
		return lookup.BrokerOf(h.Metadata.State().Node(node)), nil
	case transactionCoordinator:
		return none, h.Codes.RefuseTransactions(caller.Host, caller.ClientID)
	}
	return none, codes.Refuse(kerr.InvalidRequest, "ebb has no coordinator of type %d", kind)
}
