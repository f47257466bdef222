package groups

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// topicBy is the field that names a topic, which is its id from some version on.
func topicBy(firstByID int16) shape.Shape {
	return shape.Both(shape.Until(firstByID-1, shape.Text), shape.Since(firstByID, shape.UUID))
}

// namer finds the names of one request's topics. The newest versions give only ids, and ACLs go by names.
type namer struct {
	metadata *fresh.Metadata
	state    *metadata.State
	byID     bool
	// caughtUp keeps a request to one wait for the quorum, however many of its ids are unknown.
	caughtUp bool
}

func newNamer(m *fresh.Metadata, byID bool) *namer {
	return &namer{metadata: m, state: m.State(), byID: byID}
}

// name is empty for an id that no topic has.
func (n *namer) name(ctx context.Context, given string, id ids.Topic) string {
	if !n.byID {
		return given
	}
	if n.state.TopicByID(id) == nil && !n.caughtUp {
		n.state, n.caughtUp = n.metadata.Fresh(ctx), true
	}
	if t := n.state.TopicByID(id); t != nil {
		return t.Name
	}
	return ""
}

// allows reports whether a caller may commit offsets of a topic that name has returned.
func (n *namer) allows(caller access.Caller, name string) bool {
	return !n.unknown(name) && caller.Passes(access.Read, access.Topic(name))
}

// refusal is the answer for a topic that is not allowed.
func (n *namer) refusal(name string) *kerr.Error {
	if n.unknown(name) {
		return kerr.UnknownTopicID
	}
	return kerr.TopicAuthorizationFailed
}

func (n *namer) unknown(name string) bool { return n.byID && name == "" }
