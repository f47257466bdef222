package broker

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/client"
)

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// quietConfig is a node on a free loopback port, which logs nothing.
func quietConfig(dir string, join ...string) Config {
	return Config{DataDir: dir, Listen: "127.0.0.1:0", Join: join, Logger: slog.New(slog.DiscardHandler)}
}

// startNode starts a node that is closed, without an error, when the test ends.
func startNode(ctx context.Context, t testing.TB, cfg Config) *Node {
	t.Helper()
	node, err := Start(ctx, cfg)
	succeed(t, err)
	t.Cleanup(func() { succeed(t, node.Close()) })
	return node
}

func newKafkaClient(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	kafka, err := kgo.NewClient(options...)
	succeed(t, err)
	t.Cleanup(kafka.Close)
	return kafka
}

func newAdminClient(t testing.TB, address string) *client.Client {
	t.Helper()
	admin, err := client.New(client.Config{Brokers: []string{address}})
	succeed(t, err)
	t.Cleanup(admin.Close)
	return admin
}

// steadyAddress is one that no outgoing connection takes while its node is down.
// A UDP socket of the same number claims it, as in the process clusters.
func steadyAddress(t *testing.T) string {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 12000+rand.IntN(20000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if probe, err := net.Listen("tcp", address); err == nil {
			probe.Close()
			return address
		}
	}
	t.Fatal("no free loopback port")
	return ""
}
