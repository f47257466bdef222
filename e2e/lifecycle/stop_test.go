package lifecycle

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestARollingRestartLeavesNoWriteInDoubt(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	traffic := s.traffic(s.everywhere(0))
	// Without idempotence, a write that was in doubt would show as lost or repeated.
	plain := e2etest.Traffic(t, s.topic("plain", 0, []int32{1, 2, 3}, []int32{3, 2, 1}),
		workload.Writes{Rate: 100, RecordSize: 100, Acks: workload.AcksLeader}, workload.Reads{})
	for _, n := range s.Nodes() {
		s.must(n.Stop(s.ctx))
		s.says(n.LogTail(3), "all has been handed over")
		if left := s.down(n.ID); left.Leaders > 0 || !left.Voter {
			t.Errorf("a stopped node leads nothing and keeps its seat, not %+v", left)
		}
		s.flows(traffic)
		s.must(s.StartAll(s.ctx))
	}
	s.finish(traffic)
	s.finish(plain)
	s.noJobEver()
}

func TestStoppingTheLeaderOfAThousandPartitionsTimesNoRequestOut(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	topic := s.topic("wide", 1000, slices.Repeat([][]int32{{3, 1, 2}, {3, 2, 1}}, 500)...)
	// A request that timed out would fail its records, or have them written twice.
	traffic := e2etest.Traffic(t, topic, workload.Writes{Rate: 500, RecordSize: 100, Acks: workload.AcksLeader}, workload.Reads{})
	s.must(s.Node(3).Stop(s.ctx))
	s.says(s.Node(3).LogTail(3), "all has been handed over")
	s.finish(traffic)
}

func TestAStopMovesASoleCopyAway(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	idle, shared := s.topic("idle", 300, []int32{3}), s.everywhere(30)
	traffic := s.traffic(s.topic("busy", 300, []int32{3}))
	s.must(s.Node(3).Stop(s.ctx))
	s.must(s.Node(3).Wipe())
	s.intact(idle)
	s.finish(traffic)
	s.partitions(shared, "to stay on node 3", func(p workload.Partition) bool { return slices.Contains(p.Replicas, 3) })
}

func TestTwoNodesThatStopTogetherStrandNothingThatOnlyTheyHold(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	a, voters := s.learner()
	b := s.Node(voters[0])
	topic := s.topic("pair", 200, []int32{a.ID, b.ID}, []int32{b.ID, a.ID})
	s.stopTogether(a, b)
	s.status("nothing offline", func(status api.Status) bool { return status.PartitionsOffline == 0 })
	s.intact(topic)
}

func (s *scene) stopTogether(nodes ...*testbed.Node) {
	s.t.Helper()
	for _, n := range nodes {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range nodes {
		s.exits(n, 0)
	}
}

func TestOnStopDrainEmptiesTheNodeUntilItStartsAgain(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4, Flags: []string{"--on-stop", "drain"}})
	traffic := s.traffic(s.everywhere(300))
	s.must(s.Node(1).Stop(s.ctx))
	if left := s.down(1); left.Replicas > 0 || left.Voter || left.State != api.NodeDrained {
		t.Errorf("node 1 is left as %+v", left)
	}
	s.ebb(0, "drain status 1")
	s.must(s.StartAll(s.ctx))
	s.node(1, "active", func(n api.Node) bool { return n.State == api.NodeActive })
	s.finish(traffic)
}

func TestATimeoutOrASecondSignalEndsTheStopAndTheLogSaysWhatStays(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	topic, n := s.topic("lonely", 300, []int32{3}), s.Node(3)
	s.Network.Cut(proxy.Link{From: proxy.Any, To: proxy.Any, Channel: proxy.Copy})

	n.Signal(syscall.SIGTERM)
	s.logs(n, "moving away")
	n.Signal(syscall.SIGTERM)
	s.exits(n, 1)
	s.says(n.LogTail(3), "stopping before all has moved", "lonely/0", "did not stop cleanly")

	n.Flags = []string{"--stop-timeout", "300ms"}
	s.must(s.StartAll(s.ctx))
	n.Signal(syscall.SIGTERM)
	s.exits(n, 1)
	s.says(n.LogTail(3), "stopping before all has moved", "lonely/0", "deadline")

	s.must(s.StartAll(s.ctx))
	s.partitions(topic, "its one replica", func(p workload.Partition) bool { return slices.Equal(p.Replicas, []int32{3}) })
	s.intact(topic)
}

func TestAllNodesStopTogetherAndCopyNothing(t *testing.T) {
	for _, mode := range []string{"handover", "drain"} {
		t.Run(mode, func(t *testing.T) {
			s := start(t, testbed.Options{Nodes: 3, Flags: []string{"--on-stop", mode}})
			// A copy at this rate would outlast the test.
			s.ebb(0, "config set move-rate=1KiB/s")
			single, shared := s.topic("single", 3000, []int32{1}, []int32{2}, []int32{3}), s.topic("pairs", 30, []int32{1, 2}, []int32{2, 3})
			s.stopTogether(s.Nodes()...)
			s.must(s.StartAll(s.ctx))
			s.partitions(single, "to be where it was", func(p workload.Partition) bool { return slices.Equal(p.Replicas, []int32{p.Partition + 1}) })
			s.intact(single)
			s.intact(shared)
		})
	}
}

func TestNodesStopOneAfterAnotherDownToTheLast(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	topic := s.everywhere(90)
	for _, n := range s.Nodes() {
		s.must(n.Stop(s.ctx))
	}
	s.must(s.StartAll(s.ctx))
	s.intact(topic)
	s.noJobEver()
}

func TestMaintenanceMovesOnlyLeadershipAndTheLastSurvivorLeadsDespiteIt(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	other, voters := s.learner()
	n := s.Node(voters[0])
	pair, trio := s.topic("pair", 50, []int32{n.ID, other.ID}), s.topic("trio", 50, voters)
	on := func(id int32) string { return fmt.Sprint("node maintenance on ", id) }

	s.ebb(0, on(n.ID))
	s.node(n.ID, "with its replicas and no leadership", func(n api.Node) bool { return n.Leaders == 0 && n.Replicas >= 2 })
	s.says(s.ebb(3, on(voters[1])), "trio/0")
	s.says(s.ebb(3, on(other.ID)), "pair/0")

	other.Kill()
	s.partitions(pair, "the survivor to lead", func(p workload.Partition) bool { return p.Leader == n.ID })
	s.fill(pair, 10)
	s.intact(pair)

	s.ebb(0, fmt.Sprint("node maintenance off ", n.ID))
	s.ledByTheFirst(trio)
	s.noJobEver()
}
