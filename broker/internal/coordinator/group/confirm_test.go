package group

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
)

// oldPair is a pair whose leader joins as kafkajs does.
func oldPair(t *testing.T, leaderInstance string) (w *world, leader, follower *classic) {
	t.Helper()
	w, leader, follower = pair(t, leaderInstance, "")
	leader.req.Version = 5
	return w, leader, follower
}

// rejoinSpared joins again, and expects to lead the generation that it had.
func (c *classic) rejoinSpared() []kmsg.JoinGroupResponseMember {
	c.t.Helper()
	generation := c.generation
	c.join()
	resp := c.joined(nil)
	if resp.Generation != generation || resp.LeaderID != c.req.MemberID || len(resp.Members) != 2 {
		c.t.Fatalf("the leader of generation %d got %+v", generation, resp)
	}
	return resp.Members
}

func TestLeaderFollowsAMoveWithoutARebalance(t *testing.T) {
	for name, move := range map[string]func(*world){"coordinator": (*world).move, "partition": (*world).elect} {
		t.Run(name, func(t *testing.T) {
			w, leader, follower := oldPair(t, "")
			move(w)
			for range 2 {
				members := leader.rejoinSpared()
				leader.commit("a", 1, nil)
				follower.commit("a", 2, nil)
				follower.join()
				follower.joined(nil)
				follower.sync()
				follower.synced(nil)

				written := len(w.log)
				leader.sync(members...)
				if got := leader.synced(nil); got != leader.req.MemberID || len(w.log) != written {
					t.Fatalf("assigned %q, with %d new records", got, len(w.log)-written)
				}
			}
			for range rebalance / time.Second {
				leader.heartbeat(nil)
				follower.beatFor(time.Second)
			}
			w.expectState("Stable", 2)
		})
	}
}

func TestLeaderThatFollowsNoMoveRebalances(t *testing.T) {
	for name, change := range map[string]func(*classic){
		"nothing moved":       func(*classic) {},
		"another topic moved": func(c *classic) { c.epochs["b"]++ },
		"the topic grew":      func(c *classic) { c.gained["a"]++; c.elect() },
		"the topic is new":    func(c *classic) { c.topics["a"] = ids.Topic{9}; c.elect() },
		"a newer client":      func(c *classic) { c.move(); c.req.Version = 6 },
		"a new subscription":  func(c *classic) { c.move(); c.req.Protocols = offer("b", "range") },
	} {
		t.Run(name, func(t *testing.T) {
			_, leader, follower := oldPair(t, "")
			change(leader)
			leader.join()
			leader.stillWaits()
			follower.heartbeat(kerr.RebalanceInProgress)
		})
	}
}

func TestNewAssignmentAfterAMoveRebalancesOnce(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){"here": func(*world) {}, "at the next coordinator": (*world).move} {
		t.Run(name, func(t *testing.T) {
			w, leader, follower := oldPair(t, "")
			w.elect()
			members := leader.rejoinSpared()
			meanwhile(w)
			leader.sync(members[0])
			leader.synced(kerr.RebalanceInProgress)
			follower.heartbeat(kerr.RebalanceInProgress)
			leader.commit("a", 1, nil)
			follower.commit("a", 2, nil)
			w.form(leader, follower)

			leader.join() // The move is older than this assignment.
			leader.stillWaits()
		})
	}
}

func TestAssignmentIsConfirmedAtTheNextCoordinator(t *testing.T) {
	w, leader, follower := oldPair(t, "")
	w.elect()
	members := leader.rejoinSpared()
	w.move()
	leader.sync(members...)
	leader.synced(nil)
	follower.heartbeat(nil)
}

func TestAssignmentOfNothingIsNotIgnored(t *testing.T) {
	w, static, _ := oldPair(t, "one")
	w.move()
	static.rejoinSpared()
	static.sync()
	static.synced(kerr.RebalanceInProgress)

	w, dynamic, _ := oldPair(t, "")
	w.elect()
	dynamic.rejoinSpared()
	w.move()
	dynamic.sync()
	dynamic.synced(kerr.RebalanceInProgress)
}

func TestUnaskedAssignmentIsIgnoredAsInKafka(t *testing.T) {
	_, leader, follower := oldPair(t, "")
	leader.assign(share{MemberID: leader.req.MemberID, MemberAssignment: []byte("all")})
	if got := leader.synced(nil); got != leader.req.MemberID {
		t.Fatalf("assigned %q", got)
	}
	follower.heartbeat(nil)
}

func TestRepeatedSyncHoldsThoughAStaticMemberHasRestarted(t *testing.T) {
	w, leader, follower := pair(t, "pod-1", "pod-2")
	w.move()
	w.consumer("pod-2").join()
	leader.sync(kmsg.JoinGroupResponseMember{MemberID: leader.req.MemberID}, kmsg.JoinGroupResponseMember{MemberID: follower.req.MemberID})
	leader.synced(nil)
	w.expectState("Stable", 2)
}

func TestLeaderThatNeverConfirmsIsDropped(t *testing.T) {
	w, leader, follower := oldPair(t, "")
	w.elect()
	leader.beatFor(session / 2)
	for range rebalance / time.Second {
		follower.heartbeat(nil)
		leader.rejoinSpared()
		w.pass(time.Second)
	}
	leader.heartbeat(kerr.UnknownMemberID)
	w.expectState("PreparingRebalance", 1)
}

func TestAssignmentsOfConsumersAreComparedByMeaning(t *testing.T) {
	type topic = kmsg.ConsumerMemberAssignmentTopic
	of := func(name string, partitions ...int32) topic { return topic{Topic: name, Partitions: partitions} }
	encode := func(version int16, userData string, topics ...topic) []byte {
		return (&kmsg.ConsumerMemberAssignment{Version: version, Topics: topics, UserData: []byte(userData)}).AppendTo(nil)
	}
	stored := encode(1, "", of("a", 0, 1), of("b", 2))
	reordered := encode(1, "", of("b", 2), of("a", 1, 0))
	for name, c := range map[string]struct {
		protocolType string
		proposed     []byte
		want         *kerr.Error
	}{
		"another order":          {"consumer", reordered, nil},
		"one more partition":     {"consumer", encode(1, "", of("a", 0, 1), of("b", 2, 3)), kerr.RebalanceInProgress},
		"one topic less":         {"consumer", encode(1, "", of("a", 0, 1)), kerr.RebalanceInProgress},
		"other user data":        {"consumer", encode(1, "x", of("a", 0, 1), of("b", 2)), kerr.RebalanceInProgress},
		"another version":        {"consumer", encode(2, "", of("a", 0, 1), of("b", 2)), kerr.RebalanceInProgress},
		"cut short":              {"consumer", stored[:9], kerr.RebalanceInProgress},
		"no consumer, same":      {"connect", stored, nil},
		"no consumer, reordered": {"connect", reordered, kerr.RebalanceInProgress},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			leader := w.consumer("")
			leader.req.Version = 2
			leader.req.ProtocolType = c.protocolType
			leader.join()
			w.pass(gatherDelay)
			leader.joined(nil)
			leader.assign(share{MemberID: leader.req.MemberID, MemberAssignment: stored})
			w.move()
			leader.join()
			leader.joined(nil)
			leader.assign(share{MemberID: leader.req.MemberID, MemberAssignment: c.proposed})
			if got := leader.synced(c.want); c.want == nil && got != string(stored) {
				t.Fatalf("assigned %q, not what is stored", got)
			}
		})
	}
}
