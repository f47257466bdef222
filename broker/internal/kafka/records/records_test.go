package records_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

var onNode1 = []int32{1}

func TestPipelinedWritesAreReadBackInOrder(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic := c.Create("t", nil, onNode1)
	var want []byte
	var awaited []*kmsg.ProduceRequest
	var offsets []int64
	// The sizes lie on both sides of the connection's own buffer, and of what is spliced.
	for i, size := range slices.Repeat([]int{1, 5000, 40_000, 200_000}, 6) {
		batch := record.Build([]record.Record{{Timestamp: kafkatest.BatchOf(0).MaxTimestamp(), Value: bytes.Repeat([]byte{byte(i)}, size)}})
		req := topic.Produce(0, batch)
		req.Version, req.Acks = int16(3+i%11), int16(1-i%3)
		if c.Send(req); req.Acks != 0 {
			awaited, offsets = append(awaited, req), append(offsets, int64(i))
		}
		batch.Stamp(ids.Offset(i), 0)
		want = append(want, batch...)
	}
	for i, req := range awaited {
		if p := kafkatest.Receive[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0]; p.ErrorCode != 0 || p.BaseOffset != offsets[i] {
			t.Fatalf("write %d: %+v", offsets[i], p)
		}
	}
	for version := int16(4); version <= 17; version++ {
		req := topic.Fetch(0, 0)
		req.Version, req.Topics[0].Partitions[0].PartitionMaxBytes = version, math.MaxInt32
		if got := c.Fetch(req)[0].RecordBatches; !bytes.Equal(got, want) {
			t.Errorf("v%d: read %d bytes that differ from the %d written", version, len(got), len(want))
		}
	}
}

func TestRefusedWritesLeaveNothing(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	small := c.Create("t", map[string]string{"max.message.bytes": "1000"}, onNode1)
	edited := func(edit func(*kmsg.ProduceRequest)) *kmsg.ProduceRequest {
		req := small.Produce(0, kafkatest.BatchOf(1))
		edit(req)
		return req
	}
	inTransaction := record.BuildInTransaction(record.Producer{ID: 1}, []record.Record{{Timestamp: record.NoTimestamp}})
	damaged := kafkatest.BatchOf(10)
	damaged[len(damaged)-2]++
	for name, test := range map[string]struct {
		req  *kmsg.ProduceRequest
		want *kerr.Error
	}{
		"null batch":          {small.Produce(0, nil), kerr.InvalidRecord},
		"damaged":             {small.Produce(0, damaged), kerr.CorruptMessage},
		"too large":           {small.Produce(0, kafkatest.BatchOf(1000)), kerr.MessageTooLarge},
		"unknown partition":   {small.Produce(1, kafkatest.BatchOf(1)), kerr.UnknownTopicOrPartition},
		"unknown id":          {kafkatest.Topic{ID: [16]byte{1}}.Produce(0, kafkatest.BatchOf(1)), kerr.UnknownTopicID},
		"old version":         {edited(func(r *kmsg.ProduceRequest) { r.Version = 2 }), kerr.UnsupportedVersion},
		"acks":                {edited(func(r *kmsg.ProduceRequest) { r.Acks = 2 }), kerr.InvalidRequiredAcks},
		"unnamed transaction": {small.Produce(0, inTransaction), kerr.TransactionalIDAuthorizationFailed},
	} {
		p := c.Produce(test.req)
		if kafkatest.WantCode(t, name, p.ErrorCode, test.want); p.BaseOffset != -1 {
			t.Errorf("%s: base offset %d", name, p.BaseOffset)
		}
	}
	if p := c.Produce(small.Produce(0, kafkatest.BatchOf(1))); p.BaseOffset != 0 {
		t.Errorf("the first sound write: %+v", p)
	}
	c.Send(edited(func(r *kmsg.ProduceRequest) { r.Acks, r.Topics[0].Partitions[0].Partition = 0, 1 }))
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("after a failed write with acks=0: %v, want a closed connection", err)
	}
}

