//go:build differential

package differential

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/record"
)

func (c *client) compressed(codec record.Codec, times ...int64) record.Batch {
	b, err := batch(times...).Compress(codec)
	if err != nil {
		c.t.Fatal(err)
	}
	return b
}

func produceScenario(c *client) {
	t := c.topic("t", 2, forever, "max.message.bytes=2000")
	c.step("first", produce(t, 0, batch(1, 2, 3)))
	if c.version < 3 {
		return
	}
	c.step("acks=1", with(produce(t, 0, batch(4)), func(r *kmsg.ProduceRequest) { r.Acks = 1 }))
	c.send(with(produce(t, 0, batch(5)), func(r *kmsg.ProduceRequest) { r.Acks = 0 }))
	c.step("after acks=0", produce(t, 0, batch(6)))
	c.step("failed acks=0", with(produce(t, 7, batch(5)), func(r *kmsg.ProduceRequest) { r.Acks = 0 }))
	c.step("acks=2", with(produce(t, 0, batch(5)), func(r *kmsg.ProduceRequest) { r.Acks = 2 }))
	for _, codec := range []record.Codec{record.Gzip, record.Snappy, record.LZ4, record.Zstd} {
		c.step(codec.String(), produce(t, 1, c.compressed(codec, 1, 2)))
	}
	c.step("unknown topic", produce(c.missing(), 0, batch(1)))
	c.step("unknown partition", produce(t, 2, batch(1)))
	c.step("negative partition", produce(t, -1, batch(1)))
	internal := ask[*kmsg.MetadataResponse](c, metadata("__consumer_offsets")).Topics[0]
	c.aliases[fmt.Sprintf("%x", internal.TopicID)] = "id of the offsets topic"
	c.step("internal topic", produce(topic{*internal.Topic, internal.TopicID}, 0, batch(1)))

	c.step("too large", produce(t, 0, batch(make([]int64, 40)...)))
	c.step("bad CRC", produce(t, 0, with(batch(1), func(b record.Batch) { b[len(b)-2]++ })))
	c.step("two batches", produce(t, 0, slices.Concat(batch(1), batch(2))))
	c.step("no batch", produce(t, 0, []byte{}))
	c.step("half a batch", produce(t, 0, batch(1)[:100]))
	c.step("wrong count", produce(t, 0, edited(batch(1, 2), func(b *kmsg.RecordBatch) { b.NumRecords = 3 })))
	c.step("control batch", produce(t, 0, edited(batch(1), func(b *kmsg.RecordBatch) { b.Attributes |= 0x20 })))
	c.step("far future", produce(t, 0, batch(time.Now().Add(48*time.Hour).UnixMilli()-epoch)))
	c.step("leader epoch set", produce(t, 0, edited(batch(7), func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = 5 })))
	c.step("max timestamp unset", produce(t, 0, edited(batch(8, 9), func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 })))
	c.step("what was stored", fetch(t, 0, 0))

	compacted := c.topic("compacted", 1, "cleanup.policy=compact")
	c.step("no key", produce(compacted, 0, record.Build([]record.Record{{Timestamp: epoch, Value: []byte("v")}})))
	c.step("log-append time", produce(c.topic("stamped", 1, "message.timestamp.type=LogAppendTime"), 0, batch(1)))
	idempotence(c)
	produceInTransactions(c)
}

func idempotence(c *client) {
	t := c.topic("idempotent", 1, forever)
	init := func() int64 {
		var resp *kmsg.InitProducerIDResponse
		c.until("it has producer ids", func() bool {
			resp = ask[*kmsg.InitProducerIDResponse](c, kmsg.NewPtrInitProducerIDRequest())
			return resp.ErrorCode == 0
		})
		return resp.ProducerID
	}
	id := init()
	write := func(step string, producerEpoch int16, sequence int32) {
		c.step(step, produce(t, 0, record.BuildFrom(record.Producer{ID: id, Epoch: producerEpoch, Sequence: sequence}, records(1, 2))))
	}
	write("sequence 0", 0, 0)
	write("sequence 2", 0, 2)
	write("retry", 0, 0)
	write("gap", 0, 6)
	write("overlap", 0, 3)
	write("new epoch not at 0", 1, 4)
	write("new epoch", 1, 0)
	write("old epoch", 0, 4)
	for i := range int32(5) {
		write(fmt.Sprint("run ", i), 1, 2+2*i)
	}
	write("retry of the fifth last", 1, 2)
	write("retry of the sixth last", 1, 0)
	id = init()
	write("unknown producer", 0, math.MaxInt32-1)
	write("wrap", 0, 0)
}

