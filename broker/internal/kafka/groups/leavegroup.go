package groups

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// LeaveGroup takes members out of a group.
type LeaveGroup struct{ Router *Router }

func (LeaveGroup) Shape() shape.Shape {
	members := shape.List(shape.PerName, shape.Text, shape.Text, shape.Since(5, shape.Text))
	return shape.Struct(shape.Text, shape.Until(2, shape.Text), shape.Since(3, members))
}

func (h LeaveGroup) Start(ctx context.Context, caller access.Caller, req *kmsg.LeaveGroupRequest) conn.Wait {
	if !caller.Passes(access.Read, access.Group(req.Group)) {
		return conn.AtOnce(&kmsg.LeaveGroupResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	return h.Router.ask(ctx, caller, req)
}

func (LeaveGroup) EncodedSize(*kmsg.LeaveGroupResponse) int { return 0 }

func (LeaveGroup) FirstCode(resp *kmsg.LeaveGroupResponse) int16 {
	code := resp.ErrorCode
	for _, m := range resp.Members {
		code = cmp.Or(code, m.ErrorCode)
	}
	return code
}
