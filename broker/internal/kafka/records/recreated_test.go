package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/record"
)

func (c *conn) delete(name string) {
	c.t.Helper()
	deleted := ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{TopicNames: []string{name}})
	wantCode(c.t, "delete", deleted.Topics[0].ErrorCode, nil)
}

func TestProducerGoesOnAfterItsTopicIsRecreated(t *testing.T) {
	c := startNodes(t, 1)[0]
	write := func(producer int64, sequence int32) int16 {
		req := topic{name: "t"}.produce(0, record.BuildFrom(record.Producer{ID: producer, Sequence: sequence}, make([]record.Record, 1)))
		req.Version = 10
		return c.produce(req).ErrorCode
	}
	c.create("t", nil, onNode1)
	wantCode(t, "a second batch on a new topic", write(1, 1), kerr.OutOfOrderSequenceNumber)
	wantCode(t, "the first", write(1, 0), nil)
	c.delete("t")
	c.create("t", nil, onNode1)
	wantCode(t, "the next, on the recreated topic", write(1, 1), nil)
	wantCode(t, "a gap after it", write(1, 3), kerr.OutOfOrderSequenceNumber)
}

func TestSecondBatchDoesNotOvertakeARefusedFirst(t *testing.T) {
	c := startNodes(t, 1)[0]
	topic := c.create("t", map[string]string{"max.message.bytes": "1000"}, onNode1)
	wantCode(t, "another producer", c.produce(topic.produce(0, batchOf(1))).ErrorCode, nil)
	write := func(sequence int32, size int) *kmsg.ProduceRequest {
		return topic.produce(0, record.BuildFrom(record.Producer{ID: 1, Sequence: sequence}, []record.Record{{Value: make([]byte, size)}}))
	}
	first, second := write(0, 2000), write(1, 1)
	c.send(first)
	c.send(second)
	wantCode(t, "first", receive[*kmsg.ProduceResponse](c, first).Topics[0].Partitions[0].ErrorCode, kerr.MessageTooLarge)
	wantCode(t, "second", receive[*kmsg.ProduceResponse](c, second).Topics[0].Partitions[0].ErrorCode, kerr.OutOfOrderSequenceNumber)
	wantCode(t, "first again", c.produce(write(0, 1)).ErrorCode, nil)
	wantCode(t, "second again", c.produce(second).ErrorCode, nil)
}

func TestConsumerSeesARecreatedTopicAsTruncated(t *testing.T) {
	c := startNodes(t, 1)[0]
	c.create("t", nil, onNode1)
	old := c.describe("t").Partitions[0].LeaderEpoch
	c.delete("t")
	topic := c.create("t", nil, onNode1)
	wantCode(t, "write", c.produce(topic.produce(0, batchOf(1))).ErrorCode, nil)
	epoch := c.describe("t").Partitions[0].LeaderEpoch
	if epoch <= old {
		t.Fatalf("the epoch went from %d to %d", old, epoch)
	}

	fetch := topic.fetch(0, 0)
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = old
	wantCode(t, "fetch in the old epoch", c.fetch(fetch)[0].ErrorCode, kerr.FencedLeaderEpoch)
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
	if got := c.fetch(fetch)[0]; got.ErrorCode != 0 || int32(record.Batch(got.RecordBatches).Epoch()) != epoch {
		t.Errorf("fetch in epoch %d: %+v", epoch, got)
	}
	for asked, want := range map[int32]int64{old: 0, epoch: 1} {
		req := &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: epoch, LeaderEpoch: asked}},
		}}}
		end := ask[*kmsg.OffsetForLeaderEpochResponse](c, req).Topics[0].Partitions[0]
		if end.ErrorCode != 0 || end.LeaderEpoch != asked || end.EndOffset != want {
			t.Errorf("the end of epoch %d: %+v", asked, end)
		}
	}
	latest := ask[*kmsg.ListOffsetsResponse](c, &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: epoch, Timestamp: -1}},
	}}}).Topics[0].Partitions[0]
	if latest.ErrorCode != 0 || latest.LeaderEpoch != epoch {
		t.Errorf("the latest offset: %+v", latest)
	}

	for _, committed := range []int32{epoch, old, -1} {
		commit := &kmsg.OffsetCommitRequest{Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: committed}},
		}}}
		for ask[*kmsg.OffsetCommitResponse](c, commit).Topics[0].Partitions[0].ErrorCode != 0 { // bounded by the connection's deadline
			ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		}
		got := ask[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{Version: 7, Group: "g"}).Topics[0].Partitions[0]
		if got.LeaderEpoch != committed {
			t.Errorf("a commit in epoch %d reads back as %+v", committed, got)
		}
	}
}
