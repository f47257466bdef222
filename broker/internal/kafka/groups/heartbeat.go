package groups

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// Heartbeat keeps a member in its group, and tells it of a rebalance.
type Heartbeat struct{ Router *Router }

func (Heartbeat) Shape() shape.Shape { return nil }

func (h Heartbeat) Start(ctx context.Context, caller access.Caller, req *kmsg.HeartbeatRequest) conn.Wait {
	if !caller.Passes(access.Read, access.Group(req.Group)) {
		return conn.AtOnce(&kmsg.HeartbeatResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	return h.Router.ask(ctx, caller, req)
}

func (Heartbeat) EncodedSize(*kmsg.HeartbeatResponse) int { return 0 }

func (Heartbeat) FirstCode(resp *kmsg.HeartbeatResponse) int16 { return resp.ErrorCode }
