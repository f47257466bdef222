// Package access says who has sent a request, and what they may do. Who they are is for package auth to find out.
package access

import (
	"fmt"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/moveon"
	"github.com/ebb/ebb/internal/metadata"
)

// The operations that ACLs name.
const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	ClusterAction   = kmsg.ACLOperationClusterAction
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// Every operation that there is on each kind of resource, as bit sets.
const (
	TopicOperations   = 1<<Read | 1<<Write | 1<<Create | 1<<Delete | 1<<Alter | 1<<Describe | 1<<DescribeConfigs | 1<<AlterConfigs
	GroupOperations   = 1<<Read | 1<<Delete | 1<<Describe | 1<<DescribeConfigs | 1<<AlterConfigs
	ClusterOperations = 1<<Create | 1<<Alter | 1<<Describe | 1<<ClusterAction | 1<<DescribeConfigs | 1<<AlterConfigs | 1<<IdempotentWrite
)

// Topic is a topic as ACLs name it.
func Topic(name string) metadata.Resource {
	return metadata.Resource{Type: kmsg.ACLResourceTypeTopic, Name: name}
}

// Group is a group as ACLs name it.
func Group(name string) metadata.Resource {
	return metadata.Resource{Type: kmsg.ACLResourceTypeGroup, Name: name}
}

// TransactionalID is a transactional id as ACLs name it.
func TransactionalID(id string) metadata.Resource {
	return metadata.Resource{Type: kmsg.ACLResourceTypeTransactionalId, Name: id}
}

// Caller is all that a handler learns of the connection on which a request came.
type Caller struct {
	Host string
	// Listener names the one that it has come through. It is told only of addresses on that.
	Listener string
	// ClientID is the client's own text.
	ClientID string
	// Client says for how long its requests are forwarded.
	Client *moveon.Client
	// AwaitEarlier returns when the connection's earlier requests have been answered. It is for a handler that is starting one.
	AwaitEarlier func()
	// API is that of the request, and Trail learns of its changes and denials.
	API   kmsg.Key
	Trail *audit.Trail

	// login is nil only on an open node.
	login    *login
	open     bool
	leniency leniency
}

type login struct {
	user     *metadata.User
	address  netip.Addr
	metadata *fresh.Metadata
}

// Anyone returns a caller of a node that has no logins, who may do anything.
func Anyone(host string) Caller { return Caller{Host: host, open: true} }

// LoggedIn returns a caller who may do what the ACLs allow the user from that host.
func LoggedIn(host string, user *metadata.User, m *fresh.Metadata) Caller {
	address, _ := netip.ParseAddr(host) // no ACL names the zero address
	return Caller{Host: host, login: &login{user: user, address: address, metadata: m}}
}

// Open reports whether the node has no logins.
func (c Caller) Open() bool { return c.open }

// User is the name under which the caller has logged in. It is empty on a node that has no logins.
func (c Caller) User() string {
	if c.open {
		return ""
	}
	return c.login.user.Name
}

// CheckUser fails if the caller's user has been deleted since the login, even if another has its name now.
func (c Caller) CheckUser() error {
	if c.open {
		return nil
	}
	user := c.login.user
	latest := c.login.metadata.State().User(user.Name)
	if latest == nil || latest.Since != user.Since {
		return fmt.Errorf("user %q has been deleted", user.Name)
	}
	return nil
}

// Identity tells callers apart whose rights may differ. On an open node it is only the host.
type Identity struct {
	host, user string
	since      uint64
}

// Identity is the same on all connections of one user from one host.
func (c Caller) Identity() Identity {
	if c.open {
		return Identity{host: c.Host}
	}
	return Identity{host: c.Host, user: c.login.user.Name, since: c.login.user.Since}
}

// Rules are the parts of the metadata that rights follow from.
type Rules struct {
	users []*metadata.User
	acls  []metadata.ACL
}

// RulesIn returns those of a state.
func RulesIn(state *metadata.State) Rules { return Rules{users: state.Users, acls: state.ACLs} }

// Same reports whether nobody's rights can differ. The metadata is immutable, so it need not look at the items.
func (r Rules) Same(other Rules) bool {
	return sameList(r.users, other.users) && sameList(r.acls, other.acls)
}

func sameList[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// rights are read anew each time, so that a change holds for open connections too.
func (l *login) rights() metadata.Rights { return l.metadata.State().Rights(l.user.Name, l.address) }

// May reports whether the caller may do that to a resource.
func (c Caller) May(op kmsg.ACLOperation, r metadata.Resource) bool {
	return c.entitled(op, r) || c.excused(op, r)
}

// entitled is May by the ACLs alone, also on a node in transition.
func (c Caller) entitled(op kmsg.ACLOperation, r metadata.Resource) bool {
	return c.open || c.login.rights().Allow(op, r)
}

// MaySome reports whether the caller may do that to at least one resource of a kind.
func (c Caller) MaySome(op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	return c.open || c.login.rights().AllowSome(op, kind)
}

// Need returns the refusal, if the caller may not.
func (c Caller) Need(op kmsg.ACLOperation, r metadata.Resource) error {
	if c.Passes(op, r) {
		return nil
	}
	user := c.login.user.Name
	verb := Words(op)
	switch r.Type {
	case kmsg.ACLResourceTypeTopic:
		// The message leaves out the topic's name, which a client that gave only an id is not to learn.
		return codes.Refuse(kerr.TopicAuthorizationFailed, "user %q is not allowed %s on this topic", user, verb)
	case kmsg.ACLResourceTypeGroup:
		return codes.Refuse(kerr.GroupAuthorizationFailed, "user %q is not allowed %s on this group", user, verb)
	case kmsg.ACLResourceTypeTransactionalId:
		return codes.Refuse(kerr.TransactionalIDAuthorizationFailed, "user %q is not allowed %s on this transactional id", user, verb)
	}
	return codes.Refuse(kerr.ClusterAuthorizationFailed, "user %q is not allowed %s on the cluster", user, verb)
}

// MayCreate is May for a new topic, which an ACL on the cluster allows too.
func (c Caller) MayCreate(topic string) bool {
	return c.entitled(Create, metadata.Whole()) || c.May(Create, Topic(topic))
}

// NeedToCreate is Need for a new topic.
func (c Caller) NeedToCreate(topic string) error {
	if c.entitled(Create, metadata.Whole()) {
		return nil
	}
	return c.Need(Create, Topic(topic))
}

// TopicFor finds a topic that the caller may do something with. One who may not
// does not learn whether a topic of that name exists.
func (c Caller) TopicFor(op kmsg.ACLOperation, state *metadata.State, ref lookup.Topic) (*metadata.Topic, error) {
	t, err := ref.In(state)
	if err == nil {
		ref.Name = t.Name
	} else if ref.ByID {
		return nil, err
	}
	if denied := c.Need(op, Topic(ref.Name)); denied != nil {
		return nil, denied
	}
	return t, err
}

// Permitted narrows a bit set of operations to those that the caller may do.
func (c Caller) Permitted(operations int32, r metadata.Resource) int32 {
	for op := Read; op <= IdempotentWrite; op++ {
		if !c.entitled(op, r) {
			operations &^= 1 << op
		}
	}
	return operations
}
