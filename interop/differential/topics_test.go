//go:build differential

package differential

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// describeTopics notes a Metadata answer, whose order Kafka leaves to a hash table.
func (c *client) describeTopics(step string, req *kmsg.MetadataRequest) {
	c.send(req)
	answer := c.receive(req)
	if resp, ok := answer.(*kmsg.MetadataResponse); ok {
		name := func(t kmsg.MetadataResponseTopic) string { return *cmp.Or(t.Topic, new("")) }
		if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
			resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool { return !strings.HasPrefix(name(t), c.prefix) })
		}
		slices.SortFunc(resp.Topics, func(a, b kmsg.MetadataResponseTopic) int { return cmp.Compare(name(a), name(b)) })
		for _, t := range resp.Topics {
			slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
			c.aliasTopic(name(t), t.TopicID)
		}
	}
	c.note(step, answer)
}

func (c *client) aliasTopic(name string, id [16]byte) {
	if id != [16]byte{} && name != "" {
		c.aliases[fmt.Sprintf("%x", id)] = "id of " + strings.TrimPrefix(name, c.prefix)
	}
}

func metadataScenario(c *client) {
	type request = *kmsg.MetadataRequest
	a, b := c.topic("a", 2), c.topic("b", 1)
	c.describeTopics("named", metadata(a.name, b.name))
	c.describeTopics("twice", metadata(a.name, a.name))
	c.describeTopics("null list", &kmsg.MetadataRequest{})
	c.describeTopics("empty list", metadata())
	c.describeTopics("internal", metadata("__consumer_offsets"))
	c.describeTopics("operations", with(metadata(b.name), func(r request) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	}))
	c.describeTopics("bad name", with(metadata("no spaces"), func(r request) { r.AllowAutoTopicCreation = true }))
	if c.version >= 4 {
		c.describeTopics("unknown", metadata(c.missing().name))
		c.describeTopics("bad name, not created", metadata("no spaces"))
	}
	if c.version >= 12 {
		c.describeTopics("by id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: a.id}}})
		c.describeTopics("unknown id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: c.missing().id}}})
	}
	create := with(metadata(c.name("auto")), func(r request) { r.AllowAutoTopicCreation = true })
	c.until("the topic is created", func() bool { return ask[*kmsg.MetadataResponse](c, create).Topics[0].ErrorCode == 0 })
	c.describeTopics("created", create)
}

func createTopicsScenario(c *client) {
	send := func(step string, req *kmsg.CreateTopicsRequest) {
		resp := ask[*kmsg.CreateTopicsResponse](c, req)
		for i, t := range resp.Topics {
			if req.ValidateOnly {
				resp.Topics[i].TopicID = [16]byte{} // of a topic that never exists
			}
			c.aliasTopic(t.Topic, t.TopicID)
			resp.Topics[i].Configs = slices.DeleteFunc(t.Configs, func(e kmsg.CreateTopicsResponseTopicConfig) bool {
				return e.Name != "retention.ms" && e.Name != "cleanup.policy"
			})
			slices.SortFunc(resp.Topics[i].Configs, func(a, b kmsg.CreateTopicsResponseTopicConfig) int { return cmp.Compare(a.Name, b.Name) })
		}
		c.note(step, resp)
	}
	create := func(step string, partitions int32, replicas int16, configs ...string) {
		send(step, createTopics(newTopic(c.name(strings.ReplaceAll(step, " ", "-")), partitions, replicas, configs...)))
	}
	assign := func(step string, partitions int32, assignment ...kmsg.CreateTopicsRequestTopicReplicaAssignment) {
		t := newTopic(c.name(strings.ReplaceAll(step, " ", "-")), partitions, -1)
		t.ReplicaAssignment = assignment
		send(step, createTopics(t))
	}
	on := func(partition int32, replicas ...int32) kmsg.CreateTopicsRequestTopicReplicaAssignment {
		return kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: replicas}
	}
	create("plain", 2, 1, "retention.ms=1000")
	send("exists", createTopics(newTopic(c.name("plain"), 1, 1)))
	create("defaults", -1, -1)
	create("no partitions", 0, 1)
	create("negative partitions", -2, 1)
	create("no replicas", 1, 0)
	create("too many replicas", 1, 2)
	create("unknown setting", 1, 1, "no.such=1")
	create("bad value", 1, 1, "retention.ms=soon")
	create("null value", 1, 1, "retention.ms")
	create("bad policy", 1, 1, "cleanup.policy=shred")
	create("recompression", 1, 1, "compression.type=gzip")
	for i, name := range []string{"", ".", "..", "a b", "ü", strings.Repeat("x", 250)} {
		send(fmt.Sprint("bad name ", i), createTopics(newTopic(name, 1, 1)))
	}
	send("twice", createTopics(newTopic(c.name("twice"), 1, 1), newTopic(c.name("twice"), 1, 1)))
	create("a.b", 1, 1)
	create("a_b", 1, 1)
	assign("assigned", -1, on(1, 1), on(0, 1))
	assign("assigned and counted", 1, on(0, 1))
	assign("unknown node", -1, on(0, 7))
	assign("node twice", -1, on(0, 1, 1))
	assign("no node", -1, on(0))
	assign("partition twice", -1, on(0, 1), on(0, 1))
	assign("partition missing", -1, on(1, 1))
	if c.version >= 1 {
		validate := func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }
		send("validate", with(createTopics(newTopic(c.name("dry"), 3, 1, "retention.ms=5")), validate))
		send("validate, exists", with(createTopics(newTopic(c.name("plain"), 1, 1)), validate))
	}
	c.settle()
	c.describeTopics("result", metadata(c.name("plain"), c.name("defaults"), c.name("assigned"), c.name("dry"), c.name("twice")))
}

