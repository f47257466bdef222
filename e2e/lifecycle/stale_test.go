package lifecycle

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/record"
)

// direct sends a request to one node, whatever the metadata says of it.
func (s *scene) direct(n *testbed.Node, request kmsg.Request) kmsg.Response {
	s.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Address()), kgo.MaxVersions(kversion.V3_9_0()), kgo.DisableClientMetrics(),
		kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	s.must(err)
	defer client.Close()
	response, err := client.SeedBrokers()[0].Request(s.ctx, request)
	s.must(err)
	return response
}

func (s *scene) latestAt(n *testbed.Node, topic string) error {
	s.t.Helper()
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	return kerr.ErrorForCode(s.direct(n, request).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].ErrorCode)
}

// writeAt asks for the leader's acknowledgement only.
func (s *scene) writeAt(n *testbed.Node, topic string) error {
	s.t.Helper()
	batch := record.Build([]record.Record{{Value: []byte("v"), Timestamp: time.Now().UnixMilli()}})
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	return kerr.ErrorForCode(s.direct(n, request).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

func TestALeaderThatWasDeposedUnawaresAnswersNothing(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4, Proxies: true})
	n, voters := s.learner()
	topic := s.topic("orders", 10, []int32{n.ID, voters[0], voters[1]})
	s.ebb(0, "config set session-timeout=2s")
	s.until(func() error { return s.latestAt(n, "orders") })

	s.Network.Stall(proxy.Link{From: n.ID, To: proxy.Any})
	s.until(func() error {
		if s.writeAt(s.Node(voters[0]), topic.Name) == nil {
			return nil
		}
		return s.writeAt(s.Node(voters[1]), topic.Name)
	})
	if s.latestAt(n, "orders") == nil {
		t.Error("the old leader gives its offsets")
	}
	if s.writeAt(n, "orders") == nil {
		t.Error("the old leader acknowledges a write")
	}
}

func TestALeaderThatNobodyCanDialIsReplacedAndNamed(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4, Proxies: true})
	n, voters := s.learner()
	topic := s.topic("orders", 10, []int32{n.ID, voters[0], voters[1]})
	s.ebb(0, "config set session-timeout=2s")
	heal := s.Network.SwallowDials(n.ID)
	s.says(s.problem(api.Unreachable).Message, fmt.Sprintf("node %d runs, but", n.ID))
	s.down(n.ID)
	s.until(func() error { return s.writeAt(s.Node(voters[0]), topic.Name) })

	heal()
	s.ledByTheFirst(topic)
}

func TestALearnerWithoutAQuorumSaysWhatItCannotKnowAndHoldsNoWrite(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 5})
	var learners, voters []int32
	for _, n := range s.status("a controller", func(api.Status) bool { return true }).Nodes {
		if n.Voter {
			voters = append(voters, n.ID)
		} else {
			learners = append(learners, n.ID)
		}
	}
	topic := s.topic("orders", 10, learners)
	// The leadership is due to return two seconds after the maintenance has ended.
	s.ebb(0, fmt.Sprint("node maintenance on ", learners[0]))
	s.partitions(topic, "the other leader", func(p workload.Partition) bool { return p.Leader == learners[1] })
	s.ebb(0, fmt.Sprint("node maintenance off ", learners[0]))
	s.Node(voters[0]).Kill()
	s.Node(voters[1]).Kill()

	status, err := s.Node(learners[0]).Client().Status(s.ctx)
	s.must(err)
	s.says(status.Problems[0].Message, fmt.Sprintf("silent: nodes %d, %d", voters[0], voters[1]))
	if dead := nodeIn(status, voters[0]); dead.Up || !dead.Unknown || !nodeIn(status, learners[1]).Up {
		t.Errorf("the nodes are shown as %+v", status.Nodes)
	}
	s.fill(topic, 10)
	s.says(s.ebb(0, "topic describe orders -b "+s.Node(learners[0]).Address()), "unknown", "only what was last known")
	s.logs(s.Node(learners[0]), "no controller answers")
	if strings.Contains(s.log(s.Node(learners[0])), "--recover-quorum") {
		t.Error("the log suggests rebuilding the quorum")
	}
}

func TestAStopSaysWhatItWaitsForAndGivesUpWithoutProgress(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	s.topic("orders", 10, []int32{3, 2})
	s.ebb(0, "topic alter orders -c min.insync.replicas=1")
	s.ebb(0, "config set session-timeout=2s replica-lag-time=2100ms")
	s.Network.Cut(proxy.Link{From: 2, To: 3, Channel: proxy.Replicate})
	s.until(func() error { return s.offer(s.Node(3), "orders", 1) })

	s.Node(3).Signal(syscall.SIGTERM)
	s.says(s.problem(api.Stopping).Message, "node 3 was told to stop, and waits for node 2")
	s.exits(s.Node(3), 0)
	s.says(s.log(s.Node(3)), "waits for node 2", "giving up a wait that makes no progress")
}

func TestAStopDoesNotWaitForAReplicaThatHasNoRoom(t *testing.T) {
	for name, maxDisk := range map[string]string{
		"within a tenth of its limit":              "3200KiB",
		"further from its limit, by under a batch": "3800KiB",
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, testbed.Options{Nodes: 1})
			s.ebb(0, "config set replica-lag-time=1h")
			n, err := s.Add(s.ctx)
			s.must(err)
			s.topic("orders", 0, []int32{1, n.ID})
			s.must(n.Stop(s.ctx))
			for range 5 {
				s.until(func() error { return s.offer(s.Node(1), "orders", 1000<<10) })
			}
			n.Flags = []string{"--max-disk", maxDisk}
			s.must(n.Launch())
			s.problem(api.NoSpace)
			s.must(s.Node(1).Stop(s.ctx))
		})
	}
}
