package group

import (
	"maps"
	"slices"
	"time"
)

// sweep forgets expired offsets, and then groups that have nothing left.
func (m *Machine) sweep() {
	for _, name := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[name]
		m.dropDeletedTopics(g)
		m.dropExpiredOffsets(g)
		nothingLeft := g.phase == empty && len(g.invited)+len(g.topics) == 0
		if nothingLeft && m.hasPassed(sweepInterval, g.since) {
			m.dropGroup(g)
		}
	}
}

// hasPassed reports whether so much time has really gone by since a stamp.
func (m *Machine) hasPassed(age time.Duration, stamp time.Time) bool {
	return m.env.Reached(age).Sub(stamp) >= age
}

// dropDeletedTopics forgets the offsets of topics that are known to be deleted.
// Those of a topic that is only missing stay until they expire, for the metadata
// may have been recovered from an older copy.
func (m *Machine) dropDeletedTopics(g *group) {
	for _, name := range slices.Sorted(maps.Keys(g.topics)) {
		stored := g.topics[name].id
		if id, _ := m.env.Topic(name); id != stored && m.env.Deleted(stored) {
			m.dropTopic(g, name)
		}
	}
}

func (m *Machine) dropExpiredOffsets(g *group) {
	// Members may have been reading an idle topic until they left, without a commit.
	hadMembers := g.phase == empty && g.protocolType != ""
	usedLately := hadMembers && !m.hasPassed(offsetRetention, g.since)
	subscribed := g.subscriptions()
	for _, name := range slices.Sorted(maps.Keys(g.topics)) {
		if subscribed(name) {
			continue
		}
		partitions := g.topics[name].partitions
		for _, index := range slices.Sorted(maps.Keys(partitions)) {
			c := partitions[index]
			expired := !usedLately && m.hasPassed(offsetRetention, c.at)
			if !c.expires.IsZero() {
				expired = m.hasPassed(c.expires.Sub(c.at), c.at)
			}
			if expired {
				m.dropOffset(g, name, index)
			}
		}
	}
}

func (m *Machine) dropGroup(g *group) {
	for _, topic := range slices.Sorted(maps.Keys(g.topics)) {
		m.dropTopic(g, topic)
	}
	delete(m.groups, g.name)
	delete(m.timed, g.name)
	m.changed[g.name] = true
}
