package httpapi_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rack has every node of a cluster. Its name needs escaping in a URL.
const rack = "zone a&b"

// startCluster returns healthy nodes in the order of their ids, and a client of the first.
func startCluster(t testing.TB, size int) ([]*broker.Node, *client.Client) {
	var nodes []*broker.Node
	var join []string
	for range size {
		node := must(broker.Start(t.Context(), broker.Config{
			DataDir: t.TempDir(), Listen: "127.0.0.1:0", Join: join, Rack: rack, MaxDisk: 1 << 30, Logger: slog.New(slog.DiscardHandler),
		}))(t)
		t.Cleanup(func() { node.Close() })
		nodes = append(nodes, node)
		join = []string{nodes[0].Addr()}
	}
	c := must(client.New(client.Config{Brokers: join}))(t)
	t.Cleanup(c.Close)
	must(c.WaitHealthy(t.Context(), size, nil))(t)
	return nodes, c
}

// fill gives a new topic records of 1 KiB, and a group that has read none of them.
func fill(t testing.TB, c *client.Client, topic string, partitions, records int, group string) *client.Producer {
	check(t, c.CreateTopic(t.Context(), topic, client.TopicOptions{Partitions: partitions}))
	producer := must(c.NewProducer(t.Context(), topic, client.ProducerOptions{ManualPartitions: true}))(t)
	t.Cleanup(producer.Close)
	batch := make([]client.Record, records)
	for i := range batch {
		batch[i] = client.Record{Value: make([]byte, 1<<10), Partition: int32(i % partitions)}
	}
	must(producer.Produce(t.Context(), batch...))(t)
	must(c.SeekGroup(t.Context(), group, client.SeekOptions{To: client.Start(), Topics: []string{topic}}))(t)
	return producer
}

type response struct {
	status int
	header http.Header
	body   []byte
}

func call(t testing.TB, node *broker.Node, method, path, body string) response {
	t.Helper()
	resp, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), method, "http://"+node.Addr()+path, strings.NewReader(body)))(t))
	check(t, err)
	defer resp.Body.Close()
	return response{resp.StatusCode, resp.Header, must(io.ReadAll(resp.Body))(t)}
}

func get[T any](t testing.TB, node *broker.Node, path string) (document T) {
	t.Helper()
	resp := call(t, node, http.MethodGet, path, "")
	if err := json.Unmarshal(resp.body, &document); err != nil || resp.status != http.StatusOK {
		t.Fatalf("%s: %d %s: %v", path, resp.status, resp.body, err)
	}
	return document
}
