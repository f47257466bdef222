//go:build mixed

package mixed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
)

// scene is a secured cluster of four nodes under checked traffic. Its methods return once it is healthy and takes writes.
type scene struct {
	*testbed.Cluster
	t       *testing.T
	ctx     context.Context
	began   time.Time
	traffic *workload.Traffic
	archive *workload.Traffic // on a topic whose history is in the shared store
	keyed   *workload.Keyed
	pairs   []*workload.Topic
	store   string
	tries   int // of the command lines
	failure error
}

func start(t *testing.T, binary string) *scene {
	s := &scene{t: t, ctx: e2etest.Context(t), began: time.Now()}
	t.Cleanup(s.repeatFailure)
	s.Cluster = e2etest.New(t, testbed.Options{Nodes: 4, Secured: true})
	for _, n := range s.Nodes() {
		n.Binary = binary
	}
	s.must(s.StartAll(s.ctx))
	orders := e2etest.Topic(t, s.Cluster, workload.TopicSpec{
		Name: "orders", Assignment: [][]int32{{1, 2, 3}, {2, 3, 4}, {3, 4, 1}, {4, 1, 2}},
	})
	s.must(orders.Fill(s.ctx, workload.Bulk(8<<20)))
	s.traffic = s.startTraffic(orders, workload.Reads{Group: "readers", Members: 2})
	s.startArchive()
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
	s.keyed, err = keys.WriteKeys(t.Context(), 300)
	s.must(err)
	t.Cleanup(s.keyed.Stop)
	return s
}

// startTraffic starts clients that outlast every step's deadline.
func (s *scene) startTraffic(topic *workload.Topic, reads workload.Reads) *workload.Traffic {
	traffic, err := topic.Traffic(s.t.Context(), workload.Writes{Rate: 200}, reads)
	s.must(err)
	s.t.Cleanup(traffic.Abort)
	return traffic
}

func (s *scene) startArchive() {
	s.store = filepath.Join(s.Dir, "store") // It is removed only after the nodes, which upload to the last, have ended.
	s.must(os.Mkdir(s.store, 0o750))
	_, err := s.Client().SetSettings(s.ctx, map[string]string{"remote-store": "file://" + s.store})
	s.must(err)
	topic := e2etest.Topic(s.t, s.Cluster, workload.TopicSpec{
		Name: "archive", Partitions: 4,
		Configs: map[string]string{"remote.storage.enable": "true", "segment.ms": "1000", "local.retention.ms": "1000"},
	})
	s.archive = s.startTraffic(topic, workload.Reads{})
}

// uploads waits until the shared store has taken another object.
func (s *scene) uploads() {
	s.t.Helper()
	objects := func() int {
		found, _ := filepath.Glob(filepath.Join(s.store, "*", "*", "*", "*")) // The pattern is well formed.
		return len(found)
	}
	before := objects()
	s.must(await.Until(s.ctx, func() error {
		if objects() <= before {
			return fmt.Errorf("the shared store stays at %d objects", before)
		}
		return nil
	}))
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

// step begins a part of the test, with a deadline of its own.
func (s *scene) step(what string) {
	s.t.Helper()
	s.ctx = e2etest.Context(s.t)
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
	s.uploads()
}

// audit fails if a client saw an error, a record was lost, repeated or reordered, or a node has anything to report.
func (s *scene) audit() {
	s.t.Helper()
	s.must(s.keyed.CheckReplicas(s.ctx))
	report, err := s.traffic.Finish(s.ctx)
	s.must(err)
	archived, err := s.archive.Finish(s.ctx)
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
	records := report.Acknowledged + archived.Acknowledged
	s.step(fmt.Sprintf("all %d records read back, and %d tombstones purged", records, s.keyed.Cleaning().Purged))
}
