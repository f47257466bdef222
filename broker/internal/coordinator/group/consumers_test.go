package group

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/ids"
)

type partitionSet = map[ids.Partition]bool

// modern is a client of "g" in the consumer protocol, that does nothing unasked.
type modern struct {
	*world
	id, instance, assignor string
	topics                 []string
	pattern                string
	matched                []string
	epoch                  int32
	// owns is what it reads, and assigned what it was last told to.
	owns, assigned partitionSet
	// ahead is that of its last answer.
	ahead bool
}

func (w *world) modern(id string) *modern {
	return &modern{world: w, id: id, topics: []string{"a"}, owns: partitionSet{}}
}

// quiet is a heartbeat that leaves out all that it may.
func (c *modern) quiet() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "g", MemberID: c.id, MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1}
}

func (c *modern) full() *kmsg.ConsumerGroupHeartbeatRequest {
	req := c.quiet()
	req.InstanceID, req.ServerAssignor = fields.Nullable(c.instance), fields.Nullable(c.assignor)
	req.RebalanceTimeoutMillis = int32(rebalance.Milliseconds())
	req.SubscribedTopicNames, req.SubscribedTopicRegex = c.topics, fields.Nullable(c.pattern)
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for p := range c.owns {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: p.Topic, Partitions: []int32{p.Index}})
	}
	return req
}

// unheard makes a request whose answer the client does not get.
func (c *modern) unheard(req *kmsg.ConsumerGroupHeartbeatRequest) (resp *kmsg.ConsumerGroupHeartbeatResponse) {
	c.t.Helper()
	if refusal := consumer.Check(req); refusal != nil {
		c.t.Fatalf("%s: %s", c.id, refusal.Why)
	}
	resp, c.ahead = c.m.ConsumerHeartbeat(c.now, consumer.Beat{ConsumerGroupHeartbeatRequest: req, Pattern: c.pattern, Matched: c.matched})
	return resp
}

// hear takes up new partitions at once. It keeps the old ones until drop.
func (c *modern) hear(resp *kmsg.ConsumerGroupHeartbeatResponse) {
	c.epoch = max(resp.MemberEpoch, 0)
	if resp.ErrorCode != 0 || resp.MemberEpoch < 0 {
		c.owns, c.assigned = partitionSet{}, nil
	}
	if resp.Assignment == nil {
		return
	}
	c.assigned = partitionSet{}
	for _, t := range resp.Assignment.Topics {
		for _, index := range t.Partitions {
			c.assigned[ids.Partition{Topic: t.TopicID, Index: index}] = true
		}
	}
	maps.Copy(c.owns, c.assigned)
}

func (c *modern) drop() {
	maps.DeleteFunc(c.owns, func(p ids.Partition, _ bool) bool { return !c.assigned[p] })
}

func (c *modern) send(req *kmsg.ConsumerGroupHeartbeatRequest, want *kerr.Error) *kmsg.ConsumerGroupHeartbeatResponse {
	c.t.Helper()
	resp := c.unheard(req)
	c.settle()
	c.expect("the heartbeat of "+c.id, resp.ErrorCode, want)
	c.hear(resp)
	return resp
}

// beat wants the member to be left with so many partitions assigned.
func (c *modern) beat(partitions int) {
	c.t.Helper()
	c.send(c.full(), nil)
	if len(c.assigned) != partitions {
		c.t.Fatalf("%s is assigned %v, want %d partitions", c.id, c.assigned, partitions)
	}
}

func (c *modern) leave(epoch int32) {
	c.t.Helper()
	c.epoch = epoch
	c.send(c.full(), nil)
}

func (c *modern) commit(p ids.Partition, epoch int32, want *kerr.Error) {
	c.t.Helper()
	req := &kmsg.OffsetCommitRequest{Version: CommitByID, Group: "g", MemberID: c.id, Generation: epoch, Topics: []kmsg.OffsetCommitRequestTopic{
		{TopicID: p.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: p.Index, Offset: 5}}},
	}}
	c.expect("commit", c.sendCommit(req), want)
}

