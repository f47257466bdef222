package group

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

const (
	session         = 10 * time.Second
	rebalance       = time.Minute
	offsetRetention = 7 * 24 * time.Hour
)

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is one coordinator with its log and clock, and the group "g".
type world struct {
	t         reporter
	m         *Machine
	now       time.Time
	log       []record.Record
	topics    map[string]ids.Topic // each has four partitions, and those that it has gained
	gained    map[string]int
	epochs    map[string]int64
	deleted   []ids.Topic
	ahead     time.Duration // how far now is ahead of the cluster's time
	serial    int
	retention time.Duration // in place of offsetRetention
	revision  uint64
	answers   map[statemachine.Ticket]kmsg.Response
}

func newWorld(t reporter) *world {
	w := &world{
		t: t, now: time.UnixMilli(1_700_000_000_000),
		topics: map[string]ids.Topic{"a": {1}, "b": {2}}, answers: map[statemachine.Ticket]kmsg.Response{},
		gained: map[string]int{}, epochs: map[string]int64{},
	}
	w.m = New(w)
	w.m.Start(w.now, 1)
	return w
}

func (w *world) Topic(name string) (ids.Topic, int) {
	if id, ok := w.topics[name]; ok {
		return id, 4 + w.gained[name]
	}
	return ids.Topic{}, 0
}

func (w *world) TopicName(id ids.Topic) string {
	for name, has := range w.topics {
		if has == id {
			return name
		}
	}
	return ""
}

// Revision is new each time, since tests change the topics directly.
func (w *world) Revision() uint64 {
	w.revision++
	return w.revision
}

func (w *world) OffsetRetention() time.Duration { return cmp.Or(w.retention, offsetRetention) }

func (w *world) SessionTimeout() time.Duration { return session }

func (w *world) LeaderEpochs(topic string) int64 { return w.epochs[topic] }

func (w *world) Deleted(id ids.Topic) bool { return slices.Contains(w.deleted, id) }

func (w *world) Stamp() time.Time { return w.now.Add(-w.ahead) }

func (w *world) Reached(time.Duration) time.Time { return w.Stamp() }

func (w *world) Unique() string { return fmt.Sprint(w.ticket()) }

func (w *world) ticket() statemachine.Ticket {
	w.serial++
	return statemachine.Ticket(w.serial)
}

func (w *world) settle() {
	w.t.Helper()
	w.log = append(w.log, w.m.Flush()...)
	w.m.Stored()
	for _, a := range w.m.Answers() {
		if w.answers[a.Ticket] != nil {
			w.t.Fatalf("request %d was answered twice", a.Ticket)
		}
		w.answers[a.Ticket] = a.Response
	}
}

// pass lets time go by, and ticks only when the machine asks for it.
func (w *world) pass(d time.Duration) {
	w.t.Helper()
	end := w.now.Add(d)
	for !w.m.Due().After(end) {
		if w.m.Due().After(w.now) {
			w.now = w.m.Due()
		}
		w.m.Tick(w.now)
		w.settle()
		if !w.m.Due().After(w.now) {
			w.t.Fatalf("a tick left a timer that has run out, so the shell would spin")
		}
	}
	w.now = end
}

// move hands the groups to a new coordinator, through the log.
func (w *world) move() {
	w.t.Helper()
	w.settle()
	w.m = New(w)
	for _, r := range w.log {
		if err := w.m.Replay(r); err != nil {
			w.t.Fatalf("replay: %v", err)
		}
	}
	w.m.Start(w.now, 1)
}

// elect gives a partition of the topic "a" a new leader.
func (w *world) elect() { w.epochs["a"]++ }

// compact keeps the last record of each key, and no tombstones.
func (w *world) compact() {
	w.settle()
	var kept []record.Record
	seen := map[string]bool{}
	for _, r := range slices.Backward(w.log) {
		if !seen[string(r.Key)] && r.Value != nil {
			kept = append(kept, r)
		}
		seen[string(r.Key)] = true
	}
	slices.Reverse(kept)
	w.log = kept
}

func (w *world) expect(what string, got int16, want *kerr.Error) {
	w.t.Helper()
	if got != code(want) {
		w.t.Fatalf("%s: got %v, want %v", what, kerr.ErrorForCode(got), kerr.ErrorForCode(code(want)))
	}
}

func (w *world) expectState(state string, members int) {
	w.t.Helper()
	if d := w.m.Describe("g", 5); d.State != state || len(d.Members) != members {
		w.t.Fatalf("the group is %s with %d members, want %s with %d", d.State, len(d.Members), state, members)
	}
}

// classic is a client of "g", in that protocol, that does nothing unasked.
type classic struct {
	*world
	req        kmsg.JoinGroupRequest
	generation int32
	waiting    statemachine.Ticket
}

func offer(topic string, names ...string) []protocol {
	metadata := (&kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{topic}}).AppendTo(nil)
	var protocols []protocol
	for _, name := range names {
		protocols = append(protocols, protocol{Name: name, Metadata: metadata})
	}
	return protocols
}

// consumer returns a static member unless instance is empty.
func (w *world) consumer(instance string) *classic {
	return &classic{world: w, req: kmsg.JoinGroupRequest{
		Version: 9, Group: "g", InstanceID: fields.Nullable(instance), ProtocolType: "consumer", Protocols: offer("a", "range"),
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(rebalance.Milliseconds()),
	}}
}

