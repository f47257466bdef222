package httpapi_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

func TestLagIsTheSameEverywhere(t *testing.T) {
	t.Parallel()
	nodes, c := startCluster(t, 1)
	expectLag := func(want int64) {
		t.Helper()
		await.Eventually(t, fmt.Sprint("a lag of ", want, " in the API, the metric and the client"), func() bool {
			var overHTTP int64
			for _, g := range get[api.Groups](t, nodes[0], "/v1/groups").Groups {
				for _, topic := range g.Topics {
					if g.Name == "g" && topic.Records != nil {
						overHTTP += *topic.Records
					}
				}
			}
			metric := int64(scrape(t, nodes...).sum(`ebb_group_lag_records{group="g"}`))
			var byPartition int64
			for _, p := range get[api.GroupOffsets](t, nodes[0], "/v1/group?name=g").Partitions {
				if p.Lag != nil {
					byPartition += *p.Lag
				}
			}
			return overHTTP == want && byPartition == want && metric == want && must(c.Group(t.Context(), "g"))(t).Lag == want
		})
	}
	fill(t, c, "old", 2, 100, "other")
	fill(t, c, "new", 1, 7, "other")
	must(c.SeekGroup(t.Context(), "g", client.SeekOptions{To: client.AtOffset(10), Topics: []string{"old"}, Partitions: []int32{0}}))(t)
	expectLag(40 + 50) // The second partition has no commit.

	kafka := must(kgo.NewClient(kgo.SeedBrokers(nodes[0].Addr())))(t)
	defer kafka.Close()
	var starts kadm.Offsets
	starts.AddOffset("old", 0, 30, -1)
	starts.AddOffset("old", 1, 45, -1)
	check(t, must(kadm.NewClient(kafka).DeleteRecords(t.Context(), starts))(t).Error())
	expectLag(20 + 5)

	// The group's consumer reads only the other topic now, and has not committed.
	ctx, cancel := context.WithCancel(t.Context())
	consumer := must(kgo.NewClient(
		kgo.WithContext(ctx), kgo.SeedBrokers(nodes[0].Addr()), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("new"), kgo.DisableAutoCommit(),
	))(t)
	defer consumer.Close()
	defer cancel()
	expectLag(7)
}
