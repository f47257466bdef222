package kafka_test

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
)

// Nothing recovers from a panic in a handler, so one would end this test with the node.
func TestNoRequestEndsTheNode(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	kafkatest.Ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	random := rand.New(rand.NewPCG(1, 1))
	for api := range kafkatest.APIs().All() {
		key := api.Key
		c = c.Another()
		// It may have been deleted, or be there still.
		kafkatest.Ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{
			Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 2, ReplicationFactor: 1}},
		})
		for version := api.Min; version <= api.Max; version++ {
			for range 15 {
				req := kafkatest.FilledRequest(random, key, version)
				if produce, ok := req.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
					produce.Acks = 1
				}
				c.Send(req)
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
