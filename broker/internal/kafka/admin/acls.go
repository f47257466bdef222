package kafka

import (
	"cmp"
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

const (
	userPrefix = "User:"
	// maxACLFilters bounds a request's work, since each filter is held against every ACL.
	maxACLFilters = 1000
)

// manageAccess returns a fresh state to a user who may do that to users and ACLs.
func (s *session) manageAccess(ctx context.Context, op kmsg.ACLOperation) (*metadata.State, error) {
	if s.cfg.Logins == nil {
		return nil, refuse(kerr.SecurityDisabled, "this cluster has no logins; start its nodes with --cluster-secret-file and --admin-password-file")
	}
	state := s.Fresh(ctx)
	return state, s.need(op, metadata.Whole())
}

func patternOf(a metadata.ACL) kmsg.ACLResourcePatternType {
	if a.Prefixed {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

func permissionOf(a metadata.ACL) kmsg.ACLPermissionType {
	if a.Deny {
		return kmsg.ACLPermissionTypeDeny
	}
	return kmsg.ACLPermissionTypeAllow
}

func (s *session) createACLs(ctx context.Context, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	_, denied := s.manageAccess(ctx, opAlter)
	errs, grants := make([]error, len(req.Creations)), &metadata.ChangeAccess{}
	for i, c := range req.Creations {
		a, invalid := aclOf(c)
		if errs[i] = cmp.Or(denied, invalid); errs[i] == nil {
			grants.Grant = append(grants.Grant, a)
		}
	}
	all := []change{{command: metadata.Command{ChangeAccess: grants}, moot: len(grants.Grant) == 0}}
	s.commit(ctx, all, false)
	resp := &kmsg.CreateACLsResponse{Results: make([]kmsg.CreateACLsResponseResult, len(errs))}
	for i, err := range errs {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = s.status(cmp.Or(err, all[0].err))
	}
	return resp
}

func aclOf(c kmsg.CreateACLsRequestCreation) (metadata.ACL, error) {
	user, isUser := strings.CutPrefix(c.Principal, userPrefix)
	a := metadata.ACL{
		User: user, Host: c.Host, Resource: metadata.Resource{Type: c.ResourceType, Name: c.ResourceName}, Operation: c.Operation,
		Prefixed: c.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed, Deny: c.PermissionType == kmsg.ACLPermissionTypeDeny,
	}
	switch invalid := a.Check(); {
	case !isUser:
		return a, refuse(kerr.InvalidRequest, "a principal is written User:NAME, not %.100q", c.Principal)
	case patternOf(a) != c.ResourcePatternType || permissionOf(a) != c.PermissionType:
		return a, refuse(kerr.InvalidRequest, "an ACL is literal or prefixed, and allows or denies")
	case invalid != nil:
		return a, invalid
	}
	return a, nil
}

type aclFilter = kmsg.DeleteACLsRequestFilter

func matching(state *metadata.State, f aclFilter) (found []metadata.ACL) {
	is := func(wanted *string, text string) bool { return wanted == nil || *wanted == text }
	for _, a := range state.ACLs {
		named := is(f.ResourceName, a.Resource.Name) && (f.ResourcePatternType == kmsg.ACLResourcePatternTypeAny || f.ResourcePatternType == patternOf(a))
		if f.ResourcePatternType == kmsg.ACLResourcePatternTypeMatch {
			named = f.ResourceName == nil || a.Covers(metadata.Resource{Type: a.Resource.Type, Name: *f.ResourceName})
		}
		if named && is(f.Principal, userPrefix+a.User) && is(f.Host, a.Host) &&
			(f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == a.Resource.Type) &&
			(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
			(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == permissionOf(a)) {
			found = append(found, a)
		}
	}
	return found
}

func (s *session) describeACLs(ctx context.Context, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	resp := kmsg.NewPtrDescribeACLsResponse()
	state, err := s.manageAccess(ctx, opDescribe)
	if resp.ErrorCode, resp.ErrorMessage = s.status(err); err != nil {
		return resp
	}
	places := map[metadata.ACL]int{} // by resource and pattern alone
	for _, a := range matching(state, aclFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	}) {
		key := metadata.ACL{Resource: a.Resource, Prefixed: a.Prefixed}
		if _, listed := places[key]; !listed {
			places[key] = len(resp.Resources)
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: a.Resource.Type, ResourceName: a.Resource.Name, ResourcePatternType: patternOf(a)})
		}
		r := &resp.Resources[places[key]]
		r.ACLs = append(r.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: userPrefix + a.User, Host: a.Host, Operation: a.Operation, PermissionType: permissionOf(a)})
	}
	return resp
}

// deleteACLs reports an ACL that several filters match under the first of them.
func (s *session) deleteACLs(ctx context.Context, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := &kmsg.DeleteACLsResponse{Results: make([]kmsg.DeleteACLsResponseResult, len(req.Filters))}
	state, err := s.manageAccess(ctx, opAlter)
	if err == nil && len(req.Filters) > maxACLFilters {
		err = refuse(kerr.InvalidRequest, "a request may have %d filters at most", maxACLFilters)
	}
	revocations, taken := &metadata.ChangeAccess{}, map[metadata.ACL]bool{}
	for i := 0; i < len(req.Filters) && err == nil; i++ {
		for _, a := range matching(state, req.Filters[i]) {
			if taken[a] {
				continue
			}
			taken[a], revocations.Revoke = true, append(revocations.Revoke, a)
			resp.Results[i].MatchingACLs = append(resp.Results[i].MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: a.Resource.Type, ResourceName: a.Resource.Name, ResourcePatternType: patternOf(a),
				Principal: userPrefix + a.User, Host: a.Host, Operation: a.Operation, PermissionType: permissionOf(a),
			})
		}
	}
	all := []change{{command: metadata.Command{ChangeAccess: revocations}, moot: len(taken) == 0, err: err}}
	if s.commit(ctx, all, false); all[0].err != nil {
		code, message := s.status(all[0].err)
		for i := range resp.Results {
			resp.Results[i] = kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message}
		}
	}
	return resp
}
