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

// DeleteGroups deletes groups with their offsets.
type DeleteGroups struct{ Router *Router }

func (DeleteGroups) Shape() shape.Shape { return shape.Struct(shape.Names()) }

func (h DeleteGroups) Start(ctx context.Context, caller access.Caller, req *kmsg.DeleteGroupsRequest) conn.Wait {
	allowed, refused := sift(req.Groups, func(name string) bool { return caller.Passes(access.Delete, access.Group(name)) })
	req.Groups = allowed
	wait := h.Router.ask(ctx, caller, req)
	return then(wait, func(resp *kmsg.DeleteGroupsResponse) {
		for _, name := range refused {
			resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: kerr.GroupAuthorizationFailed.Code})
		}
	})
}

func (DeleteGroups) EncodedSize(*kmsg.DeleteGroupsResponse) int { return 0 }

func (DeleteGroups) FirstCode(resp *kmsg.DeleteGroupsResponse) int16 {
	var code int16
	for _, g := range resp.Groups {
		code = cmp.Or(code, g.ErrorCode)
	}
	return code
}
