package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

const (
	groupName = "readers"
	// groupSeats is how many consumers run at a time. The first is a static member.
	groupSeats = 3
	// rebalanceSessions is the rebalance timeout, in sessions.
	rebalanceSessions = 3
)

// member is one life of a consumer with group.protocol=consumer. It has one heartbeat open at a time.
type member struct {
	w      *world
	seat   int
	id     string
	topics []string
	// assignor may be nil.
	assignor *string

	epoch int32
	// reads has when it got each partition that it has not dropped. assigned is what it was last told to read.
	reads    map[ids.Partition]time.Duration
	assigned map[ids.Partition]bool
	// complete says that the next heartbeat leaves nothing out, and reports that it has the partitions.
	complete, reports bool
	// step names the open heartbeat, and rises when that has ended.
	step int
	gone bool

	// A stuck member drops nothing. heardAt is when it sent the last heartbeat that succeeded, and lapsedAt when a long gap in those ended.
	stuck             bool
	heardAt, lapsedAt time.Duration
}

// session is short, so that members expire, unless the seed is to show that they do not.
func (w *world) session() time.Duration {
	if w.calm {
		return 45 * time.Second
	}
	return 2 * time.Second
}

// groupJournal is nil while there is no offsets topic.
func (w *world) groupJournal() *ledger {
	if t := w.truth.Topic(metadata.OffsetsTopic); t != nil {
		return w.ledger(t.Partitions[0].ID)
	}
	return nil
}

// addMembers waits for the level and the offsets topic.
func (w *world) addMembers() {
	switch {
	case w.healing:
		return
	case !w.truth.Level.Has(release.ConsumerGroups):
	case w.groupJournal() == nil:
		w.create(metadata.OffsetsTopic, 0)
	default:
		w.groupLedger = w.groupJournal()
		for seat := range groupSeats {
			w.startMember(seat)
		}
		return
	}
	w.after(300*ms, nil, w.addMembers)
}

func (w *world) startMember(seat int) {
	c := &member{w: w, seat: seat, id: fmt.Sprint("member-", w.unique()), lapsedAt: -forever}
	c.topics = pick(w, []string{keptTopic}, []string{keptTopic, "a"}, []string{keptTopic, "a", "b"})
	c.assignor = pick(w, nil, nil, new("range"))
	c.forget()
	w.members[seat] = c
	c.beat()
}

func (c *member) String() string { return fmt.Sprintf("%s in epoch %d", c.id, c.epoch) }

// forget gives up all partitions, before it joins.
func (c *member) forget() {
	c.epoch, c.complete, c.stuck = consumer.Joining, true, false
	c.reads, c.assigned = map[ids.Partition]time.Duration{}, nil
}

func (c *member) sometimes(odds int) bool { return c.w.stormy && !c.w.calm && c.w.oneIn(odds) }

func (c *member) request() *kmsg.ConsumerGroupHeartbeatRequest {
	req := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: groupName, MemberID: c.id, MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1}
	if c.seat == 0 {
		req.InstanceID = new("static")
	}
	if c.complete {
		req.RebalanceTimeoutMillis = int32((rebalanceSessions * c.w.session()).Milliseconds())
		req.SubscribedTopicNames, req.ServerAssignor = c.topics, c.assignor
	}
	if c.complete || c.reports {
		req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, p := range c.partitions() {
			req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: p.Topic, Partitions: []int32{p.Index}})
		}
	}
	c.complete, c.reports = false, false
	return req
}

func (c *member) partitions() []ids.Partition {
	return slices.SortedFunc(maps.Keys(c.reads), ids.Partition.Compare)
}

// beat sends the next heartbeat. One that the member has given up on is lost with its connection.
func (c *member) beat() {
	w := c.w
	if c.sometimes(40) {
		c.quit()
		return
	}
	req, step, sent := c.request(), c.step, w.now
	finish := func(r reply) {
		if c.step == step {
			c.step++
			w.after(c.hear(r, sent), nil, c.beat)
		}
	}
	w.after(askAgainAfter, nil, func() { finish(reply{err: errNoAnswer}) })
	c.send(req, func() bool { return c.step == step }, true, finish)
}

