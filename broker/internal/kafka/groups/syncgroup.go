package groups

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// SyncGroup takes the assignments from a group's leader, and gives each member its own.
type SyncGroup struct{ Router *Router }

func (SyncGroup) Shape() shape.Shape {
	return shape.Struct(
		shape.Text,                 // group
		shape.Int32,                // generation
		shape.Text,                 // member
		shape.Since(3, shape.Text), // instance
		shape.Since(5, shape.Text), // protocol type
		shape.Since(5, shape.Text), // protocol
		shape.List(shape.PerName, shape.Text, shape.Blob),
	)
}

func (h SyncGroup) Start(ctx context.Context, caller access.Caller, req *kmsg.SyncGroupRequest) conn.Wait {
	if !caller.Passes(access.Read, access.Group(req.Group)) {
		return conn.AtOnce(&kmsg.SyncGroupResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	return h.Router.ask(ctx, caller, req)
}

func (SyncGroup) EncodedSize(resp *kmsg.SyncGroupResponse) int { return len(resp.MemberAssignment) }

func (SyncGroup) FirstCode(resp *kmsg.SyncGroupResponse) int16 { return resp.ErrorCode }
