package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

const eightDays = 8 * 24 * time.Hour

// skewed is a cluster whose node 1 has a clock that the test sets.
type skewed struct {
	*testing.T
	ctx     context.Context
	wrongBy atomic.Int64
	first   Config
	nodes   []*Node
	ebb     *client.Client
	kafka   *kgo.Client
}

func newSkewed(t *testing.T, size int) *skewed {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	s := &skewed{T: t, ctx: ctx, first: quietConfig(t.TempDir())}
	s.first.Listen, s.first.PeerListen = steadyAddress(t), steadyAddress(t)
	s.first.wall = func() time.Time { return time.Now().Add(time.Duration(s.wrongBy.Load())) }
	s.start(s.first)
	for len(s.nodes) < size {
		s.start(quietConfig(t.TempDir(), s.first.Listen))
	}
	s.ebb = newAdminClient(t, s.first.Listen)
	s.kafka = newKafkaClient(t, kgo.SeedBrokers(s.first.Listen), kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(20*time.Millisecond))
	return s
}

func (s *skewed) start(cfg Config) { s.nodes = append(s.nodes, startNode(s.ctx, s, cfg)) }

// fill makes a topic with a partition for each node to lead, and writes to them all.
func (s *skewed) fill(topic string, settings map[string]string) {
	succeed(s, s.ebb.CreateTopic(s.ctx, topic, client.TopicOptions{Partitions: len(s.nodes), Replicas: 1, Config: settings}))
	for range 30 {
		succeed(s, s.kafka.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Key: fmt.Append(nil, time.Now())}).FirstErr())
	}
}

// held counts a topic's records.
func (s *skewed) held(topic string) (records int64) {
	admin := kadm.NewClient(s.kafka)
	await.Eventually(s, "the offsets", func() bool {
		starts, startErr := admin.ListStartOffsets(s.ctx, topic)
		ends, endErr := admin.ListEndOffsets(s.ctx, topic)
		records = 0
		ends.Each(func(end kadm.ListedOffset) { records += end.Offset - starts[topic][end.Partition].Offset })
		return startErr == nil && endErr == nil && starts.Error() == nil && ends.Error() == nil
	})
	return records
}

// wantOnlyTheExpiredToGo waits for a round of retention, which a short-lived topic shows.
func (s *skewed) wantOnlyTheExpiredToGo() {
	s.fill("brief", map[string]string{"retention.ms": "100"})
	await.Eventually(s, "retention to work", func() bool { return s.held("brief") == 0 })
	if held := s.held("week"); held != 30 {
		s.Errorf("%d of 30 records are left", held)
	}
}

func (s *skewed) skews() (messages []string) {
	status, err := s.ebb.Status(s.ctx)
	succeed(s, err)
	for _, p := range status.Problems {
		if p.Code == api.ClockSkew {
			messages = append(messages, p.Message)
		}
	}
	return messages
}

func (s *skewed) jump(named string) {
	s.fill("week", nil)
	s.wrongBy.Store(int64(eightDays))
	await.Eventually(s, "the status to name the skew, and only that", func() bool {
		skews := s.skews()
		return len(skews) == 1 && strings.Contains(skews[0], named)
	})
	s.wantOnlyTheExpiredToGo()
	s.wrongBy.Store(0)
	await.Eventually(s, "the skew to be over", func() bool { return len(s.skews()) == 0 })
}

func (s *skewed) restartAhead() {
	s.fill("week", nil)
	succeed(s, s.nodes[0].Close())
	s.wrongBy.Store(int64(eightDays))
	s.nodes = slices.Delete(s.nodes, 0, 1)
	s.start(s.first)
	s.wantOnlyTheExpiredToGo()
}

// The cases mostly wait, so all run at once, whatever the number of cores.
func TestOneNodesClockDeletesNothing(t *testing.T) {
	var cases sync.WaitGroup
	run := func(name string, size int, test func(*skewed)) {
		cases.Go(func() { t.Run(name, func(t *testing.T) { test(newSkewed(t, size)) }) })
	}
	run("one of three", 3, func(s *skewed) { s.jump("the clock of node 1 is 8d ahead of the other nodes'") })
	run("alone", 1, func(s *skewed) { s.jump("the clock of node 1 has jumped") })
	run("from the start", 1, (*skewed).restartAhead)
	cases.Wait()
}
