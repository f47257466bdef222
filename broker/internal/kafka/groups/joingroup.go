package groups

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// JoinGroup makes a consumer a member of a group, and answers when the group has its next generation.
type JoinGroup struct{ Router *Router }

func (JoinGroup) Shape() shape.Shape {
	return shape.Struct(
		shape.Text,                  // group
		shape.Int32,                 // session timeout
		shape.Since(1, shape.Int32), // rebalance timeout
		shape.Text,                  // member
		shape.Since(5, shape.Text),  // instance
		shape.Text,                  // protocol type
		shape.List(shape.PerName, shape.Text, shape.Blob),
		shape.Since(8, shape.Text), // reason
	)
}

func (h JoinGroup) Start(ctx context.Context, caller access.Caller, req *kmsg.JoinGroupRequest) conn.Wait {
	if !caller.Passes(access.Read, access.Group(req.Group)) {
		return conn.AtOnce(&kmsg.JoinGroupResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code, Generation: -1, Protocol: new("")})
	}
	return h.Router.ask(ctx, caller, req)
}

func (JoinGroup) EncodedSize(resp *kmsg.JoinGroupResponse) int {
	size := 0
	for _, m := range resp.Members {
		size += framing + len(m.MemberID) + len(m.ProtocolMetadata)
	}
	return size
}

func (JoinGroup) FirstCode(resp *kmsg.JoinGroupResponse) int16 { return resp.ErrorCode }
