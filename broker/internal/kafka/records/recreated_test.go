package records_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/record"
)

func deleteTopic(c *kafkatest.Conn, name string) {
	c.T.Helper()
	deleted := kafkatest.Ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{TopicNames: []string{name}})
	kafkatest.WantCode(c.T, "delete", deleted.Topics[0].ErrorCode, nil)
}

func TestProducerGoesOnAfterItsTopicIsRecreated(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	write := func(producer int64, sequence int32) int16 {
		req := kafkatest.Topic{Name: "t"}.Produce(0, record.BuildFrom(record.Producer{ID: producer, Sequence: sequence}, make([]record.Record, 1)))
		req.Version = 10
		return c.Produce(req).ErrorCode
	}
	c.Create("t", nil, onNode1)
	kafkatest.WantCode(t, "a second batch on a new topic", write(1, 1), kerr.OutOfOrderSequenceNumber)
	kafkatest.WantCode(t, "the first", write(1, 0), nil)
	deleteTopic(c, "t")
	c.Create("t", nil, onNode1)
	kafkatest.WantCode(t, "the next, on the recreated topic", write(1, 1), nil)
	kafkatest.WantCode(t, "a gap after it", write(1, 3), kerr.OutOfOrderSequenceNumber)
}

func TestSecondBatchDoesNotOvertakeARefusedFirst(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic := c.Create("t", map[string]string{"max.message.bytes": "1000"}, onNode1)
	kafkatest.WantCode(t, "another producer", c.Produce(topic.Produce(0, kafkatest.BatchOf(1))).ErrorCode, nil)
	write := func(sequence int32, size int) *kmsg.ProduceRequest {
		return topic.Produce(0, record.BuildFrom(record.Producer{ID: 1, Sequence: sequence}, []record.Record{{Value: make([]byte, size)}}))
	}
	first, second := write(0, 2000), write(1, 1)
	c.Send(first)
	c.Send(second)
	kafkatest.WantCode(t, "first", kafkatest.Receive[*kmsg.ProduceResponse](c, first).Topics[0].Partitions[0].ErrorCode, kerr.MessageTooLarge)
	kafkatest.WantCode(t, "second", kafkatest.Receive[*kmsg.ProduceResponse](c, second).Topics[0].Partitions[0].ErrorCode, kerr.OutOfOrderSequenceNumber)
	kafkatest.WantCode(t, "first again", c.Produce(write(0, 1)).ErrorCode, nil)
	kafkatest.WantCode(t, "second again", c.Produce(second).ErrorCode, nil)
}

func TestConsumerSeesARecreatedTopicAsTruncated(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	c.Create("t", nil, onNode1)
	old := c.Describe("t").Partitions[0].LeaderEpoch
	deleteTopic(c, "t")
	topic := c.Create("t", nil, onNode1)
	kafkatest.WantCode(t, "write", c.Produce(topic.Produce(0, kafkatest.BatchOf(1))).ErrorCode, nil)
	epoch := c.Describe("t").Partitions[0].LeaderEpoch
	if epoch <= old {
		t.Fatalf("the epoch went from %d to %d", old, epoch)
	}

	fetch := topic.Fetch(0, 0)
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = old
	kafkatest.WantCode(t, "fetch in the old epoch", c.Fetch(fetch)[0].ErrorCode, kerr.FencedLeaderEpoch)
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
	if got := c.Fetch(fetch)[0]; got.ErrorCode != 0 || int32(record.Batch(got.RecordBatches).Epoch()) != epoch {
		t.Errorf("fetch in epoch %d: %+v", epoch, got)
	}
	for asked, want := range map[int32]int64{old: 0, epoch: 1} {
		req := &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: epoch, LeaderEpoch: asked}},
		}}}
		end := kafkatest.Ask[*kmsg.OffsetForLeaderEpochResponse](c, req).Topics[0].Partitions[0]
		if end.ErrorCode != 0 || end.LeaderEpoch != asked || end.EndOffset != want {
			t.Errorf("the end of epoch %d: %+v", asked, end)
		}
	}
	latest := kafkatest.Ask[*kmsg.ListOffsetsResponse](c, &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: epoch, Timestamp: -1}},
	}}}).Topics[0].Partitions[0]
	if latest.ErrorCode != 0 || latest.LeaderEpoch != epoch {
		t.Errorf("the latest offset: %+v", latest)
	}

	for _, committed := range []int32{epoch, old, -1} {
		commit := &kmsg.OffsetCommitRequest{Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: committed}},
		}}}
		for kafkatest.Ask[*kmsg.OffsetCommitResponse](c, commit).Topics[0].Partitions[0].ErrorCode != 0 { // bounded by the connection's deadline
			kafkatest.Ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		}
		got := kafkatest.Ask[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{Version: 7, Group: "g"}).Topics[0].Partitions[0]
		if got.LeaderEpoch != committed {
			t.Errorf("a commit in epoch %d reads back as %+v", committed, got)
		}
	}
}
