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

// DescribeGroups shows the members of groups.
type DescribeGroups struct{ Router *Router }

func (DescribeGroups) Shape() shape.Shape {
	return shape.Struct(shape.Besides(perSurvey), shape.Names(), shape.Since(3, shape.Int8))
}

func (h DescribeGroups) Start(ctx context.Context, caller access.Caller, req *kmsg.DescribeGroupsRequest) conn.Wait {
	allowed, refused := sift(distinct(req.Groups), func(name string) bool { return caller.Passes(access.Describe, access.Group(name)) })
	req.Groups = allowed
	wait := h.Router.ask(ctx, caller, req)
	return then(wait, func(resp *kmsg.DescribeGroupsResponse) {
		for i, g := range resp.Groups {
			if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
				resp.Groups[i].AuthorizedOperations = caller.Permitted(access.GroupOperations, access.Group(g.Group))
			}
		}
		for _, name := range refused {
			g := kmsg.NewDescribeGroupsResponseGroup()
			g.Group = name
			g.ErrorCode = kerr.GroupAuthorizationFailed.Code
			resp.Groups = append(resp.Groups, g)
		}
	})
}

func (DescribeGroups) EncodedSize(resp *kmsg.DescribeGroupsResponse) int {
	size := 0
	for _, g := range resp.Groups {
		for _, m := range g.Members {
			size += framing + len(m.MemberID) + len(m.ClientID) + len(m.ClientHost) + len(m.ProtocolMetadata) + len(m.MemberAssignment)
		}
	}
	return size
}

func (DescribeGroups) FirstCode(resp *kmsg.DescribeGroupsResponse) int16 {
	var code int16
	for _, g := range resp.Groups {
		code = cmp.Or(code, g.ErrorCode)
	}
	return code
}