func TestFetchLimits(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic := c.Create("t", nil, onNode1, onNode1, onNode1)
	size := len(kafkatest.BatchOf(100_000))
	for _, partition := range []int32{1, 1, 2, 2} {
		kafkatest.WantCode(t, "write", c.Produce(topic.Produce(partition, kafkatest.BatchOf(100_000))).ErrorCode, nil)
	}
	for name, test := range map[string]struct {
		partitionMax, responseMax, minBytes int
		wantBatches                         [3]int
	}{
		"room for all":              {2 * size, 4 * size, 1, [3]int{0, 2, 2}},
		"one oversize batch in all": {1, 4 * size, 1, [3]int{0, 1, 0}},
		"no room at all":            {0, 0, 1, [3]int{0, 1, 0}},
		"whole batches only":        {2*size - 1, 4 * size, 1, [3]int{0, 1, 1}},
		"response limit":            {2 * size, 3 * size, 1, [3]int{0, 2, 1}},
		"MinBytes out of reach":     {size, 4 * size, 3 * size, [3]int{0, 1, 1}},
	} {
		req := topic.Fetch(0, 0, 1, 2)
		req.MaxBytes, req.MinBytes = int32(test.responseMax), int32(test.minBytes)
		for i := range req.Topics[0].Partitions {
			req.Topics[0].Partitions[i].PartitionMaxBytes = int32(test.partitionMax)
		}
		for i, p := range c.Fetch(req) {
			if p.RecordBatches == nil || len(p.RecordBatches) != test.wantBatches[i]*size {
				t.Errorf("%s: partition %d has %d bytes, want %d batches", name, i, len(p.RecordBatches), test.wantBatches[i])
			}
		}
	}
	kafkatest.WantCode(t, "past the end", c.Fetch(topic.Fetch(3, 1))[0].ErrorCode, kerr.OffsetOutOfRange)
}

func TestFetchWaits(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic, consumer, size := c.Create("t", nil, onNode1, onNode1), c.Another(), len(kafkatest.BatchOf(5000))

	req := topic.Fetch(0, 0, 1)
	req.MinBytes = int32(3 * size)
	consumer.Send(req)
	for _, partition := range []int32{0, 1, 0} {
		kafkatest.WantCode(t, "write", c.Produce(topic.Produce(partition, kafkatest.BatchOf(5000))).ErrorCode, nil)
	}
	got := kafkatest.Receive[*kmsg.FetchResponse](consumer, req).Topics[0].Partitions
	a, b := record.Batches(got[0].RecordBatches), record.Batches(got[1].RecordBatches)
	if len(a) != 2*size || len(b) != size || a.Verify() != nil || b.Verify() != nil {
		t.Errorf("once it had its bytes: %d and %d, in batches of %d", len(a), len(b), size)
	}

	req.MinBytes, req.MaxWaitMillis = math.MaxInt32, 10
	if got := consumer.Fetch(req); len(got[0].RecordBatches) != 2*size {
		t.Errorf("once its time was up: %d bytes, in batches of %d", len(got[0].RecordBatches), size)
	}

	req = topic.Fetch(2, 0)
	consumer.Send(req)
	kafkatest.Ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{TopicNames: []string{topic.Name}})
	if p := kafkatest.Receive[*kmsg.FetchResponse](consumer, req).Topics[0].Partitions[0]; p.ErrorCode == 0 {
		t.Errorf("once the topic was deleted: %+v", p)
	}
}

func TestRetryIsWrittenOnce(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic := c.Create("t", nil, onNode1)
	id := kafkatest.Ask[*kmsg.InitProducerIDResponse](c, kmsg.NewPtrInitProducerIDRequest()).ProducerID
	if other := kafkatest.Ask[*kmsg.InitProducerIDResponse](c, kmsg.NewPtrInitProducerIDRequest()).ProducerID; id < 0 || other == id {
		t.Fatalf("producer ids %d and %d", id, other)
	}
	write := func(sequence int32) kmsg.ProduceResponseTopicPartition {
		return c.Produce(topic.Produce(0, record.BuildFrom(record.Producer{ID: id, Sequence: sequence}, make([]record.Record, 1))))
	}
	for _, sequence := range []int32{0, 1, 0, 1, 2} {
		if p := write(sequence); p.ErrorCode != 0 || p.BaseOffset != int64(sequence) {
			t.Fatalf("sequence %d: %+v", sequence, p)
		}
	}
	kafkatest.WantCode(t, "gap", write(4).ErrorCode, kerr.OutOfOrderSequenceNumber)
}

func TestBadRecordsAreNamed(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic := c.Create("t", map[string]string{"cleanup.policy": "compact"}, onNode1)
	records := make([]record.Record, 100)
	var want, got []int32
	for i := range records {
		if i%10 == 3 {
			want = append(want, int32(i))
		} else {
			records[i].Key = []byte("k")
		}
	}
	p := c.Produce(topic.Produce(0, record.Build(records)))
	kafkatest.WantCode(t, "write", p.ErrorCode, kerr.InvalidRecord)
	for _, bad := range p.ErrorRecords {
		got = append(got, bad.RelativeOffset)
	}
	if !slices.Equal(got, want) {
		t.Errorf("named %v, want %v", got, want)
	}
}
