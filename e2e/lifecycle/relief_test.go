package lifecycle

import (
	"net"
	"slices"
	"syscall"
	"testing"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

// returnsBehind restarts node 3 so that it lacks records of a topic, and gets none until heal is called.
func (s *scene) returnsBehind(topic *workload.Topic) (heal func()) {
	s.t.Helper()
	s.must(s.Node(3).Stop(s.ctx))
	s.fill(topic, 100)
	heal = s.Network.Stall(proxy.Link{From: proxy.Any, To: 3, Channel: proxy.Replicate})
	s.must(s.Node(3).Launch())
	s.node(3, "up", func(n api.Node) bool { return n.Up })
	return heal
}

func TestAStopWaitsForTheReplicaThatKeepsAPartitionWritable(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	// Node 1 leads the first partition, and only follows the second.
	topic, n := s.topic("orders", 10, []int32{1, 2, 3}, []int32{2, 1, 3}), s.Node(1)
	// The reader has no group, whose partitions would be named too.
	traffic := e2etest.Traffic(t, topic, workload.Writes{Rate: 100, RecordSize: 200}, workload.Reads{})
	heal := s.returnsBehind(topic)

	n.Signal(syscall.SIGTERM)
	const reason = "node 3 to catch up, or orders/0, orders/1 would fall below min.insync.replicas"
	s.logs(n, reason)
	notice := s.problem(api.Stopping)
	s.says(notice.Message, "node 1 was told to stop", reason)
	if !slices.Equal(notice.Partitions, []string{"orders/0", "orders/1"}) {
		t.Errorf("the status names %v", notice.Partitions)
	}
	s.flows(traffic)

	heal()
	s.exits(n, 0)
	s.partitions(topic, "nodes 2 and 3 in sync", func(p workload.Partition) bool { return slices.Equal(p.ISR, []int32{2, 3}) })
	s.finish(traffic)
	s.noJobEver()
}

func TestAStopGivesUpOnAReplicaThatStandsStill(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	topic, n := s.topic("orders", 10, []int32{2, 1, 3}), s.Node(1)
	s.returnsBehind(topic)
	s.ebb(0, "config set session-timeout=2900ms replica-lag-time=3s")
	s.must(n.Stop(s.ctx))
	s.says(s.log(n), "giving up a wait that makes no progress", "node 3 to catch up")
}

func TestAStopWaitsForANodeThatHasOnlyOpenedItsPort(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	s.topic("orders", 10, []int32{2, 1, 3})
	s.ebb(0, "config set session-timeout=2900ms replica-lag-time=3s")
	s.must(s.Node(3).Stop(s.ctx))
	// This stands for a process that takes long to open its disk.
	port, err := net.Listen("tcp", s.Node(3).PeerAddress())
	s.must(err)
	defer port.Close()
	s.must(s.Node(1).Stop(s.ctx))
	s.says(s.log(s.Node(1)), "giving up a wait that makes no progress", "node 3 to catch up")
}

func TestNodesThatWaitForAReplicaStopOnceThatStopsToo(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	topic := s.topic("orders", 10, []int32{1, 2, 3}, []int32{2, 1, 3})
	heal := s.returnsBehind(topic)
	// With these settings, no node gives up its wait before the test ends.
	s.ebb(0, "config set replica-lag-time=1h")
	waiting := []*testbed.Node{s.Node(1), s.Node(2)}
	for _, n := range waiting {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range waiting {
		s.logs(n, "was told to stop, and waits for node 3 to catch up")
	}
	s.must(s.Node(3).Stop(s.ctx))
	for _, n := range waiting {
		s.exits(n, 0)
	}
	heal()
	s.must(s.StartAll(s.ctx))
	s.intact(topic)
}
