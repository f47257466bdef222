//go:build differential

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (m member) commit(t topic, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group, MemberID: m.id, Generation: m.generation, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic:      t.name,
			TopicID:    t.id,
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset, LeaderEpoch: 3, Metadata: new("note")}},
		}},
	}
}

// offsetFetch asks for all offsets if it is given no partition.
func offsetFetch(group string, t topic, partitions ...int32) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	if len(partitions) > 0 {
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: t.name, Partitions: partitions}}
		req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
	}
	return req
}

func offsetCommitScenario(c *client) {
	metadata := func(m *string) func(*kmsg.OffsetCommitRequest) {
		return func(r *kmsg.OffsetCommitRequest) { r.Topics[0].Partitions[0].Metadata = m }
	}
	t, alone := c.topic("t", 3), member{c.name("alone"), "", -1}
	c.step("standalone", alone.commit(t, 0, 5))
	c.step("null metadata", with(alone.commit(t, 1, 6), metadata(nil)))
	c.step("long metadata", with(alone.commit(t, 2, 7), metadata(new(strings.Repeat("x", 4097)))))
	c.step("unknown topic", alone.commit(c.missing(), 0, 1))
	c.step("unknown partition", alone.commit(t, 3, 1))
	c.step("standalone result", offsetFetch(alone.group, t, 0, 1, 2))
	c.step("unknown group", member{c.name("none"), "x", 1}.commit(t, 0, 1))
	c.step("no group name", member{"", "", -1}.commit(t, 0, 1))

	c.step("before the sync", c.joined("completing").commit(t, 0, 1))
	m := c.stable("g")
	c.step("member", m.commit(t, 0, 8))
	c.step("stale", m.stale().commit(t, 0, 9))
	c.step("unknown member", m.stranger().commit(t, 0, 9))
	c.step("outsider", member{m.group, "", -1}.commit(t, 0, 9))
	c.rebalance(m)
	c.step("while rebalancing", m.commit(t, 1, 10))
	c.step("result", offsetFetch(m.group, t, 0, 1))
}

func offsetFetchScenario(c *client) {
	t, m := c.topic("t", 2), member{c.name("g"), "", -1}
	ask[*kmsg.OffsetCommitResponse](c, m.commit(t, 1, 5))
	c.step("named", offsetFetch(m.group, t, 1, 0, 9))
	c.step("unknown topic", offsetFetch(m.group, c.missing(), 0))
	c.step("unknown group", offsetFetch(c.name("none"), t, 0))
	c.step("stable only", with(offsetFetch(m.group, t, 1), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }))
	if c.version >= 2 {
		c.step("all", offsetFetch(m.group, t))
		c.step("all of an unknown group", offsetFetch(c.name("none"), t))
	}
	ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: t.id}}, TimeoutMillis: 60_000})
	p := c.other()
	p.version = 9 // The next hides a deleted topic at once, while Kafka still has its offsets.
	c.until("the offsets go with the topic", func() bool {
		return len(ask[*kmsg.OffsetFetchResponse](p, offsetFetch(m.group, t)).Groups[0].Topics) == 0
	})
	c.step("deleted topic", offsetFetch(m.group, t, 1))
}

func offsetDeleteScenario(c *client) {
	remove := func(step, group string, t topic, partition int32) {
		c.step(step, &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{
			Topic: t.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}},
		}}})
	}
	used, unused := c.topic("used", 1), c.topic("unused", 1)
	m := c.stable("g", used.name)
	ask[*kmsg.OffsetCommitResponse](c, m.commit(used, 0, 5))
	ask[*kmsg.OffsetCommitResponse](c, m.commit(unused, 0, 5))
	remove("subscribed", m.group, used, 0)
	remove("not subscribed", m.group, unused, 0)
	remove("unknown topic", m.group, c.missing(), 0)
	remove("unknown partition", m.group, unused, 1)
	remove("unknown group", c.name("none"), used, 0)
	remove("no group name", "", used, 0)
	c.step("result", offsetFetch(m.group, used))
	ask[*kmsg.LeaveGroupResponse](c, m.leave())
	remove("empty group", m.group, used, 0)
}
