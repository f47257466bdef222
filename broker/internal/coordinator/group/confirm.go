package group

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// kafkajs and kafka-go can follow a coordinator only by joining again, and kafkajs does so for a partition's leader too.
// When the group's leader does that, Kafka rebalances. Here it is asked to assign once more within the present
// generation, and the group rebalances only if the result is new. It stays stable meanwhile, so commits go on.

// lastJoinToFollowMoves is the newest version of JoinGroup that those clients send.
// A leader with a newer one, such as Java's, rejoins only when it wants a rebalance.
const lastJoinToFollowMoves = 5

// topicLeaders is enough of a topic to tell later that one of its partitions has changed its leader.
type topicLeaders struct {
	id         ids.Topic
	partitions int
	epochs     int64
}

func (g *group) leadersOf(topic string) topicLeaders {
	id, partitions := g.env.Topic(topic)
	return topicLeaders{id: id, partitions: partitions, epochs: g.env.LeaderEpochs(topic)}
}

// noteLeaders follows an assignment. Only what moves after it counts, so a rebalance never leads to another.
func (g *group) noteLeaders() {
	g.inherited = false
	g.assignedOver = map[string]topicLeaders{}
	for topic := range g.subscribed() {
		if leaders := g.leadersOf(topic); leaders.partitions > 0 {
			g.assignedOver[topic] = leaders
		}
	}
}

// moved reports whether the coordinator, or the leader of a subscribed partition, has changed since the assignment.
// It stays true for the rest of the generation, since a client may join several times over one move.
func (g *group) moved() bool {
	if g.inherited {
		return true
	}
	for topic, before := range g.assignedOver {
		after := g.leadersOf(topic)
		samePartitions := after.id == before.id && after.partitions == before.partitions
		if samePartitions && after.epochs != before.epochs {
			return true
		}
	}
	return false
}

// mayFollowMove reports whether a move could be all that made the leader join again.
func (g *group) mayFollowMove(version int16) bool {
	return g.phase == stable && version <= lastJoinToFollowMoves && g.moved()
}

// askToConfirm answers the leader's JoinGroup with the present generation. The leader
// then has as long to sync as in a rebalance, and joining again gains it no time.
func (g *group) askToConfirm(now time.Time, leader *member) {
	if !leader.owesSync {
		leader.owesSync = true
		g.deadline = now.Add(g.rebalanceTimeout())
	}
	g.out.answerJoin(now, leader, g.joined(leader))
}

// mayBeConfirming reports whether a SyncGroup could follow from askToConfirm, here or at an earlier coordinator.
// That is not stored, so a request that is only repeated after a lost answer passes too. Its assignment holds.
func (g *group) mayBeConfirming(mem *member, shares []share) bool {
	if g.phase != stable || mem.id != g.leader {
		return false
	}
	// A static leader that has restarted is told not to assign, and syncs with nothing.
	skipped := mem.isStatic() && len(shares) == 0
	return mem.owesSync || (g.inherited && !skipped)
}
