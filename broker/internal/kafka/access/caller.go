package kafka

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

// The operations that ACLs name.
const (
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs
)

func onTopic(name string) metadata.Resource {
	return metadata.Resource{Type: kmsg.ACLResourceTypeTopic, Name: name}
}

func onGroup(name string) metadata.Resource {
	return metadata.Resource{Type: kmsg.ACLResourceTypeGroup, Name: name}
}

// rights are read anew each time, so that a change holds for open connections too.
func (s *session) rights() metadata.Rights {
	if s.cfg.Logins == nil {
		return metadata.Rights{Admin: true}
	}
	return s.cfg.Metadata.State().Rights(s.user.Name, s.address)
}

func (s *session) may(op kmsg.ACLOperation, r metadata.Resource) bool {
	return s.cfg.Logins == nil || s.rights().Allow(op, r)
}

// need returns the refusal, if the user may not.
func (s *session) need(op kmsg.ACLOperation, r metadata.Resource) error {
	if s.may(op, r) {
		return nil
	}
	verb := strings.ToLower(strings.ReplaceAll(op.String(), "_", "-"))
	switch r.Type {
	case kmsg.ACLResourceTypeTopic:
		// Without its name, which a client that gave only an id is not to learn.
		return refuse(kerr.TopicAuthorizationFailed, "user %q is not allowed %s on this topic", s.user.Name, verb)
	case kmsg.ACLResourceTypeGroup:
		return refuse(kerr.GroupAuthorizationFailed, "user %q is not allowed %s on this group", s.user.Name, verb)
	}
	return refuse(kerr.ClusterAuthorizationFailed, "user %q is not allowed %s on the cluster", s.user.Name, verb)
}

func (s *session) needToCreate(topic string) error {
	if s.may(opCreate, metadata.Whole()) {
		return nil
	}
	return s.need(opCreate, onTopic(topic))
}

// topicFor finds a topic that the user may do something with. One who may not
// does not learn whether a topic of that name exists.
func (s *session) topicFor(op kmsg.ACLOperation, state *metadata.State, ref topicRef) (*metadata.Topic, error) {
	t, err := ref.in(state)
	if err == nil {
		ref.name = t.Name
	} else if ref.byID {
		return nil, err
	}
	if denied := s.need(op, onTopic(ref.name)); denied != nil {
		return nil, denied
	}
	return t, err
}

// permitted narrows a bit set of operations to those that the user may do.
func (s *session) permitted(operations int32, r metadata.Resource) int32 {
	for op := opRead; op <= kmsg.ACLOperationIdempotentWrite; op++ {
		if !s.may(op, r) {
			operations &^= 1 << op
		}
	}
	return operations
}
