package records_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/broker/internal/kafka/records"
)

func sampleProduce(version int16) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 9, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "a", TopicID: [16]byte{1}, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 3, Records: []byte("x")}, {Partition: 1}}},
		{Topic: "none", TopicID: [16]byte{2}},
		{Topic: "b", TopicID: [16]byte{3}, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, 300)}}},
	}}
	req.Topics[0].Partitions[0].UnknownTags.Set(7, []byte("later"))
	return req
}

func TestEveryVersionOfProduceParses(t *testing.T) {
	table := kafkatest.APIs()
	api := table.Find(kmsg.Produce)
	for version := api.Min; version <= api.Max; version++ {
		req := sampleProduce(version)
		r, err := kafkatest.ParseFrame(table, kafkatest.FrameOf(req, 1))
		if err == nil {
			_, err = conn.Decode[kmsg.Request](r)
		}
		if err != nil || !bytes.Equal(r.Body, req.AppendTo(nil)) {
			t.Fatalf("v%d: body %x, error %v", version, r.Body, err)
		}
		if err := records.CheckProduce(t, r); err != nil {
			t.Fatalf("v%d: %v", version, err)
		}
	}
}

func TestProduceNamesBoundedPartitions(t *testing.T) {
	req := sampleProduce(9)
	req.Topics[1].Partitions = make([]kmsg.ProduceRequestTopicPartition, records.MaxPartitionsPerRequest)
	r, err := kafkatest.ParseFrame(kafkatest.APIs(), kafkatest.FrameOf(req, 1))
	if err != nil {
		t.Fatal(err)
	}
	if err := records.CheckProduce(t, r); !errors.Is(err, conn.ErrProtocol) {
		t.Fatalf("got %v", err)
	}
}

func FuzzProduce(f *testing.F) {
	table := kafkatest.APIs()
	api := table.Find(kmsg.Produce)
	for _, req := range []*kmsg.ProduceRequest{{Version: api.Min}, {Version: api.Max}, sampleProduce(7), sampleProduce(13)} {
		f.Add(kafkatest.FrameOf(req, 1)[4:])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		r, err := kafkatest.ParseFrame(table, append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		if err == nil && r.Key == kmsg.Produce {
			err = records.CheckProduce(t, r)
		}
		if err != nil && !errors.Is(err, conn.ErrProtocol) {
			t.Fatalf("%v is not marked as the client's fault", err)
		}
	})
}

func TestFetchResponseIsKmsgs(t *testing.T) {
	api := kafkatest.APIs().Find(kmsg.Fetch)
	for version := api.Min; version <= api.Max; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			records.CheckFetchResponse(t, conn.Header{Key: kmsg.Fetch, Version: version, CorrelationID: 5, Flexible: api.Flexible(version)})
		})
	}
}
