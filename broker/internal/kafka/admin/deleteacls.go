package admin

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// maxACLFilters bounds a request's work, since each filter is held against every ACL.
const maxACLFilters = 1000

// DeleteACLs deletes the ACLs that match its filters. It reports one that several match under the first of them.
type DeleteACLs struct{ Cluster }

func (DeleteACLs) Shape() shape.Shape { return aclsShape() }

func (h DeleteACLs) AnswerCost(*kmsg.DeleteACLsRequest) int { return h.costOfAllACLs() }

func (h DeleteACLs) Answer(ctx context.Context, caller access.Caller, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	ctx, cancel := context.WithTimeout(ctx, conn.DefaultTimeout)
	defer cancel()
	results := make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	if err := h.revoke(ctx, caller, req.Filters, results); err != nil {
		code, message := h.Codes.Status(err)
		for i := range results {
			results[i] = kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message}
		}
	}
	return &kmsg.DeleteACLsResponse{Results: results}
}

func (DeleteACLs) FirstCode(resp *kmsg.DeleteACLsResponse) int16 {
	var code int16
	for _, r := range resp.Results {
		code = cmp.Or(code, r.ErrorCode)
		for _, m := range r.MatchingACLs {
			code = cmp.Or(code, m.ErrorCode)
		}
	}
	return code
}

// revoke deletes all that match or none, and lists in each result what its filter has matched.
func (h DeleteACLs) revoke(ctx context.Context, caller access.Caller, filters []aclFilter, results []kmsg.DeleteACLsResponseResult) error {
	state, err := h.manageAccess(ctx, caller, access.Alter)
	if err != nil {
		return err
	}
	if len(filters) > maxACLFilters {
		return codes.Refuse(kerr.InvalidRequest, "a request may have %d filters at most", maxACLFilters)
	}
	revocations := &metadata.ChangeAccess{}
	taken := map[metadata.ACL]bool{}
	for i, filter := range filters {
		for _, a := range matching(state, filter) {
			if taken[a] {
				continue
			}
			taken[a] = true
			revocations.Revoke = append(revocations.Revoke, a)
			results[i].MatchingACLs = append(results[i].MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType:        a.Resource.Type,
				ResourceName:        a.Resource.Name,
				ResourcePatternType: patternOf(a),
				Principal:           userPrefix + a.User,
				Host:                a.Host,
				Operation:           a.Operation,
				PermissionType:      permissionOf(a),
			})
		}
	}
	return h.commitOne(ctx, change{command: metadata.Command{ChangeAccess: revocations}, moot: len(taken) == 0})
}
