package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/internal/metadata"
)

// nobody has no rights, since no user's name has a colon.
const nobody = "User:ANONYMOUS"

// leniency lets a caller do what the ACLs deny, and notes it. The zero value allows nothing.
type leniency struct {
	visit *lockout.Visit
	// lists means that the request asks what the caller may see only in order to leave the rest out.
	lists bool
}

// Visiting notes what a caller lacks on a node in transition, and returns the caller for one request there.
// Users and ACLs outlast the transition, so only those who have the right manage them even now.
func (c Caller) Visiting(visit *lockout.Visit, m *fresh.Metadata) Caller {
	visit.NoteTransport(c.asClient())
	if !visit.Lenient() {
		return c
	}
	if c.open {
		visit.NoteAnonymous(c.asClient())
	}
	switch c.API {
	case kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.DescribeACLs, kmsg.AlterUserSCRAMCredentials, kmsg.DescribeUserSCRAMCredentials:
		if c.open {
			c.open = false
			c.login = &login{user: &metadata.User{Name: nobody}, metadata: m}
		}
	case kmsg.ListGroups, kmsg.ListTransactions, kmsg.CreateTopics:
		c.leniency = leniency{visit: visit, lists: true}
	default:
		c.leniency = leniency{visit: visit}
	}
	return c
}

// Listing returns the caller for a request that names no topic, and gets those that it may see.
func (c Caller) Listing() Caller {
	c.leniency.lists = true
	return c
}

func (c Caller) asClient() lockout.Client {
	return lockout.Client{Host: c.Host, ID: c.ClientID, User: c.User()}
}

// excused reports whether the caller may do what the ACLs deny. It notes that, unless a closed node would serve the request too.
func (c Caller) excused(op kmsg.ACLOperation, r metadata.Resource) bool {
	if c.leniency.visit == nil {
		return false
	}
	onlyHides := c.leniency.lists && (op == Describe || op == DescribeConfigs)
	// The right to write to any topic stands in for this one, and the lack of that is noted at the write.
	hasStandIn := op == IdempotentWrite
	if !onlyHides && !hasStandIn {
		c.leniency.visit.NoteDenied(c.asClient(), op, r)
	}
	return true
}
