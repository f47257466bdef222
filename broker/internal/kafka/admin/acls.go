package admin

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

const userPrefix = "User:"

// aclsShape is the layout of a request that lists ACLs, or filters for them.
func aclsShape() shape.Shape {
	return shape.Struct(shape.List(shape.PerName,
		shape.Int8, // resource type
		shape.Text, // resource name
		shape.Int8, // pattern
		shape.Text, // principal
		shape.Text, // host
		shape.Int8, // operation
		shape.Int8, // permission
	))
}

// costOfAllACLs is the memory of an answer that lists every ACL.
func (c Cluster) costOfAllACLs() int { return shape.PerName * len(c.Metadata.State().ACLs) }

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

type aclFilter = kmsg.DeleteACLsRequestFilter

func matching(state *metadata.State, f aclFilter) (found []metadata.ACL) {
	for _, a := range state.ACLs {
		if matchesResource(f, a) && matchesGrant(f, a) {
			found = append(found, a)
		}
	}
	return found
}

// matchesResource holds a filter against what an ACL is about.
func matchesResource(f aclFilter, a metadata.ACL) bool {
	if f.ResourceType != kmsg.ACLResourceTypeAny && f.ResourceType != a.Resource.Type {
		return false
	}
	if f.ResourcePatternType == kmsg.ACLResourcePatternTypeMatch {
		return f.ResourceName == nil || a.Covers(metadata.Resource{Type: a.Resource.Type, Name: *f.ResourceName})
	}
	pattern := f.ResourcePatternType == kmsg.ACLResourcePatternTypeAny || f.ResourcePatternType == patternOf(a)
	return pattern && matchesText(f.ResourceName, a.Resource.Name)
}

// matchesGrant holds a filter against whom an ACL allows or denies what.
func matchesGrant(f aclFilter, a metadata.ACL) bool {
	operation := f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation
	permission := f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == permissionOf(a)
	return operation && permission && matchesText(f.Principal, userPrefix+a.User) && matchesText(f.Host, a.Host)
}

func matchesText(wanted *string, text string) bool { return wanted == nil || *wanted == text }
