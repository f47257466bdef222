package kafka_test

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

const patience = time.Minute

// startNodes returns a connection to each node of a new cluster, node 1 first.
func startNodes(t *testing.T, n int) []*conn {
	t.Parallel()
	var conns []*conn
	for range n {
		cfg := broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
		if len(conns) > 0 {
			cfg.Join = []string{conns[0].address}
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		node, err := broker.Start(ctx, cfg)
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { node.Close() })
		conns = append(conns, dial(t, node.Addr()))
	}
	return conns
}

// conn speaks the protocol without a client's retries, so that tests see every answer.
type conn struct {
	net.Conn
	t              *testing.T
	address        string
	sent, received int32
}

func dial(t *testing.T, address string) *conn {
	c, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		t.Fatal(err)
	}
	return &conn{Conn: c, t: t, address: address}
}

func (c *conn) another() *conn { return dial(c.t, c.address) }

func (c *conn) send(req kmsg.Request) {
	c.t.Helper()
	if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
		c.sent++
	}
	if _, err := c.Write(new(kmsg.RequestFormatter).AppendRequest(nil, req, c.sent)); err != nil {
		c.t.Fatal(err)
	}
}

func receive[R kmsg.Response](c *conn, req kmsg.Request) R {
	c.t.Helper()
	var head struct{ Size, CorrelationID int32 }
	if err := binary.Read(c, binary.BigEndian, &head); err != nil {
		c.t.Fatal(err)
	}
	body := make([]byte, head.Size-4)
	if _, err := io.ReadFull(c, body); err != nil {
		c.t.Fatal(err)
	}
	if c.received++; head.CorrelationID != c.received {
		c.t.Fatalf("got answer %d where %d is due", head.CorrelationID, c.received)
	}
	if req.IsFlexible() {
		body = body[1:]
	}
	resp := req.ResponseKind()
	if err := resp.ReadFrom(body); err != nil {
		c.t.Fatal(err)
	}
	return resp.(R)
}

func ask[R kmsg.Response](c *conn, req kmsg.Request) R {
	c.t.Helper()
	c.send(req)
	return receive[R](c, req)
}

func wantCode(t *testing.T, what string, got int16, want *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		t.Fatalf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

type topic struct {
	name string
	id   [16]byte
}

// create makes a topic with one partition for each list of replicas.
func (c *conn) create(name string, settings map[string]string, replicas ...[]int32) topic {
	c.t.Helper()
	asked := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, nodes := range replicas {
		asked.ReplicaAssignment = append(asked.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: nodes})
	}
	for name, value := range settings {
		asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	created := ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{asked}}).Topics[0]
	wantCode(c.t, "create", created.ErrorCode, nil)
	return topic{name, created.TopicID}
}

func batchOf(valueBytes int) record.Batch {
	return record.Build([]record.Record{{Timestamp: time.Now().UnixMilli(), Value: make([]byte, valueBytes)}})
}

func (t topic) produce(partition int32, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 13, Acks: -1, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}}
}

func (c *conn) produce(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0]
}

// fetch waits for one byte, for longer than any test does.
func (t topic) fetch(offset int64, partitions ...int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxWaitMillis = 17, 1, int32(2*patience.Milliseconds())
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id}}
	for _, index := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func (c *conn) fetch(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.FetchResponse](c, req).Topics[0].Partitions
}

func (c *conn) describe(name string) kmsg.MetadataResponseTopic {
	c.t.Helper()
	return ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: 13, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}).Topics[0]
}
