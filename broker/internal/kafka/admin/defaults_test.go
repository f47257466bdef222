package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
)

// alterBroker sets each NAME=VALUE, and deletes each NAME.
func alterBroker(c *kafkatest.Conn, broker string, validateOnly bool, edits string) int16 {
	r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: broker}
	for edit := range strings.FieldsSeq(edits) {
		name, value, sets := strings.Cut(edit, "=")
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete}
		if sets {
			config.Op, config.Value = kmsg.IncrementalAlterConfigOpSet, &value
		}
		r.Configs = append(r.Configs, config)
	}
	req := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: validateOnly, Resources: []kmsg.IncrementalAlterConfigsRequestResource{r}}
	return kafkatest.Ask[*kmsg.IncrementalAlterConfigsResponse](c, req).Resources[0].ErrorCode
}

// wantSynonyms lists the values of the named settings as NAME=VALUE/SOURCE.
func wantSynonyms(c *kafkatest.Conn, kind kmsg.ConfigResourceType, name, want string, settings ...string) {
	c.T.Helper()
	resources := []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: settings}}
	resp := kafkatest.Ask[*kmsg.DescribeConfigsResponse](c, &kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, Resources: resources})
	var got []string
	for _, e := range resp.Resources[0].Configs {
		for _, s := range e.ConfigSynonyms {
			got = append(got, fmt.Sprintf("%s=%s/%d", s.Name, *s.Value, s.Source))
		}
	}
	if strings.Join(got, " ") != want {
		c.T.Errorf("\n got %s\nwant %s", strings.Join(got, " "), want)
	}
}

func TestDefaultsGoByKafkasBrokerNames(t *testing.T) {
	const ofBroker, ofTopic = kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeTopic
	c := kafkatest.StartNodes(t, 1)[0]
	kafkatest.WantCode(t, "validate", alterBroker(c, "", true, "num.partitions=9"), nil)
	kafkatest.WantCode(t, "one broker", alterBroker(c, "1", false, "num.partitions=9"), kerr.InvalidConfig)
	kafkatest.WantCode(t, "unknown", alterBroker(c, "", false, "num.partitions=9 num.io.threads=2"), kerr.InvalidConfig)
	for _, bad := range strings.Fields("log.retention.hours=-2 log.roll.hours=1.5 log.retention.ms= offsets.retention.minutes=0 default.replication.factor=2") {
		kafkatest.WantCode(t, bad, alterBroker(c, "", false, "num.partitions=9 "+bad), kerr.InvalidRequest)
	}
	wantSynonyms(c, ofBroker, "", "")

	kafkatest.WantCode(t, "set", alterBroker(c, "", false, "log.retention.hours=9 log.retention.minutes=2 num.partitions=3 offsets.retention.minutes=90"), nil)
	wantSynonyms(c, ofBroker, "", "num.partitions=3/3 offsets.retention.minutes=90/3 log.retention.ms=120000/3")
	wantSynonyms(c, ofBroker, "1", "num.partitions=3/3 num.partitions=1/5", "num.partitions")
	c.Create("t", map[string]string{"retention.ms": "1s"})
	wantSynonyms(c, ofTopic, "t", "retention.ms=1000/1 log.retention.ms=120000/3 log.retention.hours=168/5", "retention.ms")
	if got := len(c.Describe("t").Partitions); got != 3 {
		t.Errorf("the topic has %d partitions", got)
	}

	kafkatest.WantCode(t, "no limits", alterBroker(c, "", false, "log.retention.hours=-1 offsets.retention.minutes=2147483647 num.partitions"), nil)
	wantSynonyms(c, ofBroker, "", "offsets.retention.minutes=2147483647/3 log.retention.ms=-1/3")
	configs := []kmsg.AlterConfigsRequestResourceConfig{{Name: "message.max.bytes", Value: new("100")}}
	replace := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: ofBroker, Configs: configs}}}
	kafkatest.WantCode(t, "replace", kafkatest.Ask[*kmsg.AlterConfigsResponse](c, replace).Resources[0].ErrorCode, nil)
	wantSynonyms(c, ofBroker, "", "offsets.retention.minutes=2147483647/3 message.max.bytes=100/3 log.retention.ms=-1/3")
	produce := kafkatest.Topic{ID: c.Describe("t").TopicID}.Produce(0, kafkatest.BatchOf(200))
	kafkatest.WantCode(t, "a batch above the default", c.Produce(produce).ErrorCode, kerr.MessageTooLarge)
}