func (c *classic) send() {
	c.waiting = c.ticket()
	c.m.Join(c.now, c.waiting, Client{ID: "client", Host: "/127.0.0.1"}, new(c.req))
	c.settle()
}

// join asks for an id first if it must.
func (c *classic) join() {
	c.send()
	if resp, ok := c.answers[c.waiting].(*kmsg.JoinGroupResponse); ok && resp.ErrorCode == kerr.MemberIDRequired.Code {
		c.req.MemberID = resp.MemberID
		c.send()
	}
}

func (c *classic) joined(want *kerr.Error) *kmsg.JoinGroupResponse {
	c.t.Helper()
	c.settle()
	resp, ok := c.answers[c.waiting].(*kmsg.JoinGroupResponse)
	if !ok {
		c.t.Fatalf("the join of %q is not answered", c.req.MemberID)
	}
	c.expect("join", resp.ErrorCode, want)
	c.req.MemberID, c.generation = resp.MemberID, resp.Generation
	return resp
}

func (c *classic) stillWaits() {
	c.t.Helper()
	if c.settle(); c.answers[c.waiting] != nil {
		c.t.Fatalf("answered too early: %+v", c.answers[c.waiting])
	}
}

// sync gives each of the members its own id as its assignment.
func (c *classic) sync(members ...kmsg.JoinGroupResponseMember) {
	var shares []share
	for _, m := range members {
		shares = append(shares, share{MemberID: m.MemberID, MemberAssignment: []byte(m.MemberID)})
	}
	c.assign(shares...)
}

func (c *classic) assign(shares ...share) {
	req := &kmsg.SyncGroupRequest{
		Group: "g", Generation: c.generation, MemberID: c.req.MemberID, InstanceID: c.req.InstanceID, GroupAssignment: shares,
	}
	c.waiting = c.ticket()
	c.m.Sync(c.now, c.waiting, req)
	c.settle()
}

func (c *classic) synced(want *kerr.Error) string {
	c.t.Helper()
	c.settle()
	resp, ok := c.answers[c.waiting].(*kmsg.SyncGroupResponse)
	if !ok {
		c.t.Fatalf("the sync of %q is not answered", c.req.MemberID)
	}
	c.expect("sync", resp.ErrorCode, want)
	return string(resp.MemberAssignment)
}

func (c *classic) beat() int16 {
	return c.m.Heartbeat(c.now, &kmsg.HeartbeatRequest{
		Group: "g", Generation: c.generation, MemberID: c.req.MemberID, InstanceID: c.req.InstanceID,
	}).ErrorCode
}

func (c *classic) heartbeat(want *kerr.Error) {
	c.t.Helper()
	c.expect("heartbeat", c.beat(), want)
}

// beatFor lets time pass with a heartbeat every second, whatever its answer.
func (c *classic) beatFor(d time.Duration) {
	for range d / time.Second {
		c.beat()
		c.pass(time.Second)
	}
}

func (c *classic) leave() int16 {
	defer c.settle()
	return c.m.Leave(c.now, &kmsg.LeaveGroupRequest{Group: "g", MemberID: c.req.MemberID}).ErrorCode
}

func (c *classic) commitRequest(topic string, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Version: 8, Group: "g", Generation: c.generation, MemberID: c.req.MemberID, InstanceID: c.req.InstanceID,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 7, Metadata: new("note")}},
		}},
	}
}

func (w *world) sendCommit(req *kmsg.OffsetCommitRequest) int16 {
	defer w.settle()
	return w.m.Commit(w.now, req).Topics[0].Partitions[0].ErrorCode
}

func (c *classic) commit(topic string, offset int64, want *kerr.Error) {
	c.t.Helper()
	c.expect("commit", c.sendCommit(c.commitRequest(topic, offset)), want)
}

// outsider commits without being a member.
func (w *world) outsider() *classic {
	c := w.consumer("")
	c.generation = -1
	return c
}

func (w *world) fetch(topic string) kmsg.OffsetFetchResponseGroupTopicPartition {
	defer w.settle()
	return w.m.Fetch(kmsg.OffsetFetchRequestGroup{
		Group: "g", Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0]
}

func (w *world) expectOffset(topic string, want int64) {
	w.t.Helper()
	if p := w.fetch(topic); p.Offset != want || p.ErrorCode != 0 {
		w.t.Fatalf("offset of %s: got %d with error %d, want %d", topic, p.Offset, p.ErrorCode, want)
	}
}

// form takes the consumers, of which the first must end up leading, to a stable group.
func (w *world) form(consumers ...*classic) {
	w.t.Helper()
	for _, c := range consumers {
		c.join()
	}
	w.pass(gatherDelay)
	for _, c := range slices.Backward(consumers) {
		c.sync(c.joined(nil).Members...)
	}
	for _, c := range consumers {
		if got := c.synced(nil); got != c.req.MemberID {
			w.t.Fatalf("%s was assigned %q", c.req.MemberID, got)
		}
	}
	w.expectState("Stable", len(consumers))
}

// pair is a stable group of a leader and a follower.
func pair(t *testing.T, leaderInstance, followerInstance string) (w *world, leader, follower *classic) {
	t.Helper()
	w = newWorld(t)
	leader, follower = w.consumer(leaderInstance), w.consumer(followerInstance)
	w.form(leader, follower)
	return w, leader, follower
}
