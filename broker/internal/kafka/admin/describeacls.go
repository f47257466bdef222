package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// DescribeACLs lists the ACLs that match a filter, by resource.
type DescribeACLs struct{ Cluster }

func (DescribeACLs) Shape() shape.Shape { return nil }

func (h DescribeACLs) AnswerCost(*kmsg.DescribeACLsRequest) int { return h.costOfAllACLs() }

func (h DescribeACLs) Answer(ctx context.Context, caller access.Caller, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	resp := kmsg.NewPtrDescribeACLsResponse()
	state, err := h.manageAccess(ctx, caller, access.Describe)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.Codes.Status(err)
		return resp
	}
	filter := aclFilter{
		ResourceType:        req.ResourceType,
		ResourceName:        req.ResourceName,
		ResourcePatternType: req.ResourcePatternType,
		Principal:           req.Principal,
		Host:                req.Host,
		Operation:           req.Operation,
		PermissionType:      req.PermissionType,
	}
	places := map[metadata.ACL]int{} // by resource and pattern alone
	for _, a := range matching(state, filter) {
		key := metadata.ACL{Resource: a.Resource, Prefixed: a.Prefixed}
		if _, listed := places[key]; !listed {
			places[key] = len(resp.Resources)
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType:        a.Resource.Type,
				ResourceName:        a.Resource.Name,
				ResourcePatternType: patternOf(a),
			})
		}
		r := &resp.Resources[places[key]]
		r.ACLs = append(r.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal:      userPrefix + a.User,
			Host:           a.Host,
			Operation:      a.Operation,
			PermissionType: permissionOf(a),
		})
	}
	return resp
}

func (DescribeACLs) FirstCode(resp *kmsg.DescribeACLsResponse) int16 { return resp.ErrorCode }
