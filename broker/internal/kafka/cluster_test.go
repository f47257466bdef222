package kafka_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/await"
)

func TestEveryNodeKnowsANewTopicAtOnce(t *testing.T) {
	nodes := startNodes(t, 3)
	for i := range 9 {
		creator, asked, leader := i%3, (i+1)%3, (i+2)%3
		topic := nodes[creator].create(fmt.Sprint("t", i), nil, []int32{int32(leader + 1)})
		wantCode(t, "write", nodes[leader].produce(topic.produce(0, batchOf(1))).ErrorCode, nil)
		if got := nodes[asked].describe(topic.name); got.ErrorCode != 0 || got.TopicID != topic.id {
			t.Fatalf("metadata: %+v", got)
		}
	}
}

func (c *conn) reassign(topic string, replicas ...int32) {
	c.t.Helper()
	moved := ask[*kmsg.AlterPartitionAssignmentsResponse](c, &kmsg.AlterPartitionAssignmentsRequest{
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}}},
	})
	wantCode(c.t, "reassign", moved.Topics[0].Partitions[0].ErrorCode, nil)
}

func TestOldLeaderNamesTheNewOne(t *testing.T) {
	nodes := startNodes(t, 2)
	old, consumer := nodes[0], nodes[0].another()
	topic := old.create("t", nil, []int32{1})
	wantCode(t, "write", old.produce(topic.produce(0, batchOf(1))).ErrorCode, nil)
	parked := topic.fetch(1, 0)
	consumer.send(parked)

	nodes[1].reassign("t", 2)

	check := func(what string, code int16, leader, epoch, listed int32, host string, port int32) {
		t.Helper()
		wantCode(t, what, code, kerr.NotLeaderForPartition)
		if address := net.JoinHostPort(host, fmt.Sprint(port)); leader != 2 || epoch < 1 || listed != 2 || address != nodes[1].address {
			t.Errorf("%s: the hint is node %d in epoch %d, with node %d at %s", what, leader, epoch, listed, address)
		}
	}
	fetched := receive[*kmsg.FetchResponse](consumer, parked)
	f, fb := fetched.Topics[0].Partitions[0], append(fetched.Brokers, kmsg.FetchResponseBroker{})[0]
	check("parked fetch", f.ErrorCode, f.CurrentLeader.LeaderID, f.CurrentLeader.LeaderEpoch, fb.NodeID, fb.Host, fb.Port)
	produced := ask[*kmsg.ProduceResponse](old, topic.produce(0, batchOf(1)))
	p, pb := produced.Topics[0].Partitions[0], append(produced.Brokers, kmsg.ProduceResponseBroker{})[0]
	check("produce", p.ErrorCode, p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch, pb.NodeID, pb.Host, pb.Port)

	if p := nodes[1].produce(topic.produce(0, batchOf(1))); p.ErrorCode != 0 || p.BaseOffset != 1 {
		t.Errorf("at the new leader: %+v", p)
	}
	stale := topic.fetch(0, 0)
	stale.Topics[0].Partitions[0].CurrentLeaderEpoch = 0
	wantCode(t, "old epoch at the new leader", nodes[1].fetch(stale)[0].ErrorCode, kerr.FencedLeaderEpoch)
	wantCode(t, "old epoch at the old leader", old.fetch(stale)[0].ErrorCode, kerr.NotLeaderForPartition)
	end := ask[*kmsg.OffsetForLeaderEpochResponse](nodes[1], &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
	}}}).Topics[0].Partitions[0]
	if end.ErrorCode != 0 || end.LeaderEpoch != 0 || end.EndOffset != 1 {
		t.Errorf("the end of epoch 0: %+v", end)
	}
}

