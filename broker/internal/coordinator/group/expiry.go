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
		g.offsets.dropDeletedTopics(m.env)
		hasPending := len(m.pending.byGroup[name]) > 0
		if !hasPending {
			g.dropExpiredOffsets()
		}
		nothingLeft := g.vacant() && len(g.offsets.topics) == 0 && !hasPending
		if nothingLeft && hasPassed(m.env, sweepInterval, g.since) {
			m.drop(g)
		}
	}
}

// hasPassed reports whether so much time has really gone by since a stamp.
func hasPassed(env Env, age time.Duration, stamp time.Time) bool {
	return env.Reached(age).Sub(stamp) >= age
}

// dropDeletedTopics forgets the offsets of topics that are known to be deleted.
// Those of a topic that is only missing stay until they expire, for the metadata
// may have been recovered from an older copy.
func (o *offsets) dropDeletedTopics(env Env) {
	for _, name := range slices.Sorted(maps.Keys(o.topics)) {
		committedTo := o.topics[name].id
		if id, _ := env.Topic(name); id != committedTo && env.Deleted(committedTo) {
			o.dropTopic(name)
		}
	}
}

// dropExpiredOffsets spares the topics that a member reads.
func (g *group) dropExpiredOffsets() {
	// Members may have been reading an idle topic until they left, without a commit.
	hadMembers := !g.occupied() && g.protocolType != ""
	usedLately := hadMembers && !hasPassed(g.env, g.env.OffsetRetention(), g.since)
	subscribed := g.subscriptions()
	for _, name := range slices.Sorted(maps.Keys(g.offsets.topics)) {
		if subscribed(name) {
			continue
		}
		partitions := g.offsets.topics[name].partitions
		for _, index := range slices.Sorted(maps.Keys(partitions)) {
			if partitions[index].expired(g.env, usedLately) {
				g.offsets.drop(place{name, index})
			}
		}
	}
}

// expired goes by the retention that the client asked for, if any. Otherwise no commit expires in a group that was used lately.
func (c commit) expired(env Env, usedLately bool) bool {
	if !c.expires.IsZero() {
		return hasPassed(env, c.expires.Sub(c.at), c.at)
	}
	return !usedLately && hasPassed(env, env.OffsetRetention(), c.at)
}
