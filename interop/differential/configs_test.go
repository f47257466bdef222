//go:build differential

package differential

import (
	"cmp"
	"slices"
	"strings"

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
	describeDefaults(c, t, plain)
}

// everyDefault has a value for each broker setting that both can change.
var everyDefault = strings.Fields(`log.cleanup.policy=compact,delete compression.type=zstd compression.gzip.level=3 compression.lz4.level=4
	compression.zstd.level=5 log.cleaner.delete.retention.ms=6 log.segment.delete.delay.ms=7 log.flush.interval.messages=8 log.flush.interval.ms=9
	log.index.interval.bytes=1000 log.local.retention.bytes=11 log.local.retention.ms=12 log.cleaner.max.compaction.lag.ms=13000
	message.max.bytes=1400000 log.message.timestamp.after.max.ms=15000 log.message.timestamp.before.max.ms=16000
	log.message.timestamp.type=LogAppendTime log.cleaner.min.cleanable.ratio=0.25 log.cleaner.min.compaction.lag.ms=17 log.preallocate=false
	log.retention.bytes=18000000000 log.retention.ms=1900000 log.segment.bytes=20000000 log.index.size.max.bytes=2100000 log.roll.jitter.ms=22
	log.roll.ms=2300000 unclean.leader.election.enable=false`)

// describeDefaults sets defaults, shows them on the brokers and on topics, and deletes them.
func describeDefaults(c *client, own, plain topic) {
	var names []string
	for _, config := range everyDefault {
		name, _ := splitConfig(config)
		names = append(names, name)
	}
	c.step("set defaults", alterConfigs(ofBroker, "", kmsg.IncrementalAlterConfigOpSet, everyDefault...))
	c.settle()
	show := func(step string, kind kmsg.ConfigResourceType, name string, keys ...string) {
		c.describeConfigs(step, with(describeConfigs(kind, name, keys...), func(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms = true }))
	}
	inheritable := strings.Fields(`cleanup.policy compression.type compression.gzip.level compression.lz4.level compression.zstd.level
		delete.retention.ms file.delete.delay.ms index.interval.bytes local.retention.bytes local.retention.ms max.compaction.lag.ms
		max.message.bytes message.timestamp.after.max.ms message.timestamp.before.max.ms message.timestamp.type min.cleanable.dirty.ratio
		min.compaction.lag.ms preallocate remote.storage.enable retention.bytes retention.ms segment.index.bytes segment.jitter.ms segment.ms
		unclean.leader.election.enable`)
	show("defaults of all brokers", ofBroker, "", names...)
	show("defaults of a broker", ofBroker, "1", "log.retention.ms", "log.cleanup.policy", "message.max.bytes")
	show("inherited", ofTopic, plain.name, inheritable...)
	c.describeConfigs("inherited over other built-in values", describeConfigs(ofTopic, plain.name, "segment.bytes", "flush.messages", "flush.ms"))
	show("overridden", ofTopic, own.name, "retention.ms", "cleanup.policy")
	c.step("delete defaults", alterConfigs(ofBroker, "", kmsg.IncrementalAlterConfigOpDelete, names...))
	c.settle()
	show("built in", ofTopic, plain.name, inheritable...)
}

func alterConfigs(kind kmsg.ConfigResourceType, name string, op kmsg.IncrementalAlterConfigOp, configs ...string) *kmsg.IncrementalAlterConfigsRequest {
	r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, config := range configs {
		key, value := splitConfig(config)
		r.Configs = append(r.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: op, Value: value})
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{r}}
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

	// Kafka does not let its default for min.insync.replicas be deleted.
	replaceDefaults := func(step string, configs ...string) {
		c.step(step, with(alter("", append(configs, "min.insync.replicas=1")...), func(r request) { r.Resources[0].ResourceType = ofBroker }))
		c.settle()
		c.describeConfigs("after "+step, describeConfigs(ofBroker, ""))
	}
	replaceDefaults("set defaults", "log.retention.ms=900000", "message.max.bytes=2000000")
	replaceDefaults("replace defaults", "log.retention.ms=800000", "message.max.bytes=3000000", "log.roll.ms=900000")
	replaceDefaults("bad default", "log.retention.ms=soon")
	replaceDefaults("clear defaults")
	if !c.isKafka {
		kept := []string{"min.insync.replicas", "log.retention.ms", "message.max.bytes", "log.roll.ms"}
		ask[*kmsg.IncrementalAlterConfigsResponse](c, alterConfigs(ofBroker, "", kmsg.IncrementalAlterConfigOpDelete, kept...))
	}
}

func incrementalAlterConfigsScenario(c *client) {
	type request = *kmsg.IncrementalAlterConfigsRequest
	const set, remove, add, subtract = 0, 1, 2, 3
	t := c.topic("t", 1, "retention.ms=5000", "delete.retention.ms=7")
	alter := alterConfigs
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

	validated := func(r request) request { return with(r, func(r request) { r.ValidateOnly = true }) }
	c.step("value with a unit", validated(alter(ofTopic, t.name, set, "retention.ms=7d")))
	c.step("default of one broker", validated(alter(ofBroker, "1", set, "log.retention.ms=900000")))
	c.step("static default", validated(alter(ofBroker, "", set, "num.partitions=4", "log.retention.hours=5")))
	c.step("validate default", validated(alter(ofBroker, "", set, "log.retention.ms=1")))
	c.step("bad default", alter(ofBroker, "", set, "log.retention.ms=900000", "message.max.bytes=big"))
	c.step("append to a default", alter(ofBroker, "", add, "log.cleanup.policy=compact"))
	c.step("append to a default number", alter(ofBroker, "", add, "log.retention.ms=1"))
	c.step("inherit", alter(ofTopic, t.name, remove, "cleanup.policy"))
	result("inherited")
	c.step("delete default", alter(ofBroker, "", remove, "log.cleanup.policy", "log.roll.ms"))
	result("built in")
}