func TestNoRecordsFromBeyondTheConsumersEpoch(t *testing.T) {
	c := startNodes(t, 2)[0]
	topic := c.create("t", nil, []int32{1, 2})
	wantCode(t, "write", c.produce(topic.produce(0, batchOf(1))).ErrorCode, nil)
	// Dropping a follower raises the epoch, and the leader stays.
	c.reassign("t", 1)
	await.Eventually(t, "a new epoch", func() bool { return c.describe("t").Partitions[0].LeaderEpoch > 0 })
	wantCode(t, "write", c.produce(topic.produce(0, batchOf(1))).ErrorCode, nil)

	fetch := func(version int16, offset int64) kmsg.FetchResponseTopicPartition {
		req := topic.fetch(offset, 0)
		req.Version, req.Topics[0].Partitions[0].CurrentLeaderEpoch = version, 0
		return c.fetch(req)[0]
	}
	if p := fetch(17, 0); len(p.RecordBatches) > len(batchOf(1)) {
		t.Errorf("both batches were sent: %+v", p)
	}
	wantCode(t, "without hints", fetch(11, 1).ErrorCode, kerr.FencedLeaderEpoch)
	p := fetch(17, 1)
	if wantCode(t, "with hints", p.ErrorCode, kerr.NotLeaderForPartition); p.CurrentLeader.LeaderID != 1 || p.CurrentLeader.LeaderEpoch != 1 {
		t.Errorf("the hint is %+v", p.CurrentLeader)
	}
}

func TestSettingsAreChangedOrRefusedByName(t *testing.T) {
	c := startNodes(t, 1)[0]
	c.create("t", map[string]string{"retention.ms": "5"}, onNode1)
	alter := func(op kmsg.IncrementalAlterConfigOp, name, value string) kmsg.IncrementalAlterConfigsResponseResource {
		return ask[*kmsg.IncrementalAlterConfigsResponse](c, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Op: op, Value: &value}},
		}}}).Resources[0]
	}
	wantCode(t, "append", alter(kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy", "compact, delete").ErrorCode, nil)
	wantCode(t, "delete", alter(kmsg.IncrementalAlterConfigOpDelete, "retention.ms", "").ErrorCode, nil)
	refused := alter(kmsg.IncrementalAlterConfigOpSet, "message.format.version", "true")
	if wantCode(t, "unknown", refused.ErrorCode, kerr.InvalidConfig); !strings.Contains(*refused.ErrorMessage, "message.format.version") {
		t.Errorf("the refusal is %q", *refused.ErrorMessage)
	}
	var chosen []string
	for _, e := range ask[*kmsg.DescribeConfigsResponse](c, &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
	}}}).Resources[0].Configs {
		if e.Source == kmsg.ConfigSourceDynamicTopicConfig {
			chosen = append(chosen, e.Name+"="+*e.Value)
		}
	}
	if !slices.Equal(chosen, []string{"cleanup.policy=delete,compact"}) {
		t.Errorf("chosen: %v", chosen)
	}
}

func TestTopicsAreCreatedOnlyWhenAsked(t *testing.T) {
	c := startNodes(t, 1)[0]
	wantCode(t, "not asked", c.describe("t").ErrorCode, kerr.UnknownTopicOrPartition)
	ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}}})
	wantCode(t, "only validated", c.describe("t").ErrorCode, kerr.UnknownTopicOrPartition)
	req := &kmsg.MetadataRequest{Version: 13, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}
	code := kerr.LeaderNotAvailable.Code // which means "ask again"
	for code == kerr.LeaderNotAvailable.Code {
		code = ask[*kmsg.MetadataResponse](c, req).Topics[0].ErrorCode
	}
	wantCode(t, "asked", code, nil)
}

func TestTransactionsAreRefused(t *testing.T) {
	c := startNodes(t, 1)[0]
	found := ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 1, CoordinatorKey: "tx"})
	if wantCode(t, "find", found.ErrorCode, kerr.TransactionalIDAuthorizationFailed); !strings.Contains(*found.ErrorMessage, "does not support transactions") {
		t.Errorf("the refusal is %q", *found.ErrorMessage)
	}
	wantCode(t, "init", ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{TransactionalID: new("tx")}).ErrorCode, kerr.TransactionalIDAuthorizationFailed)
}
