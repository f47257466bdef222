package broker

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/await"
)

// The decisions have tests of their own in package stop. This one shows that they are carried out.
func TestStopLeavesAnOnlyCopyWithAnotherNode(t *testing.T) {
	for _, drain := range []bool{false, true} {
		t.Run(fmt.Sprint("drain=", drain), func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			staying := startNode(ctx, t, quietConfig(t.TempDir()))
			cfg := quietConfig(t.TempDir(), staying.Addr())
			cfg.DrainOnStop = drain
			leaving := startNode(ctx, t, cfg)
			succeed(t, newAdminClient(t, staying.Addr()).CreateTopic(ctx, "a", client.TopicOptions{Partitions: 2, Replicas: 1}))
			kafka := newKafkaClient(t, kgo.SeedBrokers(staying.Addr()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
			succeed(t, kafka.ProduceSync(ctx, &kgo.Record{Topic: "a"}, &kgo.Record{Topic: "a", Partition: 1}).FirstErr())
			survivor := staying.latest.Load()
			if p := survivor.member.Quorum.State().Topic("a").Partitions; p[0].Leader == p[1].Leader {
				t.Fatalf("node %d has both partitions from the start", p[0].Leader)
			}

			succeed(t, leaving.Stop(ctx))
			succeed(t, survivor.member.Quorum.Sync(ctx))
			state := survivor.member.Quorum.State()
			if state.Node(leaving.latest.Load().process.Node).Up {
				t.Error("the node has not had itself fenced")
			}
			for _, p := range state.Topic("a").Partitions {
				if p.Leader != survivor.process.Node {
					t.Fatalf("partition %d is led by node %d", p.ID.Index, p.Leader)
				}
				await.Eventually(t, "the record", func() bool { return survivor.storage.Log(p.ID).Bounds().End == 1 })
			}
		})
	}
}