func first(set partitionSet) ids.Partition {
	return slices.MinFunc(slices.Collect(maps.Keys(set)), ids.Partition.Compare)
}

// pair returns two members that have two partitions each.
func (w *world) pair(instance string) (one, two *modern) {
	w.t.Helper()
	one, two = w.modern("one"), w.modern("two")
	one.instance = instance
	one.beat(4)
	two.beat(0)
	one.beat(2)
	one.drop()
	one.beat(2)
	two.beat(2)
	return one, two
}

func (w *world) expectGroup(protocol, state string, members int) Summary {
	w.t.Helper()
	s := w.m.groups["g"].summary()
	if s.Protocol != protocol || s.State != state || s.Members != members {
		w.t.Fatalf("the group is %s and %s with %d members, want %s and %s with %d", s.Protocol, s.State, s.Members, protocol, state, members)
	}
	return s
}

func TestAPartitionPassesOnOnlyOnceItsOwnerHasDroppedIt(t *testing.T) {
	w := newWorld(t)
	one, two := w.modern("one"), w.modern("two")
	one.beat(4)
	before := one.epoch
	two.beat(0)
	one.beat(2)
	one.send(one.quiet(), nil)
	one.beat(2)
	two.beat(0)
	if one.epoch != before {
		t.Errorf("its epoch has gone from %d to %d while it owns too much", before, one.epoch)
	}
	w.expectGroup("consumer", "Reconciling", 2)
	one.drop()
	one.beat(2)
	two.beat(2)
	w.expectGroup("consumer", "Stable", 2)
}

func TestAMemberThatDoesNotDropInTimeIsRemoved(t *testing.T) {
	w := newWorld(t)
	one, two := w.modern("one"), w.modern("two")
	one.beat(4)
	for range rebalance / time.Second {
		two.beat(0)
		one.beat(2)
		w.pass(time.Second)
	}
	two.beat(4)
	one.send(one.quiet(), kerr.UnknownMemberID)
}

func TestASilentMemberIsRemoved(t *testing.T) {
	w := newWorld(t)
	_, two := w.pair("")
	w.pass(session - time.Second)
	two.beat(2)
	w.pass(time.Second)
	two.beat(4)
}

func TestOnlyNewsWaitsForTheLog(t *testing.T) {
	w := newWorld(t)
	one, two := w.modern("one"), w.modern("two")
	one.beat(4)
	two.hear(two.unheard(two.full()))
	if !two.ahead {
		t.Error("a join does not wait")
	}
	one.unheard(one.quiet())
	w.m.Flush()
	if one.unheard(one.full()); !one.ahead {
		t.Error("an assignment that is being written is shown to a member that asks again")
	}
	if two.unheard(two.quiet()); two.ahead {
		t.Error("a heartbeat that shows nothing new waits")
	}
	w.m.Stored()
	if one.unheard(one.full()); one.ahead {
		t.Error("an assignment that is stored waits")
	}
}

func TestALostAnswerCostsNoPartitions(t *testing.T) {
	w := newWorld(t)
	one, two := w.pair("")
	old := one.epoch
	two.leave(-1)
	one.unheard(one.quiet())
	w.modern("three").leaveAfterJoin()
	one.unheard(one.full())
	w.move()
	one.beat(4)

	one.epoch = old - 1
	one.send(one.full(), kerr.FencedMemberEpoch)
	one.beat(4)
	one.epoch++
	one.send(one.full(), kerr.FencedMemberEpoch)
}

func (c *modern) leaveAfterJoin() {
	c.send(c.full(), nil)
	c.leave(-1)
}

func TestAMemberThatOwnsWhatItMustNotIsFencedInItsLastEpoch(t *testing.T) {
	w := newWorld(t)
	one, two := w.pair("")
	w.modern("three").leaveAfterJoin()
	one.unheard(one.quiet())
	one.owns[first(two.owns)] = true
	one.send(one.full(), kerr.FencedMemberEpoch)
}

