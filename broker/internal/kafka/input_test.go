package kafka_test

import (
	"encoding/binary"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/internal/record"
)

// Nothing recovers from a panic in a handler, so one would end this test with the node.
func TestNoRequestEndsTheNode(t *testing.T) {
	c := startNodes(t, 1)[0]
	ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	random, versions := rand.New(rand.NewPCG(1, 1)), kafka.Versions()
	for _, key := range slices.Sorted(maps.Keys(versions)) {
		c = c.another()
		// It may have been deleted, or be there still.
		ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{
			Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 2, ReplicationFactor: 1}},
		})
		for version := versions[key][0]; version <= versions[key][1]; version++ {
			for range 15 {
				req := kafka.FilledRequest(random, key, version)
				if produce, ok := req.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
					produce.Acks = 1
				}
				c.send(req)
				var size int32
				if err := binary.Read(c, binary.BigEndian, &size); err != nil {
					t.Fatalf("%s v%d has no answer: %v\n%+v", key.Name(), version, err, req)
				}
				if _, err := io.CopyN(io.Discard, c, int64(size)); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}

func TestBadRecordsAreNamed(t *testing.T) {
	c := startNodes(t, 1)[0]
	topic := c.create("t", map[string]string{"cleanup.policy": "compact"}, onNode1)
	records := make([]record.Record, 100)
	var want, got []int32
	for i := range records {
		if i%10 == 3 {
			want = append(want, int32(i))
		} else {
			records[i].Key = []byte("k")
		}
	}
	p := c.produce(topic.produce(0, record.Build(records)))
	wantCode(t, "write", p.ErrorCode, kerr.InvalidRecord)
	for _, bad := range p.ErrorRecords {
		got = append(got, bad.RelativeOffset)
	}
	if !slices.Equal(got, want) {
		t.Errorf("named %v, want %v", got, want)
	}
}
