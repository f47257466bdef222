package metadata

import (
	"cmp"
	"net/netip"
	"slices"
	"sort"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Any stands for every user, host or name in an ACL.
const Any = "*"

// Resource is something that an ACL can be about.
type Resource struct {
	Type kmsg.ACLResourceType `json:"type"`
	Name string               `json:"name"`
}

// Whole is the cluster as a resource, under the name that Kafka gives it.
func Whole() Resource { return Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"} }

// ACL allows or denies one operation. It means what it does in Kafka.
type ACL struct {
	User      string            `json:"user"`
	Host      string            `json:"host"`
	Resource  Resource          `json:"resource"`
	Prefixed  bool              `json:"prefixed,omitempty"`
	Operation kmsg.ACLOperation `json:"operation"`
	Deny      bool              `json:"deny,omitempty"`
}

func (a ACL) compare(b ACL) int {
	return cmp.Or(
		strings.Compare(a.User, b.User),
		cmp.Compare(a.Resource.Type, b.Resource.Type),
		strings.Compare(a.Resource.Name, b.Resource.Name),
		FalseFirst(a.Prefixed)-FalseFirst(b.Prefixed),
		cmp.Compare(a.Operation, b.Operation),
		FalseFirst(a.Deny)-FalseFirst(b.Deny),
		strings.Compare(a.Host, b.Host),
	)
}

// Covers reports whether the ACL is about a resource.
func (a ACL) Covers(r Resource) bool {
	switch {
	case a.Resource.Type != r.Type:
		return false
	case a.Prefixed:
		return strings.HasPrefix(r.Name, a.Resource.Name)
	}
	return a.Resource.Name == r.Name || a.Resource.Name == Any
}

// Check refuses an ACL that could never apply, since a denial that does not is a hole.
func (a ACL) Check() *Error {
	if a.User != Any {
		if err := checkUserName(a.User); err != nil {
			return err
		}
	}
	_, notAnAddress := netip.ParseAddr(a.Host)
	r := a.Resource
	wholeCluster := r == Whole() && !a.Prefixed
	switch {
	case a.Host != Any && notAnAddress != nil:
		return Errorf(Invalid, "an ACL's host is an IP address or *, not %.100q", a.Host)
	case r.Type < kmsg.ACLResourceTypeTopic || r.Type > kmsg.ACLResourceTypeTransactionalId:
		return Errorf(Invalid, "an ACL is about a topic, a group, a transactional id or the cluster")
	case !plainText(r.Name):
		return Errorf(Invalid, "an ACL names its resource in 1 to %d bytes of printable text, not as %.100q", maxAccessText, r.Name)
	case r.Type == kmsg.ACLResourceTypeCluster && !wholeCluster:
		return Errorf(Invalid, "in an ACL the cluster is called %s", Whole().Name)
	case a.Operation < kmsg.ACLOperationAll || a.Operation > kmsg.ACLOperationIdempotentWrite:
		return Errorf(Invalid, "an ACL cannot be about the operation %s", a.Operation)
	}
	return nil
}

// changeACLs has no objection to an ACL that is there already, or gone already.
func (x *tx) changeACLs(revoke, grant []ACL) *Error {
	x.ACLs = slices.Clone(x.ACLs)
	for _, a := range revoke {
		if i, found := slices.BinarySearchFunc(x.ACLs, a, ACL.compare); found {
			x.ACLs = slices.Delete(x.ACLs, i, i+1)
		}
	}
	for _, a := range grant {
		if err := a.Check(); err != nil {
			return err
		}
		if i, found := slices.BinarySearchFunc(x.ACLs, a, ACL.compare); !found {
			x.ACLs = slices.Insert(x.ACLs, i, a)
		}
	}
	return nil
}

// Rights is what one user may do from one host. The zero value may do nothing.
type Rights struct {
	Admin bool
	host  netip.Addr
	// lists are the user's own ACLs, and everybody's.
	lists [2][]ACL
}

// Rights returns what a user may do from a host. It allocates nothing, and its cost does not depend on other users' ACLs.
func (s *State) Rights(user string, host netip.Addr) Rights {
	if s.User(user) == nil {
		return Rights{}
	}
	own := s.aclsOf(user)
	_, admin := slices.BinarySearchFunc(own, AdminACL(user), ACL.compare)
	return Rights{Admin: admin, host: host.Unmap().WithZone(""), lists: [2][]ACL{own, s.aclsOf(Any)}}
}

func (s *State) aclsOf(user string) []ACL {
	rest := s.ACLs[sort.Search(len(s.ACLs), func(i int) bool { return s.ACLs[i].User >= user }):]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].User > user })]
}

// Allow reports whether an ACL allows the operation, and none denies it.
func (r Rights) Allow(op kmsg.ACLOperation, resource Resource) bool {
	if r.Admin {
		return true
	}
	allowed := false
	for _, list := range r.lists {
		for i := range list {
			if a := &list[i]; a.concerns(op) && a.Covers(resource) && r.from(a.Host) {
				if a.Deny {
					return false
				}
				allowed = true
			}
		}
	}
	return allowed
}

// AllowSome reports whether the operation is allowed on any resource of a type.
func (r Rights) AllowSome(op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	grants := func(a ACL) bool {
		return !a.Deny && a.Resource.Type == kind && a.concerns(op) && r.Allow(op, a.Resource)
	}
	return r.Admin || slices.ContainsFunc(r.lists[0], grants) || slices.ContainsFunc(r.lists[1], grants)
}

// from reports whether an ACL's host is the user's. It compares addresses and not their spellings, of which IPv6 has many.
func (r Rights) from(host string) bool {
	if host == Any {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.Unmap().WithZone("") == r.host
}

// concerns reports whether the ACL is about an operation. As in Kafka, to allow some operations is to allow others, but to
// deny them is not.
func (a ACL) concerns(op kmsg.ACLOperation) bool {
	switch {
	case a.Operation == op || a.Operation == kmsg.ACLOperationAll:
		return true
	case a.Deny:
		return false
	case op == kmsg.ACLOperationDescribe:
		return a.Operation == kmsg.ACLOperationRead || a.Operation == kmsg.ACLOperationWrite ||
			a.Operation == kmsg.ACLOperationDelete || a.Operation == kmsg.ACLOperationAlter
	}
	return op == kmsg.ACLOperationDescribeConfigs && a.Operation == kmsg.ACLOperationAlterConfigs
}
