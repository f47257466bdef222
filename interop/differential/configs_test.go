//go:build differential

package differential

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	ofTopic  = kmsg.ConfigResourceTypeTopic
	ofBroker = kmsg.ConfigResourceTypeBroker
)

func describeConfigs(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}}
}

func (c *client) describeConfigs(step string, req *kmsg.DescribeConfigsRequest) {
	resp := ask[*kmsg.DescribeConfigsResponse](c, req)
	for _, r := range resp.Resources {
		slices.SortFunc(r.Configs, func(a, b kmsg.DescribeConfigsResponseResourceConfig) int { return cmp.Compare(a.Name, b.Name) })
	}
	c.note(step, resp)
}

func describeConfigsScenario(c *client) {
	t := c.topic("t", 1, "retention.ms=5000", "cleanup.policy=compact,delete")
	c.describeConfigs("set", describeConfigs(ofTopic, t.name, "retention.ms", "cleanup.policy"))
	c.describeConfigs("unknown key", describeConfigs(ofTopic, t.name, "no.such"))
	c.describeConfigs("unknown topic", describeConfigs(ofTopic, c.missing().name))
	c.describeConfigs("bad name", describeConfigs(ofTopic, "a b"))
	c.describeConfigs("broker", describeConfigs(ofBroker, "1", "auto.create.topics.enable", "num.partitions"))
	c.describeConfigs("all brokers", describeConfigs(ofBroker, ""))
	c.describeConfigs("other broker", describeConfigs(ofBroker, "7"))
	c.describeConfigs("bad broker", describeConfigs(ofBroker, "one"))
	plain := c.topic("plain", 1)
	for _, key := range []string{
		"cleanup.policy", "compression.type", "delete.retention.ms", "max.message.bytes", "message.timestamp.type",
		"message.timestamp.after.max.ms", "message.timestamp.before.max.ms", "min.compaction.lag.ms", "min.insync.replicas",
		"retention.bytes", "retention.ms", "segment.bytes", "segment.ms", "unclean.leader.election.enable",
	} {
		c.describeConfigs("default "+key, describeConfigs(ofTopic, plain.name, key))
	}
	if c.version >= 1 {
		c.describeConfigs("synonyms", with(describeConfigs(ofTopic, t.name, "retention.ms"), func(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms = true }))
	}
}

func alterConfigsScenario(c *client) {
	type request = *kmsg.AlterConfigsRequest
	t := c.topic("t", 1, "retention.ms=5000")
	alter := func(name string, configs ...string) request {
		r := kmsg.AlterConfigsRequestResource{ResourceType: ofTopic, ResourceName: name}
		for _, config := range configs {
			key, value := splitConfig(config)
			r.Configs = append(r.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: key, Value: value})
		}
		return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{r}}
	}
	c.step("replace", alter(t.name, "retention.bytes=1000000"))
	c.step("unknown setting", alter(t.name, "no.such=1"))
	c.step("bad value", alter(t.name, "retention.ms=soon"))
	c.step("null value", alter(t.name, "retention.ms"))
	c.step("unknown topic", alter(c.missing().name, "retention.ms=1"))
	c.step("validate", with(alter(t.name, "retention.ms=1"), func(r request) { r.ValidateOnly = true }))
	c.step("key twice", alter(t.name, "retention.ms=1", "retention.ms=2"))
	c.settle()
	c.describeConfigs("result", describeConfigs(ofTopic, t.name, "retention.ms", "retention.bytes"))
}

func incrementalAlterConfigsScenario(c *client) {
	type request = *kmsg.IncrementalAlterConfigsRequest
	const set, remove, add, subtract = 0, 1, 2, 3
	t := c.topic("t", 1, "retention.ms=5000", "delete.retention.ms=7")
	alter := func(kind kmsg.ConfigResourceType, name string, op kmsg.IncrementalAlterConfigOp, configs ...string) request {
		r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
		for _, config := range configs {
			key, value := splitConfig(config)
			r.Configs = append(r.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: op, Value: value})
		}
		return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{r}}
	}
	result := func(step string) {
		c.settle()
		c.describeConfigs(step, describeConfigs(ofTopic, t.name, "retention.ms", "retention.bytes", "delete.retention.ms", "cleanup.policy"))
	}
	c.step("set", alter(ofTopic, t.name, set, "retention.bytes=1000000"))
	c.step("delete", alter(ofTopic, t.name, remove, "retention.ms"))
	c.step("delete unset", alter(ofTopic, t.name, remove, "segment.ms"))
	c.step("append", alter(ofTopic, t.name, add, "cleanup.policy=compact"))
	c.step("append again", alter(ofTopic, t.name, add, "cleanup.policy=compact"))
	result("appended")
	c.step("subtract", alter(ofTopic, t.name, subtract, "cleanup.policy=delete"))
	c.step("append to a number", alter(ofTopic, t.name, add, "retention.ms=1"))
	c.step("unknown setting", alter(ofTopic, t.name, set, "no.such=1"))
	c.step("bad value", alter(ofTopic, t.name, set, "retention.bytes=1", "retention.ms=soon"))
	c.step("null value", alter(ofTopic, t.name, set, "retention.ms"))
	c.step("key twice", alter(ofTopic, t.name, set, "retention.ms=1", "retention.ms=2"))
	c.step("unknown topic", alter(ofTopic, c.missing().name, set, "retention.ms=1"))
	c.step("validate", with(alter(ofTopic, t.name, set, "retention.ms=1"), func(r request) { r.ValidateOnly = true }))
	c.step("clear topic throttles", alter(ofTopic, t.name, remove, "leader.replication.throttled.replicas", "follower.replication.throttled.replicas"))
	c.step("clear broker throttles", alter(ofBroker, "1", remove,
		"leader.replication.throttled.rate", "follower.replication.throttled.rate", "replica.alter.log.dirs.io.max.bytes.per.second"))
	c.step("broker setting", with(alter(ofBroker, "1", set, "log.cleaner.threads=2"), func(r request) { r.ValidateOnly = true }))
	result("result")
}
