package client_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

func startMember(t *testing.T, join ...string) *broker.Node {
	cfg := broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Join: join, Logger: slog.New(slog.DiscardHandler)}
	node := must(broker.Start(t.Context(), cfg))(t)
	t.Cleanup(func() { node.Close() })
	return node
}

func voters(status api.Status) int {
	return len(slices.DeleteFunc(status.Nodes, func(n api.Node) bool { return !n.Voter }))
}

func TestAnOfflinePartitionIsCalledOffline(t *testing.T) {
	t.Parallel()
	const offsets = "__consumer_offsets"
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	nodes := map[int32]*broker.Node{1: startMember(t)}
	c := must(client.New(client.Config{Brokers: []string{nodes[1].Addr()}}))(t)
	defer c.Close()
	for id := int32(2); id <= 5; id++ {
		nodes[id] = startMember(t, nodes[1].Addr())
		if id == 3 {
			await.Eventually(t, "three voters", func() bool { return voters(must(c.Status(ctx))(t)) == 3 })
		}
	}
	must(c.WaitHealthy(ctx, len(nodes), nil))(t)
	fill(t, c, "t")
	must(c.SeekGroup(ctx, "g", client.SeekOptions{Topics: []string{"t"}}))(t)
	if groups := must(c.Groups(ctx))(t); len(groups) != 1 {
		t.Fatalf("the groups are %v", groups)
	}

	// The first three nodes vote, so the quorum outlives the other two and one more.
	// With an even spread those two have more replicas than there are partitions, and so they share one.
	partitions := must(c.Topic(ctx, offsets))(t).Partitions
	lost := slices.IndexFunc(partitions, func(p client.Partition) bool { return slices.Contains(p.Replicas, 4) && slices.Contains(p.Replicas, 5) })
	if lost < 0 {
		t.Fatalf("no partition is on both nodes 4 and 5: %v", partitions)
	}
	for _, id := range partitions[lost].Replicas {
		nodes[id].Close()
	}
	await.Eventually(t, "the partition to go offline", func() bool { return must(c.Topic(ctx, offsets))(t).Partitions[lost].Leader < 0 })

	_, listing := c.Groups(ctx)
	opts := client.ConsumeOptions{Topics: []string{offsets}, Partitions: []int32{int32(lost)}, Until: new(client.End())}
	reading := c.Consume(ctx, opts, func([]client.Record) error { return nil })
	for _, err := range []error{listing, reading} {
		if !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "is offline") {
			t.Errorf("got %v", err)
		}
	}
}
