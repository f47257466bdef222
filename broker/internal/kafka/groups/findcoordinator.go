package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// What FindCoordinator may look for.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

func (s *session) findCoordinator(ctx context.Context, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	// A client that the old coordinator has just turned away must not be sent back to it.
	s.Fresh(ctx)
	resp := kmsg.NewPtrFindCoordinatorResponse()
	if req.Version < 4 {
		c := s.coordinator(ctx, req.CoordinatorType, req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = c.ErrorCode, c.ErrorMessage, c.NodeID, c.Host, c.Port
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, s.coordinator(ctx, req.CoordinatorType, key))
	}
	return resp
}

func (s *session) coordinator(ctx context.Context, kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	c := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
	switch kind {
	case groupCoordinator:
		if c.ErrorCode, c.ErrorMessage = s.status(s.need(opDescribe, onGroup(key))); c.ErrorCode != 0 {
			break
		}
		node, err := s.cfg.Groups.Find(ctx, key)
		if err != nil {
			c.ErrorCode, c.ErrorMessage = s.status(refuse(kerr.CoordinatorNotAvailable, "%v", err))
			break
		}
		b := brokerOf(s.cfg.Metadata.State().Node(node))
		c.NodeID, c.Host, c.Port = b.id, b.host, b.port
	case transactionCoordinator:
		c.ErrorCode, c.ErrorMessage = s.status(s.refuseTransactions())
	default:
		c.ErrorCode, c.ErrorMessage = s.status(refuse(kerr.InvalidRequest, "ebb has no coordinator of type %d", kind))
	}
	return c
}