// send repeats a request once at the successor of a coordinator that turns it away, unknown to the member, as forwarding does.
func (c *member) send(req *kmsg.ConsumerGroupHeartbeatRequest, open func() bool, mayForward bool, then func(reply)) {
	w := c.w
	p := w.anyLeader(w.groupLedger)
	if p == nil {
		return
	}
	served := false
	w.travel(p, func() {
		if served || !open() {
			return
		}
		served = true
		p.serveBeat(w.groupLedger, req, func(r reply) {
			if errors.Is(r.err, kerr.NotCoordinator) && mayForward {
				c.send(req, open, false, then)
				return
			}
			w.travel(nil, func() { then(r) })
		})
	})
}

// hear returns how long to wait for the next heartbeat.
func (c *member) hear(r reply, sent time.Duration) time.Duration {
	w := c.w
	switch {
	case r.err != nil:
		c.complete = true
		return w.upTo(100 * ms)
	case r.beat.ErrorCode != 0:
		c.checkFenced(kerr.ErrorForCode(r.beat.ErrorCode))
		c.forget()
		return w.upTo(500 * ms)
	}
	if c.epoch != consumer.Joining && c.lapsed() {
		c.lapsedAt = w.now
	}
	c.heardAt = sent
	c.checkEpoch(r.beat.MemberEpoch)
	c.epoch = r.beat.MemberEpoch
	if r.beat.Assignment != nil {
		c.take(r.beat.Assignment)
	}
	if len(c.reads) > 0 && w.oneIn(2) {
		c.commit(pick(w, c.partitions()...))
	}
	return w.upTo(600 * ms)
}

func (c *member) take(a *kmsg.ConsumerGroupHeartbeatResponseAssignment) {
	w := c.w
	c.assigned = map[ids.Partition]bool{}
	for _, t := range a.Topics {
		for _, index := range t.Partitions {
			p := ids.Partition{Topic: t.TopicID, Index: index}
			c.assigned[p] = true
			if _, has := c.reads[p]; !has {
				c.checkGrant(p)
				c.reads[p] = w.now
			}
		}
	}
	w.tell("%v is assigned %v", c, a.Topics)
	if len(c.reads) > len(c.assigned) {
		c.stuck = c.stuck || c.sometimes(15)
		w.after(w.upTo(300*ms), nil, c.drop)
	}
}

func (c *member) drop() {
	if c.stuck && c.w.stormy {
		c.w.after(time.Second, nil, c.drop)
		return
	}
	maps.DeleteFunc(c.reads, func(p ids.Partition, _ time.Duration) bool { return !c.assigned[p] })
	c.reports = true
}

// commit may be late, so that the member's epoch has risen when it arrives.
func (c *member) commit(partition ids.Partition) {
	w, got := c.w, c.reads[partition]
	req := &kmsg.OffsetCommitRequest{Version: group.CommitByID, Group: groupName, MemberID: c.id, Generation: c.epoch}
	req.Topics = []kmsg.OffsetCommitRequestTopic{
		{TopicID: partition.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition.Index}}},
	}
	p := w.anyLeader(w.groupLedger)
	if p == nil {
		return
	}
	w.after(w.upTo(pick(w, w.latency, time.Second)), p, func() {
		epoch, successor := c.epoch, w.laterReader(c, partition)
		p.serveCommit(w.groupLedger, req, func(r reply) {
			if r.err == nil {
				err := kerr.ErrorForCode(r.commit.Topics[0].Partitions[0].ErrorCode)
				c.checkCommit(err, commitment{partition: partition, got: got, stale: epoch > req.Generation, successor: successor})
			}
		})
	})
}

// quit ends this life, with a word to the coordinator or without. The next begins after a while.
func (c *member) quit() {
	w := c.w
	w.tell("%v quits", c)
	c.forget()
	c.gone = true
	c.epoch = -1
	if c.seat == 0 {
		c.epoch = -2
	}
	if !w.oneIn(3) {
		c.send(c.request(), func() bool { return true }, true, func(reply) {})
	}
	w.after(w.upTo(w.session()), nil, func() { w.startMember(c.seat) })
}
