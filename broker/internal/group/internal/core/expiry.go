package core

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// consumerProtocol is the protocol type whose members' metadata lists topics.
const consumerProtocol = "consumer"

// sweep forgets expired offsets, and then groups that have nothing left.
func (m *Machine) sweep(now time.Time) {
	for _, name := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[name]
		m.dropDeletedTopics(g)
		m.dropExpiredOffsets(now, g)
		if g.phase == empty && len(g.invited)+len(g.topics) == 0 && now.Sub(g.since) >= sweepInterval {
			m.dropGroup(g)
		}
	}
}

// dropDeletedTopics comes before every look at a group's offsets, so no one
// needs to tell a Machine that a topic is gone.
func (m *Machine) dropDeletedTopics(g *group) {
	for _, name := range slices.Sorted(maps.Keys(g.topics)) {
		if id, _ := m.env.Topic(name); id != g.topics[name].id {
			m.dropTopic(g, name)
		}
	}
}

func (m *Machine) dropExpiredOffsets(now time.Time, g *group) {
	// Members may have been reading an idle topic until they left, without a commit.
	var usedUntil time.Time
	if g.phase == empty && g.protocolType != "" {
		usedUntil = g.since
	}
	subscribed := g.subscriptions()
	for _, name := range slices.Sorted(maps.Keys(g.topics)) {
		if subscribed(name) {
			continue
		}
		partitions := g.topics[name].partitions
		for _, index := range slices.Sorted(maps.Keys(partitions)) {
			c := partitions[index]
			expired := now.Sub(c.at) >= offsetRetention && now.Sub(usedUntil) >= offsetRetention
			if !c.expires.IsZero() {
				expired = !now.Before(c.expires)
			}
			if expired {
				m.dropOffset(g, name, index)
			}
		}
	}
}

// subscriptions returns a test of whether any member reads a topic. Where that
// cannot be told, every topic passes.
func (g *group) subscriptions() func(topic string) bool {
	topics, known := map[string]bool{}, g.phase == empty || g.protocolType == consumerProtocol
	for _, mem := range g.members {
		for _, p := range mem.protocols {
			// Every version of the metadata, those to come too, starts with these two fields.
			r := kbin.Reader{Src: p.Metadata}
			r.Int16()
			for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
				topics[r.String()] = true
			}
			known = known && r.Ok()
		}
	}
	return func(topic string) bool { return !known || topics[topic] }
}

func (m *Machine) dropGroup(g *group) {
	for _, topic := range slices.Sorted(maps.Keys(g.topics)) {
		m.dropTopic(g, topic)
	}
	delete(m.groups, g.name)
	delete(m.timed, g.name)
	m.changed[g.name] = true
}