func listOffsetsScenario(c *client) {
	t := c.topic("t", 2, forever)
	c.fill(t, 0, batch(10, 30, 20), c.compressed(record.LZ4, 40, 90, 50), batch(60, 90))
	for _, at := range []int64{-1, -2, -3, -4, -5, -6, -7, 0, epoch + 10, epoch + 15, epoch + 45, epoch + 90, epoch + 91} {
		c.step(fmt.Sprint("time ", at), listOffsets(t, 0, -1, at))
		c.step(fmt.Sprint("empty, time ", at), listOffsets(t, 1, -1, at))
	}
	c.step("read committed", with(listOffsets(t, 0, -1, -1), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	c.step("right epoch", listOffsets(t, 0, 0, -1))
	c.step("future epoch", listOffsets(t, 0, 9, -1))
	c.step("unknown topic", listOffsets(c.missing(), 0, -1, -1))
	c.step("unknown partition", listOffsets(t, 2, -1, -1))
	c.step("twice", with(listOffsets(t, 0, -1, -1), func(r *kmsg.ListOffsetsRequest) {
		r.Topics[0].Partitions = slices.Repeat(r.Topics[0].Partitions, 2)
	}))
	ask[*kmsg.DeleteRecordsResponse](c, deleteRecords(t, 0, 2))
	c.step("trimmed start", listOffsets(t, 0, -1, -2))
	c.step("trimmed local start", listOffsets(t, 0, -1, -4))
	c.step("trimmed time", listOffsets(t, 0, -1, 0))
	listOffsetsInTransactions(c)
}

func deleteRecordsScenario(c *client) {
	t := c.topic("t", 2, forever)
	c.fill(t, 0, batch(1, 2, 3), batch(4, 5))
	c.step("inside a batch", deleteRecords(t, 0, 2))
	c.step("start", listOffsets(t, 0, -1, -2))
	c.step("backwards", deleteRecords(t, 0, 1))
	c.step("past the end", deleteRecords(t, 0, 6))
	c.step("negative", deleteRecords(t, 0, -2))
	c.step("all", deleteRecords(t, 0, -1))
	c.step("what is left", fetch(t, 5, 0))
	c.step("empty", deleteRecords(t, 1, -1))
	c.step("unknown topic", deleteRecords(c.missing(), 0, 0))
	c.step("unknown partition", deleteRecords(t, 2, 0))
	c.step("compacted", deleteRecords(c.topic("compacted", 1, "cleanup.policy=compact"), 0, 0))
	c.step("internal topic", deleteRecords(topic{name: "__consumer_offsets"}, 0, 0))
}

func initProducerIDScenario(c *client) {
	type request = *kmsg.InitProducerIDRequest
	first := c.step("new", kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse)
	second := c.step("again", with(kmsg.NewPtrInitProducerIDRequest(), func(r request) {
		r.ProducerID, r.ProducerEpoch = first.ProducerID, first.ProducerEpoch
	})).(*kmsg.InitProducerIDResponse)
	c.note("ids differ", first.ProducerID != second.ProducerID)
	c.step("id without epoch", with(kmsg.NewPtrInitProducerIDRequest(), func(r request) { r.ProducerID = 1 }))
	c.step("empty transactional id", with(kmsg.NewPtrInitProducerIDRequest(), func(r request) { r.TransactionalID = new("") }))
	initInTransactions(c)
}

func offsetForLeaderEpochScenario(c *client) {
	t := c.topic("t", 2, forever)
	c.fill(t, 0, batch(1, 2, 3))
	end := func(step string, t topic, partition, current, asked int32) {
		c.step(step, &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic:      t.name,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: asked}},
		}}})
	}
	end("current", t, 0, 0, 0)
	end("unchecked", t, 0, -1, 0)
	end("empty", t, 1, -1, 0)
	end("future", t, 0, -1, 5)
	end("undefined", t, 0, -1, -1)
	end("future leader", t, 0, 5, 0)
	end("unknown topic", c.missing(), 0, -1, 0)
	end("unknown partition", t, 2, -1, 0)
}
