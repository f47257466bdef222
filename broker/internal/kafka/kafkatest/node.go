// Package kafkatest is for the tests of package kafka and those below it. They talk either to whole
// nodes on loopback, through a Conn, or to connections alone on pipes and a fake clock, through a Rig.
package kafkatest

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/internal/record"
)

// Patience is more than any test needs.
const Patience = time.Minute

// StartNodes returns a connection to each node of a new cluster, node 1 first.
func StartNodes(t *testing.T, n int) []*Conn {
	t.Parallel()
	var conns []*Conn
	for range n {
		cfg := broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
		if len(conns) > 0 {
			cfg.Join = []string{conns[0].Address}
		}
		ctx, cancel := context.WithTimeout(t.Context(), Patience)
		node, err := broker.Start(ctx, cfg)
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { node.Close() })
		conns = append(conns, Dial(t, node.Addr()))
	}
	return conns
}

// Conn speaks the protocol without a client's retries, so that tests see every answer.
type Conn struct {
	net.Conn
	T              *testing.T
	Address        string
	sent, received int32
}

func Dial(t *testing.T, address string) *Conn {
	c, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	if err := c.SetDeadline(time.Now().Add(Patience)); err != nil {
		t.Fatal(err)
	}
	return &Conn{Conn: c, T: t, Address: address}
}

func (c *Conn) Another() *Conn { return Dial(c.T, c.Address) }

func (c *Conn) Send(req kmsg.Request) {
	c.T.Helper()
	if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
		c.sent++
	}
	if _, err := c.Write(new(kmsg.RequestFormatter).AppendRequest(nil, req, c.sent)); err != nil {
		c.T.Fatal(err)
	}
}

func Receive[R kmsg.Response](c *Conn, req kmsg.Request) R {
	c.T.Helper()
	var head struct{ Size, CorrelationID int32 }
	if err := binary.Read(c, binary.BigEndian, &head); err != nil {
		c.T.Fatal(err)
	}
	body := make([]byte, head.Size-4)
	if _, err := io.ReadFull(c, body); err != nil {
		c.T.Fatal(err)
	}
	c.received++
	if head.CorrelationID != c.received {
		c.T.Fatalf("got answer %d where %d is due", head.CorrelationID, c.received)
	}
	if req.IsFlexible() {
		body = body[1:]
	}
	resp := req.ResponseKind()
	if err := resp.ReadFrom(body); err != nil {
		c.T.Fatal(err)
	}
	return resp.(R)
}

func Ask[R kmsg.Response](c *Conn, req kmsg.Request) R {
	c.T.Helper()
	c.Send(req)
	return Receive[R](c, req)
}

func WantCode(t *testing.T, what string, got int16, want *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		t.Fatalf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

// Topic builds requests for one topic.
type Topic struct {
	Name string
	ID   [16]byte
}

// Create makes a topic with one partition for each list of replicas.
func (c *Conn) Create(name string, settings map[string]string, replicas ...[]int32) Topic {
	c.T.Helper()
	asked := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, nodes := range replicas {
		assigned := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: nodes}
		asked.ReplicaAssignment = append(asked.ReplicaAssignment, assigned)
	}
	for name, value := range settings {
		asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	req := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{asked}}
	created := Ask[*kmsg.CreateTopicsResponse](c, req).Topics[0]
	WantCode(c.T, "create", created.ErrorCode, nil)
	return Topic{name, created.TopicID}
}

func BatchOf(valueBytes int) record.Batch {
	return record.Build([]record.Record{{Timestamp: time.Now().UnixMilli(), Value: make([]byte, valueBytes)}})
}

func (t Topic) Produce(partition int32, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 13, Acks: -1, TimeoutMillis: int32(Patience.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.Name, TopicID: t.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}}
}

func (c *Conn) Produce(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	c.T.Helper()
	return Ask[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0]
}

// Fetch waits for one byte, for longer than any test does.
func (t Topic) Fetch(offset int64, partitions ...int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxWaitMillis = 17, 1, int32(2*Patience.Milliseconds())
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.Name, TopicID: t.ID}}
	for _, index := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func (c *Conn) Fetch(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	c.T.Helper()
	return Ask[*kmsg.FetchResponse](c, req).Topics[0].Partitions
}

func (c *Conn) Describe(name string) kmsg.MetadataResponseTopic {
	c.T.Helper()
	req := &kmsg.MetadataRequest{Version: 13, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	return Ask[*kmsg.MetadataResponse](c, req).Topics[0]
}
