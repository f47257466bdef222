//go:build mixed

package mixed

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
)

func TestMain(m *testing.M) { e2etest.Main(m) }

func TestReleasedNodesRunBesideOurs(t *testing.T) {
	released, ours := buildRelease(t), e2etest.Binary()
	s := start(t, released)

	s.step("upgrade half of the nodes")
	s.restart(1, ours)
	s.restart(2, ours)

	// The drained node shares a topic with the other node of its kind alone, so that copy must cross between the kinds.
	s.step("drain from released nodes to ours, under our controller")
	s.failOverTo(ours)
	s.drain(4)
	s.step("drain from our nodes to released ones, under a released controller")
	s.failOverTo(released)
	s.drain(2)

	s.step("kill a node of each kind")
	s.crash(s.Node(1))
	s.crash(s.Node(3))

	s.step("take a node back to the release, with its directory")
	s.restart(1, released)
	s.must(s.keyed.CheckReplicas(s.ctx))

	s.step("upgrade all nodes")
	for _, id := range []int32{1, 3, 4} {
		s.restart(id, ours)
	}
	s.finish()
}

// scene is a cluster of four nodes under checked traffic. Its methods return once it is healthy and takes writes.
type scene struct {
	*testbed.Cluster
	t       *testing.T
	ctx     context.Context
	began   time.Time
	traffic *workload.Traffic
	keyed   *workload.Keyed
	pairs   []*workload.Topic
	failure error
}

func start(t *testing.T, binary string) *scene {
	s := &scene{t: t, ctx: e2etest.Context(t), began: time.Now()}
	t.Cleanup(s.repeatFailure)
	s.Cluster = e2etest.New(t, testbed.Options{Nodes: 4})
	for _, n := range s.Nodes() {
		n.Binary = binary
	}
	s.must(s.StartAll(s.ctx))
	orders := e2etest.Topic(t, s.Cluster, workload.TopicSpec{
		Name: "orders", Assignment: [][]int32{{1, 2, 3}, {2, 3, 4}, {3, 4, 1}, {4, 1, 2}},
	})
	s.must(orders.Fill(s.ctx, workload.Bulk(8<<20)))
	s.traffic = e2etest.Traffic(t, orders, workload.Writes{Rate: 200}, workload.Reads{Group: "readers", Members: 2})
	for _, nodes := range [][]int32{{4, 3}, {2, 1}} {
		pair := e2etest.Topic(t, s.Cluster, workload.TopicSpec{Name: fmt.Sprint("pair-", nodes[0]), Assignment: [][]int32{nodes}})
		s.must(pair.Fill(s.ctx, workload.Bulk(2<<20)))
		s.pairs = append(s.pairs, pair)
	}
	keys := e2etest.Topic(t, s.Cluster, workload.TopicSpec{
		Name: "keys", Partitions: 2,
		Configs: map[string]string{"cleanup.policy": "compact", "segment.ms": "1000", "delete.retention.ms": "100"},
	})
	var err error
	s.keyed, err = keys.WriteKeys(s.ctx, 300)
	s.must(err)
	t.Cleanup(s.keyed.Stop)
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	s.failure = err
	e2etest.Must(s.t, err)
}

// repeatFailure puts the cause below the nodes' logs, since a CI system may keep only the end of the output.
func (s *scene) repeatFailure() {
	if s.failure != nil {
		s.t.Log("the test failed with:", s.failure)
	}
}

func (s *scene) step(what string) {
	s.t.Helper()
	s.t.Logf("%5.1fs  %s", time.Since(s.began).Seconds(), what)
}

// flows waits until every partition has taken a write.
func (s *scene) flows() {
	s.t.Helper()
	before := s.traffic.Topic.Acknowledged()
	s.must(await.Until(s.ctx, func() error {
		for partition, end := range s.traffic.Topic.Acknowledged() {
			if end <= before[partition] {
				return fmt.Errorf("partition %d takes no write", partition)
			}
		}
		return nil
	}))
}

func (s *scene) settle() {
	s.t.Helper()
	s.must(s.WaitHealthy(s.ctx))
	s.flows()
}

func (s *scene) restart(id int32, binary string) {
	s.t.Helper()
	n := s.Node(id)
	s.must(n.Stop(s.ctx))
	n.Binary = binary
	s.must(n.Start(s.ctx))
	s.settle()
}

// crash kills a node, and starts it again once the others have taken over.
func (s *scene) crash(n *testbed.Node) {
	s.t.Helper()
	n.Kill()
	s.flows()
	s.must(n.Start(s.ctx))
	s.settle()
}

// failOverTo kills controllers until one that runs the program is elected.
func (s *scene) failOverTo(binary string) {
	s.t.Helper()
	for {
		controller, err := s.Controller(s.ctx)
		s.must(err)
		if controller.Binary == binary {
			return
		}
		s.crash(controller)
	}
}

// drain empties a node, takes its disk away, and returns it to service.
func (s *scene) drain(id int32) {
	s.t.Helper()
	n := s.Node(id)
	_, err := n.Drain(s.ctx, api.JobOptions{})
	s.must(err)
	s.must(n.Wipe())
	s.flows()
	s.must(n.Launch())
	s.must(await.Until(s.ctx, func() error {
		_, err := s.Client().CancelDrain(s.ctx, id)
		return err
	}))
	s.must(n.WaitReady(s.ctx))
	s.settle()
}

// finish fails if a client saw an error, a record was lost, repeated or reordered, or a node has anything to report.
func (s *scene) finish() {
	s.t.Helper()
	s.must(s.keyed.CheckReplicas(s.ctx))
	report, err := s.traffic.Finish(s.ctx)
	s.must(err)
	for _, pair := range s.pairs {
		_, err := pair.Audit(s.ctx)
		s.must(err)
	}
	_, err = s.WaitStatus(s.ctx, func(status api.Status) error {
		if len(status.Problems) > 0 {
			return fmt.Errorf("the upgraded cluster has problems: %+v", status.Problems)
		}
		return nil
	})
	s.must(err)
	s.step(fmt.Sprintf("all %d records read back, and %d tombstones purged", report.Acknowledged, s.keyed.Cleaning().Purged))
}
