package records_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/await"
)

func reassign(c *kafkatest.Conn, topic string, replicas ...int32) {
	c.T.Helper()
	moved := kafkatest.Ask[*kmsg.AlterPartitionAssignmentsResponse](c, &kmsg.AlterPartitionAssignmentsRequest{
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
		}},
	})
	kafkatest.WantCode(c.T, "reassign", moved.Topics[0].Partitions[0].ErrorCode, nil)
}

func TestOldLeaderNamesTheNewOne(t *testing.T) {
	nodes := kafkatest.StartNodes(t, 2)
	old, consumer := nodes[0], nodes[0].Another()
	topic := old.Create("t", nil, []int32{1})
	kafkatest.WantCode(t, "write", old.Produce(topic.Produce(0, kafkatest.BatchOf(1))).ErrorCode, nil)
	parked := topic.Fetch(1, 0)
	consumer.Send(parked)

	reassign(nodes[1], "t", 2)

	check := func(what string, leader, epoch, listed int32, host string, port int32) {
		t.Helper()
		if address := net.JoinHostPort(host, fmt.Sprint(port)); leader != 2 || epoch < 1 || listed != 2 || address != nodes[1].Address {
			t.Errorf("%s: the hint is node %d in epoch %d, with node %d at %s", what, leader, epoch, listed, address)
		}
	}
	fetched := kafkatest.Receive[*kmsg.FetchResponse](consumer, parked)
	f, fb := fetched.Topics[0].Partitions[0], append(fetched.Brokers, kmsg.FetchResponseBroker{})[0]
	kafkatest.WantCode(t, "parked fetch", f.ErrorCode, kerr.NotLeaderForPartition)
	check("parked fetch", f.CurrentLeader.LeaderID, f.CurrentLeader.LeaderEpoch, fb.NodeID, fb.Host, fb.Port)
	produced := kafkatest.Ask[*kmsg.ProduceResponse](old, topic.Produce(0, kafkatest.BatchOf(1)))
	p, pb := produced.Topics[0].Partitions[0], append(produced.Brokers, kmsg.ProduceResponseBroker{})[0]
	if p.ErrorCode != 0 || p.BaseOffset != 1 {
		t.Errorf("forwarded by the old leader: %+v", p)
	}
	check("produce", p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch, pb.NodeID, pb.Host, pb.Port)

	if p := nodes[1].Produce(topic.Produce(0, kafkatest.BatchOf(1))); p.ErrorCode != 0 || p.BaseOffset != 2 {
		t.Errorf("at the new leader: %+v", p)
	}
	stale := topic.Fetch(0, 0)
	stale.Topics[0].Partitions[0].CurrentLeaderEpoch = 0
	kafkatest.WantCode(t, "old epoch at the new leader", nodes[1].Fetch(stale)[0].ErrorCode, kerr.FencedLeaderEpoch)
	kafkatest.WantCode(t, "old epoch at the old leader", old.Fetch(stale)[0].ErrorCode, kerr.NotLeaderForPartition)
	req := &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
	}}}
	end := kafkatest.Ask[*kmsg.OffsetForLeaderEpochResponse](nodes[1], req).Topics[0].Partitions[0]
	if end.ErrorCode != 0 || end.LeaderEpoch != 0 || end.EndOffset != 1 {
		t.Errorf("the end of epoch 0: %+v", end)
	}
}

func TestOldLeaderHangsUpOnlyOnKafkaJS(t *testing.T) {
	nodes := kafkatest.StartNodes(t, 2)
	kafkaJS, other := nodes[0].Another(), nodes[0].Another()
	topic := other.Create("t", nil, []int32{1})
	fetch := topic.Fetch(0, 0)
	fetch.Version, fetch.IsolationLevel = 11, 1
	kafkaJS.Send(fetch)
	reassign(nodes[1], "t", 2)
	for {
		var size uint32
		if err := binary.Read(kafkaJS, binary.BigEndian, &size); errors.Is(err, io.EOF) {
			break
		}
		frame, answer := make([]byte, size), kmsg.FetchResponse{Version: fetch.Version}
		if _, err := io.ReadFull(kafkaJS, frame); err != nil || answer.ReadFrom(frame[4:]) != nil || len(answer.Topics) > 0 {
			t.Fatalf("before the node's turn, kafkajs got %+v and %v", answer, err)
		}
		kafkaJS.Send(fetch)
	}
	kafkatest.Ask[*kmsg.ApiVersionsResponse](other, &kmsg.ApiVersionsRequest{})
	kafkatest.WantCode(t, "another client", other.Fetch(fetch)[0].ErrorCode, kerr.NotLeaderForPartition)
}

func TestNoRecordsFromBeyondTheConsumersEpoch(t *testing.T) {
	c := kafkatest.StartNodes(t, 2)[0]
	topic := c.Create("t", nil, []int32{1, 2})
	kafkatest.WantCode(t, "write", c.Produce(topic.Produce(0, kafkatest.BatchOf(1))).ErrorCode, nil)
	// Dropping a follower raises the epoch, and the leader stays.
	reassign(c, "t", 1)
	await.Eventually(t, "a new epoch", func() bool { return c.Describe("t").Partitions[0].LeaderEpoch > 0 })
	kafkatest.WantCode(t, "write", c.Produce(topic.Produce(0, kafkatest.BatchOf(1))).ErrorCode, nil)

	fetch := func(version int16, offset int64) kmsg.FetchResponseTopicPartition {
		req := topic.Fetch(offset, 0)
		req.Version, req.Topics[0].Partitions[0].CurrentLeaderEpoch = version, 0
		return c.Fetch(req)[0]
	}
	if p := fetch(17, 0); len(p.RecordBatches) > len(kafkatest.BatchOf(1)) {
		t.Errorf("both batches were sent: %+v", p)
	}
	kafkatest.WantCode(t, "without hints", fetch(11, 1).ErrorCode, kerr.FencedLeaderEpoch)
	p := fetch(17, 1)
	if kafkatest.WantCode(t, "with hints", p.ErrorCode, kerr.NotLeaderForPartition); p.CurrentLeader.LeaderID != 1 || p.CurrentLeader.LeaderEpoch != 1 {
		t.Errorf("the hint is %+v", p.CurrentLeader)
	}
}