// A former coordinator repeats a request at its successor, and the client never learns that an answer was lost.
func TestASuccessorSendsEachMemberItsAssignment(t *testing.T) {
	w := newWorld(t)
	one, two := w.modern("one"), w.modern("two")
	one.beat(4)
	two.beat(0)
	one.beat(2)
	one.drop()
	one.beat(2)
	two.unheard(two.quiet())
	w.move()
	if two.send(two.quiet(), nil); len(two.assigned) != 2 {
		t.Errorf("it is assigned %v", two.assigned)
	}
	if resp := two.send(two.quiet(), nil); resp.Assignment != nil {
		t.Error("it is sent its assignment again")
	}
}

func TestOnlyMembersAndTopicsRaiseTheEpoch(t *testing.T) {
	w := newWorld(t)
	one, two := w.pair("")
	epoch := one.epoch
	w.elect()
	w.compact()
	w.move()
	w.pass(session - time.Second)
	one.beat(2)
	two.beat(2)
	if w.m.Dirty() || w.expectGroup("consumer", "Stable", 2).Generation != epoch {
		t.Fatalf("a move has changed the group: %+v", w.m.DescribeConsumers("g"))
	}
	w.gained["a"] = 2
	w.move()
	one.beat(3)
	w.topics["a"] = ids.Topic{3}
	one.beat(0)
	if got := w.expectGroup("consumer", "Reconciling", 2).Generation; got != epoch+2 {
		t.Errorf("the epoch has gone from %d to %d over two changes", epoch, got)
	}
}

func TestACommitNeedsAnEpochSinceWhichItsPartitionWasHeld(t *testing.T) {
	w := newWorld(t)
	one, two := w.pair("")
	kept, gained, old := first(one.owns), first(two.owns), one.epoch
	two.leave(-1)
	one.beat(4)
	w.move()
	one.commit(kept, old, nil)
	one.commit(gained, old, kerr.StaleMemberEpoch)
	one.commit(gained, one.epoch, nil)
	one.commit(kept, one.epoch+1, kerr.StaleMemberEpoch)
	two.commit(gained, old, kerr.UnknownMemberID)
	w.outsider().commit("a", 1, kerr.UnknownMemberID)
	one.leave(-1)
	w.outsider().commit("a", 1, nil)
}

func TestAStaticMemberHandsItsPartitionsToItsSuccessor(t *testing.T) {
	w := newWorld(t)
	one, two := w.pair("instance")
	had, epoch := maps.Clone(one.owns), one.epoch
	next := w.modern("next")
	next.instance = one.instance
	next.send(next.full(), kerr.UnreleasedInstanceID)
	one.leave(-2)
	w.move()
	two.beat(2)
	next.beat(2)
	if !maps.Equal(next.owns, had) || next.epoch != epoch {
		t.Errorf("it has %v in epoch %d, want %v in %d", next.owns, next.epoch, had, epoch)
	}
	one.epoch = epoch
	one.send(one.full(), kerr.FencedInstanceID)

	next.leave(-2)
	w.pass(session - time.Second)
	two.beat(2)
	w.pass(time.Second)
	two.beat(4)
}

func TestTheAssignorIsTheOneThatMostName(t *testing.T) {
	w := newWorld(t)
	for i, step := range []struct{ names, want string }{{"", "uniform"}, {"range", "range"}, {"uniform", "uniform"}, {"range", "range"}} {
		c := w.modern(string(rune('a' + i)))
		c.assignor = step.names
		c.send(c.full(), nil)
		if got := w.m.DescribeConsumers("g").AssignorName; got != step.want {
			t.Errorf("with %d members it is %s, want %s", i+1, got, step.want)
		}
	}
}

func TestANewcomerToALargeGroupWaitsWhileTheAssignorRests(t *testing.T) {
	w := newWorld(t)
	w.gained["a"] = 9996
	one, two := w.modern("one"), w.modern("two")
	one.beat(10_000)
	two.beat(0)
	one.beat(10_000)
	w.expectGroup("consumer", "Assigning", 2)
	w.pass(time.Second)
	one.beat(5000)
}

