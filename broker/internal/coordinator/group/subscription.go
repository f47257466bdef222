package group

import "github.com/twmb/franz-go/pkg/kbin"

// consumerProtocol is the protocol type whose members' metadata lists topics.
const consumerProtocol = "consumer"

// addTopics adds the topics that a consumer's metadata names, and reports whether it could be read.
func addTopics(topics map[string]bool, metadata []byte) bool {
	// Every version of the metadata, those to come too, starts with these two fields.
	r := kbin.Reader{Src: metadata}
	r.Int16()
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		topics[r.String()] = true
	}
	return r.Ok()
}

// topics returns what a consumer subscribes to, under any of its protocols, and whether that could be told.
func (mem *member) topics() (topics map[string]bool, known bool) {
	topics = map[string]bool{}
	for _, p := range mem.protocols {
		if !addTopics(topics, p.Metadata) {
			return nil, false
		}
	}
	return topics, true
}

// subscribed returns the topics that any member reads, or nil where that cannot be told.
func (g *group) subscribed() map[string]bool {
	if g.phase != empty && g.protocolType != consumerProtocol {
		return nil
	}
	topics := map[string]bool{}
	for _, mem := range g.members {
		for _, p := range mem.protocols {
			if !addTopics(topics, p.Metadata) {
				return nil
			}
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
