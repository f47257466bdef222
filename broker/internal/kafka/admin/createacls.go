package admin

import (
	"cmp"
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// CreateACLs adds ACLs, all valid ones in one entry of the metadata log.
type CreateACLs struct{ Cluster }

func (CreateACLs) Shape() shape.Shape { return aclsShape() }

func (CreateACLs) AnswerCost(*kmsg.CreateACLsRequest) int { return 0 }

func (h CreateACLs) Answer(ctx context.Context, caller access.Caller, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	ctx, cancel := context.WithTimeout(ctx, conn.DefaultTimeout)
	defer cancel()
	_, denied := h.manageAccess(ctx, caller, access.Alter)
	errs := make([]error, len(req.Creations))
	grants := &metadata.ChangeAccess{}
	for i, c := range req.Creations {
		a, invalid := aclOf(c)
		errs[i] = cmp.Or(denied, invalid)
		if errs[i] == nil {
			grants.Grant = append(grants.Grant, a)
		}
	}
	failed := h.commitOne(ctx, change{command: metadata.Command{ChangeAccess: grants}, moot: len(grants.Grant) == 0})
	resp := &kmsg.CreateACLsResponse{Results: make([]kmsg.CreateACLsResponseResult, len(errs))}
	for i, err := range errs {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = h.Codes.Status(cmp.Or(err, failed))
	}
	return resp
}

func (CreateACLs) FirstCode(resp *kmsg.CreateACLsResponse) int16 {
	var code int16
	for _, r := range resp.Results {
		code = cmp.Or(code, r.ErrorCode)
	}
	return code
}

func aclOf(c kmsg.CreateACLsRequestCreation) (metadata.ACL, error) {
	user, isUser := strings.CutPrefix(c.Principal, userPrefix)
	a := metadata.ACL{
		User:      user,
		Host:      c.Host,
		Resource:  metadata.Resource{Type: c.ResourceType, Name: c.ResourceName},
		Operation: c.Operation,
		Prefixed:  c.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed,
		Deny:      c.PermissionType == kmsg.ACLPermissionTypeDeny,
	}
	if !isUser {
		return a, codes.Refuse(kerr.InvalidRequest, "a principal is written User:NAME, not %.100q", c.Principal)
	}
	if patternOf(a) != c.ResourcePatternType || permissionOf(a) != c.PermissionType {
		return a, codes.Refuse(kerr.InvalidRequest, "an ACL is literal or prefixed, and allows or denies")
	}
	if invalid := a.Check(); invalid != nil {
		return a, invalid
	}
	return a, nil
}