func TestOffsetsExpireOnlyLongAfterTheLastMemberHasGone(t *testing.T) {
	w := newWorld(t)
	one := w.modern("one")
	one.beat(4)
	one.commit(first(one.owns), one.epoch, nil)
	w.ahead = -2 * offsetRetention
	one.leave(-1)
	w.move()
	w.pass(offsetRetention - time.Hour)
	w.expectOffset("a", 5)
	w.pass(2 * time.Hour)
	if w.compact(); len(w.log) > 0 {
		t.Errorf("%d records are left", len(w.log))
	}
}

// assignmentOf gives a classic member some partitions of the topic "a".
func assignmentOf(c *classic, userData []byte, partitions ...int32) share {
	a := kmsg.ConsumerMemberAssignment{UserData: userData, Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "a", Partitions: partitions}}}
	return share{MemberID: c.req.MemberID, MemberAssignment: a.AppendTo(nil)}
}

// alone returns the only member of a stable classic group.
func (w *world) alone(instance string, userData []byte) *classic {
	c := w.consumer(instance)
	c.join()
	w.pass(gatherDelay)
	c.joined(nil)
	c.assign(assignmentOf(c, userData, 0, 1, 2, 3))
	c.synced(nil)
	return c
}

// rejoin takes an eager classic member of a group of consumers through a rebalance, and wants it to get so many partitions.
func (c *classic) rejoin(partitions int) {
	c.t.Helper()
	c.join()
	if resp := c.joined(nil); resp.LeaderID != "" {
		c.t.Fatalf("%s leads", resp.LeaderID)
	}
	c.sync()
	var a kmsg.ConsumerMemberAssignment
	err := a.ReadFrom([]byte(c.synced(nil)))
	if err != nil || len(a.Topics) != 1 || len(a.Topics[0].Partitions) != partitions {
		c.t.Fatalf("it is assigned %+v with error %v, want %d partitions", a, err, partitions)
	}
}

func TestALiveGroupIsConvertedAndBack(t *testing.T) {
	w := newWorld(t)
	old, one := w.alone("", nil), w.modern("one")
	old.commit("a", 7, nil)
	one.beat(0)
	w.expectGroup("consumer", "Reconciling", 2)
	w.move()
	old.heartbeat(kerr.RebalanceInProgress)
	old.commit("a", 8, nil)
	one.beat(0)
	old.rejoin(2)
	one.beat(2)
	old.heartbeat(nil)
	w.expectGroup("consumer", "Stable", 2)

	one.leave(-1)
	w.expectGroup("classic", "PreparingRebalance", 1)
	w.compact()
	w.move()
	old.heartbeat(kerr.RebalanceInProgress)
	old.commit("a", 9, nil)
	before := old.generation
	old.join()
	if resp := old.joined(nil); resp.LeaderID != resp.MemberID || resp.Generation != before+1 {
		t.Errorf("after generation %d it gets %+v", before, resp)
	}
	w.expectOffset("a", 9)
	if w.compact(); len(w.log) != 2 {
		t.Errorf("%d records are left, besides the group's and its offset", len(w.log)-2)
	}
}

func TestAGroupGoesBackOnlyWhenItsMembersShareAnEpoch(t *testing.T) {
	w := newWorld(t)
	old, one, late := w.alone("", nil), w.modern("one"), w.consumer("")
	one.beat(0)
	late.join()
	late.joined(nil)
	one.leave(-1)
	w.expectGroup("consumer", "Assigning", 2)
	old.commit("a", 1, nil)
	old.rejoin(2)
	late.heartbeat(kerr.RebalanceInProgress)
	late.join()
	late.joined(nil)
	w.expectGroup("classic", "PreparingRebalance", 2)
	old.heartbeat(kerr.RebalanceInProgress)
}

