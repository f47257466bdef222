package group

import (
	"maps"

	"github.com/ebb/ebb/broker/internal/coordinator/embedded"
)

// addTopics adds what a consumer subscribes to, under any of its protocols, and reports whether that could be told.
func (mem *member) addTopics(topics map[string]bool) (known bool) {
	for _, p := range mem.protocols {
		subscription, readable := embedded.ReadSubscription(p.Metadata)
		if !readable {
			return false
		}
		for _, topic := range subscription.Topics {
			topics[topic] = true
		}
	}
	return true
}

// opaque reports whether the group has members that are not consumers, so that nobody can tell what they read.
func (g *group) opaque() bool { return g.phase != empty && g.protocolType != embedded.ProtocolType }

// subscribed returns the topics that any member reads, or nil where that cannot be told.
func (g *group) subscribed() map[string]bool {
	if g.consumers != nil {
		return g.consumers.Subscribed()
	}
	if g.opaque() {
		return nil
	}
	topics := map[string]bool{}
	for _, mem := range g.members {
		known := mem.addTopics(topics)
		if !known {
			return nil
		}
	}
	return topics
}

// subscriptions returns a test of whether any member reads a topic. Where that
// cannot be told, every topic passes.
func (g *group) subscriptions() func(topic string) bool {
	topics := g.subscribed()
	return func(topic string) bool { return topics == nil || topics[topic] }
}

// resubscribes reports whether a restarted consumer wants other topics than before. The
// rest of its metadata, such as the partitions that it owns, changes with every restart.
func (g *group) resubscribes(old, mem *member) bool {
	before, after := map[string]bool{}, map[string]bool{}
	knownBefore := old.addTopics(before)
	knownAfter := mem.addTopics(after)
	return g.protocolType == embedded.ProtocolType && knownBefore && knownAfter && !maps.Equal(before, after)
}
