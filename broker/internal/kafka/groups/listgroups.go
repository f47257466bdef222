package groups

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// ListGroups lists the groups that this node coordinates, and that the caller may describe.
type ListGroups struct {
	Router   *Router
	Metadata *fresh.Metadata
}

func (ListGroups) Shape() shape.Shape {
	return shape.Struct(shape.Besides(perSurvey), shape.Since(4, shape.Names()), shape.Since(5, shape.Names()))
}

func (h ListGroups) Start(ctx context.Context, caller access.Caller, req *kmsg.ListGroupsRequest) conn.Wait {
	// Without this, the groups of a partition that has just come here would be missing.
	h.Metadata.Fresh(ctx)
	wait := h.Router.ask(ctx, caller, req)
	return then(wait, func(resp *kmsg.ListGroupsResponse) {
		if caller.May(access.Describe, metadata.Whole()) {
			return
		}
		resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool {
			return !caller.May(access.Describe, access.Group(g.Group))
		})
	})
}

func (ListGroups) EncodedSize(resp *kmsg.ListGroupsResponse) int {
	size := 0
	for _, g := range resp.Groups {
		size += framing + len(g.Group) + len(g.ProtocolType)
	}
	return size
}

func (ListGroups) FirstCode(resp *kmsg.ListGroupsResponse) int16 { return resp.ErrorCode }
