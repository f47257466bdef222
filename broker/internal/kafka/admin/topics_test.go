package admin_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
)

func TestSettingsAreChangedOrRefusedByName(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	c.Create("t", map[string]string{"retention.ms": "5"}, []int32{1})
	alter := func(op kmsg.IncrementalAlterConfigOp, name, value string) kmsg.IncrementalAlterConfigsResponseResource {
		req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Op: op, Value: &value}},
		}}}
		return kafkatest.Ask[*kmsg.IncrementalAlterConfigsResponse](c, req).Resources[0]
	}
	kafkatest.WantCode(t, "append", alter(kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy", "compact, delete").ErrorCode, nil)
	kafkatest.WantCode(t, "delete", alter(kmsg.IncrementalAlterConfigOpDelete, "retention.ms", "").ErrorCode, nil)
	refused := alter(kmsg.IncrementalAlterConfigOpSet, "message.format.version", "true")
	if kafkatest.WantCode(t, "unknown", refused.ErrorCode, kerr.InvalidConfig); !strings.Contains(*refused.ErrorMessage, "message.format.version") {
		t.Errorf("the refusal is %q", *refused.ErrorMessage)
	}
	var chosen []string
	describe := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
	}}}
	for _, e := range kafkatest.Ask[*kmsg.DescribeConfigsResponse](c, describe).Resources[0].Configs {
		if e.Source == kmsg.ConfigSourceDynamicTopicConfig {
			chosen = append(chosen, e.Name+"="+*e.Value)
		}
	}
	if !slices.Equal(chosen, []string{"cleanup.policy=delete,compact"}) {
		t.Errorf("chosen: %v", chosen)
	}
}

func TestTopicsAreCreatedOnlyWhenAsked(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	kafkatest.WantCode(t, "not asked", c.Describe("t").ErrorCode, kerr.UnknownTopicOrPartition)
	kafkatest.Ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{
		Version: 7, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}},
	})
	kafkatest.WantCode(t, "only validated", c.Describe("t").ErrorCode, kerr.UnknownTopicOrPartition)
	req := &kmsg.MetadataRequest{Version: 13, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}
	code := kerr.LeaderNotAvailable.Code // which means "ask again"
	for code == kerr.LeaderNotAvailable.Code {
		code = kafkatest.Ask[*kmsg.MetadataResponse](c, req).Topics[0].ErrorCode
	}
	kafkatest.WantCode(t, "asked", code, nil)
}