func deleteTopicsScenario(c *client) {
	remove := func(step string, names ...string) {
		req := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: 60_000}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
		}
		c.step(step, req)
	}
	a, b := c.topic("a", 1, forever), c.topic("b", 1)
	c.fill(a, 0, batch(1))
	remove("by name", a.name)
	remove("again", a.name)
	remove("twice", b.name, b.name)
	remove("none")
	if c.version >= 6 {
		by := func(step string, t kmsg.DeleteTopicsRequestTopic) {
			c.step(step, &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{t}, TimeoutMillis: 60_000})
		}
		by("name and id", kmsg.DeleteTopicsRequestTopic{Topic: &b.name, TopicID: b.id})
		by("neither", kmsg.DeleteTopicsRequestTopic{})
		by("by id", kmsg.DeleteTopicsRequestTopic{TopicID: b.id})
		by("unknown id", kmsg.DeleteTopicsRequestTopic{TopicID: b.id})
	}
	c.settle()
	c.describeTopics("result", metadata(a.name, b.name))
	again := c.topic("a", 1)
	c.note("new id", again.id != a.id)
	c.step("old id", fetch(a, 0, 0))
	c.step("no records inherited", fetch(again, 0, 0))
}

func createPartitionsScenario(c *client) {
	type request = *kmsg.CreatePartitionsRequest
	t := c.topic("t", 2)
	grow := func(name string, count int32, assignment ...[]int32) request {
		topic := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
		for _, replicas := range assignment {
			topic.Assignment = append(topic.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
		}
		return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{topic}, TimeoutMillis: 60_000}
	}
	c.step("more", grow(t.name, 3))
	c.step("same", grow(t.name, 3))
	c.step("fewer", grow(t.name, 1))
	c.step("unknown topic", grow(c.missing().name, 3))
	c.step("assigned", grow(t.name, 4, []int32{1}))
	c.step("too few assignments", grow(t.name, 6, []int32{1}))
	c.step("unknown node", grow(t.name, 5, []int32{7}))
	c.step("validate", with(grow(t.name, 9), func(r request) { r.ValidateOnly = true }))
	c.step("twice", with(grow(t.name, 9), func(r request) { r.Topics = slices.Repeat(r.Topics, 2) }))
	c.settle()
	c.describeTopics("result", metadata(t.name))
}