func TestAStaticMemberChangesItsProtocolByARestart(t *testing.T) {
	w := newWorld(t)
	old, next := w.alone("instance", nil), w.modern("next")
	next.instance = "instance"
	next.beat(4)
	old.heartbeat(kerr.FencedInstanceID)
	next.leave(-2)
	again := w.consumer("instance")
	again.join()
	again.joined(nil)
	w.expectGroup("classic", "PreparingRebalance", 1)
}

func TestAGroupThatCannotBeConvertedStaysAsItIs(t *testing.T) {
	for _, protocolType := range []string{"", "connect"} {
		w := newWorld(t)
		old := w.alone("", []byte("tasks"))
		w.m.groups["g"].protocolType = cmp.Or(protocolType, "consumer")
		records := len(w.log)
		one := w.modern("one")
		one.send(one.full(), kerr.GroupIDNotFound)
		old.heartbeat(nil)
		if len(w.log) != records {
			t.Errorf("the refusal has left %d records", len(w.log)-records)
		}
		w.expect("leave", old.leave(), nil)
		one.beat(4)
	}
}

func TestTheDataOfAStickyAssignorIsNoObstacleToConversion(t *testing.T) {
	w := newWorld(t)
	w.alone("", []byte("what it had before"))
	for _, mem := range w.m.groups["g"].members {
		mem.protocols[0].Name = "cooperative-sticky"
	}
	w.m.groups["g"].protocol = "cooperative-sticky"
	w.modern("one").beat(0)
	w.expectGroup("consumer", "Reconciling", 2)
}

func TestANewMatchOfAPatternMovesNoOtherPartition(t *testing.T) {
	for _, bothMayDescribe := range []bool{true, false} {
		w := newWorld(t)
		one, two := w.pair("")
		for _, c := range []*modern{one, two} {
			c.topics, c.pattern, c.matched = []string{}, "a|b", []string{"a"}
			c.beat(2)
		}
		one.matched = []string{"a", "b"}
		one.beat(2)
		if !bothMayDescribe {
			w.pass(4 * time.Second)
			w.expectGroup("consumer", "Assigning", 2)
			one.send(one.full(), nil)
			w.expectGroup("consumer", "Reconciling", 2)
			continue
		}
		two.matched = one.matched
		for _, c := range []*modern{two, one} {
			c.send(c.full(), nil)
			if len(c.assigned) <= 2 || len(c.assigned) != len(c.owns) {
				t.Errorf("%s owns %v, and is assigned %v", c.id, c.owns, c.assigned)
			}
		}
	}
}

func TestAGroupSubscribesToABoundedNumberOfNames(t *testing.T) {
	w := newWorld(t)
	one, two := w.modern("one"), w.modern("two")
	for i := range 110_000 {
		one.topics = append(one.topics, "x"+strconv.Itoa(i))
		two.topics = append(two.topics, "y"+strconv.Itoa(i))
	}
	one.beat(4)
	two.send(two.full(), kerr.GroupMaxSizeReached)
	one.topics = []string{"a"}
	one.beat(4)
	two.beat(0)
}

func TestAClassicMemberThatDoesNotJoinAgainIsRemoved(t *testing.T) {
	w := newWorld(t)
	old, one := w.alone("", nil), w.modern("one")
	for range rebalance / time.Second {
		one.beat(0)
		old.heartbeat(kerr.RebalanceInProgress)
		w.pass(time.Second)
	}
	one.beat(4)
}

func TestAGrantIsTakenBackIfACrashHasLostTheRemovalThatItFollowed(t *testing.T) {
	w := newWorld(t)
	one, two := w.pair("")
	had := maps.Clone(two.owns)
	w.pass(session - time.Second)
	one.beat(2)
	w.now = w.now.Add(time.Second)
	w.m.Tick(w.now)
	one.unheard(one.full())
	w.log = append(w.log, w.m.Flush()[0])
	w.m = New(w)
	w.move()
	one.beat(2)
	two.beat(2)
	if !maps.Equal(two.assigned, had) {
		t.Errorf("it is assigned %v, and has been reading %v", two.assigned, had)
	}
}
