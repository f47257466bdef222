package lifecycle

import (
	"errors"
	"fmt"
	"os"

	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/record"
)

// offer sends one batch of a size to a node, once, and returns its refusal.
func (s *scene) offer(n *testbed.Node, topic string, size int) error {
	s.t.Helper()
	client, err := workload.NewClient(s, kgo.MaxVersions(kversion.V3_9_0())) // the last to name topics
	s.must(err)
	defer client.Close()
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{
		{Records: record.Build([]record.Record{{Value: make([]byte, size), Timestamp: time.Now().UnixMilli()}})},
	}}}
	response, err := request.RequestWith(s.ctx, client.Broker(int(n.ID)))
	s.must(err)
	answer := response.Topics[0].Partitions[0]
	if answer.ErrorCode == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", kerr.ErrorForCode(answer.ErrorCode), *answer.ErrorMessage)
}

func (s *scene) fillUp(n *testbed.Node, topic string) {
	s.t.Helper()
	s.topic(topic, 0, []int32{n.ID})
	var refusal error
	for batches := 0; refusal == nil && batches < 100; batches++ {
		refusal = s.offer(n, topic, 256<<10)
	}
	s.says(fmt.Sprint(refusal), "disk is full")
}

func TestAFullNodeRefusesWritesServesReadsRecoversAndCanBeDrained(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 2})
	n, err := s.Add(s.ctx, "--max-disk", "8MiB")
	s.must(err)
	topic := s.topic("orders", 100, []int32{n.ID, 1}, []int32{2, n.ID})

	s.fillUp(n, "ballast")
	s.says(s.problem(api.NoSpace).Message, "node 3 is full")
	s.intact(topic)
	s.ebb(0, "topic delete ballast")
	s.fill(topic, 100)

	s.fillUp(n, "more-ballast")
	s.ebb(0, "drain 3")
	s.must(n.Wipe())
	s.fill(topic, 100)
	s.intact(topic)
}

// spoil flips bytes all over a stopped node's files.
func (s *scene) spoil(n *testbed.Node, patterns ...string) {
	s.t.Helper()
	spoilt := 0
	for _, pattern := range patterns {
		for path := range s.files(n, pattern) {
			content, err := os.ReadFile(path)
			s.must(err)
			for at := min(len(content)/2, 100); at < len(content); at += 20_000 {
				content[at] ^= 0x40
			}
			s.must(os.WriteFile(path, content, 0o644))
			spoilt++
		}
	}
	if spoilt == 0 {
		s.t.Fatalf("no file matches %q", patterns)
	}
}

func TestDamageIsNeverServedAndIsRebuiltFromTheOthers(t *testing.T) {
	for name, c := range map[string]struct{ pattern, noticed string }{
		"segments":       {"records/segments/*", "rebuilding a damaged replica"},
		"catalogue":      {"records/db/MANIFEST-*", "the records are damaged"},
		"newest records": {"records/db/*.log", ""}, // which may pass for a torn write
		"metadata":       {"metadata/*.log", "copy of the metadata aside"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, testbed.Options{Nodes: 3})
			topic, n := s.topic("orders", 0, []int32{3, 1, 2}), s.Node(3)
			s.must(topic.Fill(s.ctx, workload.Bulk(2<<20)))
			s.must(topic.Fill(s.ctx, workload.Writes{Records: 40, Rate: 400}))
			n.Kill()
			s.spoil(n, c.pattern)
			s.must(s.StartAll(s.ctx))
			s.ledByTheFirst(topic)
			s.intact(topic)
			s.logs(n, c.noticed)
			s.must(s.WaitHealthy(s.ctx))
			s.ledByTheFirst(topic)
			s.intact(topic)
		})
	}
}

func TestDamageIsNotCopiedByADrain(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	topic, n := s.topic("pair", 0, []int32{3, 1}), s.Node(3)
	s.must(topic.Fill(s.ctx, workload.Bulk(2<<20)))
	n.Kill()
	s.spoil(n, "records/segments/*")
	s.must(s.StartAll(s.ctx))
	s.ebb(0, "drain 3")
	s.must(errors.Join(n.Wipe(), s.Node(1).Stop(s.ctx)))
	s.partitions(topic, "the new copy to lead", func(p workload.Partition) bool { return p.Leader == 2 })
	s.intact(topic)
}
