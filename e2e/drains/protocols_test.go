package drains_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
)

// relay is a group whose members must between them read each offset once, and in order.
type relay struct {
	*rig
	topic string

	mu   sync.Mutex
	next map[int32]int64
}

// join starts a member, and returns what stops it as an application would.
func (g *relay) join(options ...kgo.Opt) (stop func()) {
	lost := func(context.Context, *kgo.Client, map[string][]int32) { g.t.Error("a member has lost its partitions") }
	options = append(options, kgo.ConsumerGroup("relay"), kgo.ConsumeTopics(g.topic), kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsLost(lost))
	member, err := workload.NewClient(g.Cluster, options...)
	g.must(err)
	ctx, cancel := context.WithCancel(g.ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		defer member.CloseAllowingRebalance()
		for ctx.Err() == nil {
			fetches := member.PollFetches(ctx)
			fetches.EachRecord(g.take)
			if err := member.CommitUncommittedOffsets(g.ctx); err != nil || fetches.Err() != nil && ctx.Err() == nil {
				g.t.Errorf("a member polls with error %v, and commits with error %v", fetches.Err(), err)
			}
			member.AllowRebalance()
		}
	})
	stop = func() {
		cancel()
		reading.Wait()
	}
	g.t.Cleanup(stop)
	return stop
}

// take takes the lock.
func (g *relay) take(r *kgo.Record) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Offset != g.next[r.Partition] {
		g.t.Errorf("partition %d goes on at %d, and not at %d", r.Partition, r.Offset, g.next[r.Partition])
	}
	g.next[r.Partition] = r.Offset + 1
}

// await returns the group once it is stable in a protocol, and every partition has a reader.
func (g *relay) await(protocol string, members int) (group client.Group) {
	g.t.Helper()
	g.must(await.Until(g.ctx, func() (err error) {
		group, err = g.Client().Group(g.ctx, "relay")
		settled := group.Protocol == protocol && group.State == "Stable" && len(group.Members) == members && len(group.Partitions) > 0
		for _, p := range group.Partitions {
			settled = settled && p.Member != ""
		}
		if err == nil && !settled {
			return fmt.Errorf("the group is %+v", group)
		}
		return err
	}))
	return group
}

func TestAGroupChangesItsProtocolAndBackWhileItReads(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	topic := e2etest.Topic(t, r.Cluster, workload.TopicSpec{Name: "orders", Partitions: 6})
	traffic := r.traffic(topic)
	g := &relay{rig: r, topic: topic.Name, next: map[int32]int64{}}

	stopClassic := g.join()
	g.await("classic", 1)
	stopModern := g.join(kgo.ServerSideBalancer())
	g.await("consumer", 2)
	stopClassic()
	before := g.await("consumer", 1)

	_, err := r.Client().Drain(r.ctx, before.Coordinator, api.JobOptions{Rate: "unlimited"})
	r.must(err)
	_, err = r.Node(before.Coordinator).WaitSafe(r.ctx)
	r.must(err)
	r.must(r.Node(before.Coordinator).Stop(r.ctx))
	if after := g.await("consumer", 1); after.Epoch != before.Epoch || after.Coordinator == before.Coordinator {
		t.Errorf("the drain has taken the group from %+v to %+v", before, after)
	}

	g.join()
	g.await("consumer", 2)
	stopModern()
	g.await("classic", 1)
	r.audit(traffic)
	r.must(await.Until(r.ctx, func() error {
		if group := g.await("classic", 1); group.Lag > 0 {
			return fmt.Errorf("the group lags by %d", group.Lag)
		}
		return nil
	}))
}
