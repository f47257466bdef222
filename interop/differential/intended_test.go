//go:build differential

package differential

import (
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// difference is a place where ebb means to answer otherwise than Kafka.
type difference struct {
	documented string // the first cell of its row in docs/clients.md
	key        kmsg.Key
	path, ebb  string // patterns for the field, and for ebb's value of it
}

func (d *difference) covers(key kmsg.Key, path, value string) bool {
	return key == d.key && regexp.MustCompile("^(?:"+d.path+")$").MatchString(path) &&
		regexp.MustCompile("^(?:"+d.ebb+")$").MatchString(value)
}

var intended = slices.Concat(fetchDifferences, consumerDifferences, []*difference{
	{"A commit by WriteTxnMarkers", kmsg.WriteTxnMarkers, `commit: .*ErrorCode`, "42"},
	{"A fetch of all stable offsets", kmsg.TxnOffsetCommit, `all that is stable: .*Partitions.len`, "2"},
	{"Feature flags", kmsg.ApiVersions, `features: `, "2"},
	{"Produce below version 3", kmsg.Produce, `first: answered`, "true"},
	{"A refused batch", kmsg.Produce,
		`(control batch|far future|gap|new epoch not at 0|no key|old epoch|overlap|retry of the sixth last|wrong count): .*LogStartOffset`, "-1"},
	{"A refused batch", kmsg.Produce, `(gap in a transaction|outside its transaction|next epoch not at 0): .*LogStartOffset`, "-1"},
	{"A retried batch", kmsg.Produce, `retry( of the fifth last| in a transaction)?: .*LogAppendTime`, "-1"},
	{"An item named twice", kmsg.ListOffsets, `twice: .*Partitions.len`, "2"},
	{"An item named twice", kmsg.CreateTopics, `twice: .Topics.len`, "2"},
	{"An item named twice", kmsg.DeleteTopics, `twice: (.Topics.len|.*TopicID)`, "2|id of b"},
	{"An item named twice", kmsg.CreatePartitions, `twice: .Topics.len`, "2"},
	{"Topics `a.b` and `a_b`", kmsg.CreateTopics, `a_b: .*`, "0|1|2|id of a_b"},
	{"Segment size", kmsg.DescribeConfigs, `default segment.bytes: .*Value`, "67108864"},
	{"The default of `min.insync.replicas`", kmsg.DescribeConfigs, `all brokers: .*Configs.len|default min.insync.replicas: .*Source`, "0|DEFAULT_CONFIG"},
	{"Broker settings", kmsg.IncrementalAlterConfigs, `(broker setting|default of one broker): .*ErrorCode`, "40"},
	{"Broker settings", kmsg.IncrementalAlterConfigs, `static default: .*ErrorCode`, "0"},
	{"Broker settings", kmsg.DescribeConfigs, `broker: .*ReadOnly`, "false"},
	{"Defaults that AlterConfigs leaves out", kmsg.AlterConfigs, `after clear defaults: .*Configs.*`, "4|LONG|log.retention.ms|800000"},
	{"Values with units", kmsg.IncrementalAlterConfigs, `value with a unit: .*ErrorCode`, "0"},
	{"Quotas", kmsg.AlterClientQuotas, `(request time|connections|star): .*ErrorCode`, "42"},
	{"An item named twice", kmsg.AlterClientQuotas, `twice: .Entries.len`, "2"},
	{"Fields that change nothing", kmsg.ApiVersions, `bad software name: `, "0"},
	{"Fields that change nothing", kmsg.SyncGroup, `no protocol: .ErrorCode`, "22"},
})
