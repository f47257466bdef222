package client

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	everything  = "*"
	userPrefix  = "User:"
	clusterName = "kafka-cluster"
)

// ResourceKind is what an ACL is about.
type ResourceKind string

// The kinds of resource.
const (
	OnTopic           ResourceKind = "topic"
	OnGroup           ResourceKind = "group"
	OnCluster         ResourceKind = "cluster"
	OnTransactionalID ResourceKind = "transactional-id"
)

// ACL allows or denies one operation, as in Kafka. A denial beats any permission but an admin's.
type ACL struct {
	// User is a name, or * for every user.
	User string `json:"user"`
	Deny bool   `json:"deny"`
	// Operation is all, read, write, create, delete, alter, describe,
	// describe-configs, alter-configs or idempotent-write.
	Operation string       `json:"operation"`
	Resource  ResourceKind `json:"resource"`
	// Name is a topic's, a group's or a transactional id, or * for all. It is empty for the cluster.
	Name string `json:"name"`
	// Prefix makes the ACL cover every name that begins with Name.
	Prefix bool `json:"prefix"`
	// Host is the IP address that the client must come from. Empty is the same as *.
	Host string `json:"host"`
}

func (a ACL) creation() (kmsg.CreateACLsRequestCreation, error) {
	c := kmsg.CreateACLsRequestCreation{
		Principal: userPrefix + a.User, Host: cmp.Or(a.Host, everything), ResourceName: a.Name,
		ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	if a.Prefix {
		c.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	}
	if a.Deny {
		c.PermissionType = kmsg.ACLPermissionTypeDeny
	}
	if a.Resource == OnCluster {
		c.ResourceName = clusterName
	}
	// As a filter, "any" would remove more than was named.
	var err error
	c.Operation, err = kmsg.ParseACLOperation(a.Operation)
	if err != nil || c.Operation == kmsg.ACLOperationAny {
		return c, failf(ErrInvalid, "there is no operation %q", a.Operation)
	}
	c.ResourceType, err = kmsg.ParseACLResourceType(string(a.Resource))
	if err != nil || c.ResourceType == kmsg.ACLResourceTypeAny {
		return c, failf(ErrInvalid, "an ACL is about a topic, a group, a transactional id or the cluster, not %q", a.Resource)
	}
	return c, nil
}

// ACLs lists those that name a user, or all for an empty name.
func (c *Client) ACLs(ctx context.Context, user string) ([]ACL, error) {
	f := filterOf(user)
	resp, err := (&kmsg.DescribeACLsRequest{
		ResourceType:        f.ResourceType,
		ResourcePatternType: f.ResourcePatternType,
		Principal:           f.Principal,
		Operation:           f.Operation,
		PermissionType:      f.PermissionType,
	}).RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, c.kafkaFailure("listing ACLs", err, "")
	}
	word := func(constant string) string { return strings.ToLower(strings.ReplaceAll(constant, "_", "-")) }
	acls := []ACL{}
	for _, r := range resp.Resources {
		if r.ResourceType == kmsg.ACLResourceTypeCluster {
			r.ResourceName = ""
		}
		for _, a := range r.ACLs {
			acls = append(acls, ACL{
				User:      strings.TrimPrefix(a.Principal, userPrefix),
				Deny:      a.PermissionType == kmsg.ACLPermissionTypeDeny,
				Operation: word(a.Operation.String()),
				Resource:  ResourceKind(word(r.ResourceType.String())),
				Name:      r.ResourceName,
				Prefix:    r.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed,
				Host:      a.Host,
			})
		}
	}
	slices.SortStableFunc(acls, func(a, b ACL) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name))
	})
	return acls, c.aclFailure("listing ACLs", resp.ErrorCode, resp.ErrorMessage)
}

// filterOf matches the ACLs that name a user, or all for an empty name.
func filterOf(user string) kmsg.DeleteACLsRequestFilter {
	f := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	if user != "" {
		f.Principal = new(userPrefix + user)
	}
	return f
}

// AddACLs adds those that are not there yet.
func (c *Client) AddACLs(ctx context.Context, acls ...ACL) error {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		creation, err := a.creation()
		if err != nil {
			return err
		}
		req.Creations = append(req.Creations, creation)
	}
	resp, err := req.RequestWith(ctx, c.kafka)
	if err != nil {
		return c.kafkaFailure("adding ACLs", err, "")
	}
	for _, r := range resp.Results {
		err = cmp.Or(err, c.aclFailure("adding ACLs", r.ErrorCode, r.ErrorMessage))
	}
	return err
}

// RemoveACLs removes exactly these, and returns how many of them there were.
// It is refused if it would leave the cluster without an admin.
func (c *Client) RemoveACLs(ctx context.Context, acls ...ACL) (int, error) {
	var filters []kmsg.DeleteACLsRequestFilter
	for _, a := range acls {
		e, err := a.creation()
		if err != nil {
			return 0, err
		}
		filters = append(filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: e.ResourceType, ResourceName: &e.ResourceName, ResourcePatternType: e.ResourcePatternType,
			Principal: &e.Principal, Host: &e.Host, Operation: e.Operation, PermissionType: e.PermissionType,
		})
	}
	return c.deleteACLs(ctx, filters...)
}

func (c *Client) deleteACLs(ctx context.Context, filters ...kmsg.DeleteACLsRequestFilter) (removed int, _ error) {
	resp, err := (&kmsg.DeleteACLsRequest{Filters: filters}).RequestWith(ctx, c.kafka)
	if err != nil {
		return 0, c.kafkaFailure("removing ACLs", err, "")
	}
	for _, r := range resp.Results {
		removed += len(r.MatchingACLs)
		err = cmp.Or(err, c.aclFailure("removing ACLs", r.ErrorCode, r.ErrorMessage))
	}
	return removed, err
}

func (c *Client) aclFailure(doing string, code int16, message *string) error {
	detail := *cmp.Or(message, new(""))
	if code == kerr.PolicyViolation.Code {
		return failf(ErrRefused, "%s: %s", doing, detail)
	}
	return c.kafkaFailure(doing, kerr.ErrorForCode(code), detail)
}
