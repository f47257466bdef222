//go:build differential

package differential

import (
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/record"
)

// epoch is the time that test records count from: past, so that both brokers store the same bytes.
const epoch = 1_700_000_000_000

// forever keeps retention away from such old records.
const forever = "retention.ms=-1"

// oneSegment keeps Kafka from beginning a segment for a marker, which is years younger than such records. A fetch would end there.
const oneSegment = "segment.ms=9000000000000"

func newTopic(name string, partitions int32, replicas int16, configs ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, config := range configs {
		key, value := splitConfig(config)
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
	}
	return t
}

// splitConfig reads "key=value", and a bare "key" as a null value.
func splitConfig(config string) (string, *string) {
	if key, value, ok := strings.Cut(config, "="); ok {
		return key, &value
	}
	return config, nil
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: 60_000}
}

// records has one record for each time, counted from epoch.
func records(times ...int64) []record.Record {
	var rs []record.Record
	for _, at := range times {
		rs = append(rs, record.Record{Timestamp: epoch + at, Key: []byte("key"), Value: []byte(strings.Repeat("value", 20))})
	}
	return rs
}

func batch(times ...int64) record.Batch { return record.Build(records(times...)) }

// edited returns the batch with a changed header and a right CRC.
func edited(b record.Batch, edit func(*kmsg.RecordBatch)) []byte {
	var parsed kmsg.RecordBatch
	if err := parsed.ReadFrom(b); err != nil {
		panic(err)
	}
	edit(&parsed)
	raw := parsed.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func produce(t topic, partition int32, raw []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.name, TopicID: t.id,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: raw}},
	}}}
}

// fill writes batches that the scenario needs.
func (c *client) fill(t topic, partition int32, batches ...record.Batch) {
	c.t.Helper()
	p := c.plain()
	defer p.close()
	for _, b := range batches {
		if code := ask[*kmsg.ProduceResponse](p, produce(t, partition, b)).Topics[0].Partitions[0].ErrorCode; code != 0 {
			c.t.Fatalf("%s: writing to %s: error %d", c.address, t.name, code)
		}
	}
}

// fetch asks for the partitions from the same offset, without waiting.
func fetch(t topic, offset int64, partitions ...int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes = 1 << 20
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id}}
	for _, index := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func listOffsets(t topic, partition, leaderEpoch int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      t.name,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: leaderEpoch, Timestamp: timestamp}},
	}}}
}

func deleteRecords(t topic, partition int32, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic:      t.name,
		Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}}
}

func metadata(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

// with changes a request in passing.
func with[R any](req R, edit func(R)) R {
	edit(req)
	return req
}
