package lifecycle

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestMistakenStartsAreRefusedAndHarmNothing(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	topic := s.everywhere(90)
	mistaken, err := s.NewNode()
	s.must(err)

	mistaken.Flags = []string{"--id", "2"}
	s.refused(mistaken, "node 2 is running already", "another --id")

	mistaken.Flags = []string{"--id", "2", "--data-dir", s.Node(2).Dir}
	s.refused(mistaken, "in use by another process")

	twin := filepath.Join(s.Dir, "twin")
	s.Node(2).Kill()
	s.must(os.CopyFS(twin, os.DirFS(s.Node(2).Dir)))
	mistaken.Flags = []string{"--data-dir", twin}
	s.refused(mistaken, "belongs to node 2")
	s.must(s.Node(2).Start(s.ctx))
	mistaken.Flags = []string{"--id", "2", "--data-dir", twin}
	s.refused(mistaken, "node 2 is running already")

	other := &scene{Cluster: e2etest.Start(t, testbed.Options{Nodes: 1}), t: t, ctx: s.ctx}
	theirs := other.topic("theirs", 20, []int32{1})
	s.must(other.Node(1).Stop(s.ctx))
	mistaken.Flags = []string{"--id", "1", "--data-dir", other.Node(1).Dir}
	s.refused(mistaken, "wrong cluster", "own --data-dir")
	s.must(other.StartAll(s.ctx))
	other.intact(theirs)

	s.must(s.WaitHealthy(s.ctx))
	s.status("three nodes", func(status api.Status) bool { return len(status.Nodes) == 3 })
	s.intact(topic)
}

func TestAWipedFounderRejoinsAndCountsForNothingUntilItHasCaughtUp(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	topic, n := s.everywhere(300), s.Node(1)
	s.must(n.Wipe())
	s.down(1)
	feedMetadata := s.Network.Cut(proxy.Link{From: proxy.Any, To: 1, Channel: proxy.Raft})
	feedRecords := s.Network.Cut(proxy.Link{From: proxy.Any, To: 1, Channel: proxy.Replicate})
	s.must(n.Launch())
	s.logs(n, "waiting to join")
	s.until(func() error { return lacks(s.log(s.Node(2))+s.log(s.Node(3)), "back with an empty disk") })
	if back := nodeIn(s.statusFrom(s.Node(2)), 1); !back.Up || back.Voter {
		t.Errorf("without the metadata it is %+v", back)
	}

	feedMetadata()
	s.node(1, "to vote", func(n api.Node) bool { return n.Voter })
	s.fill(topic, 30)
	s.partitions(topic, "node 1 out of sync", func(p workload.Partition) bool { return !slices.Contains(p.ISR, 1) })
	if _, err := n.Get(s.ctx, "/readyz"); err == nil {
		t.Error("it is ready without its records")
	}

	feedRecords()
	s.must(s.WaitHealthy(s.ctx))
	s.ledByTheFirst(topic)
	s.intact(topic)
}

func (s *scene) statusFrom(n *testbed.Node) api.Status {
	s.t.Helper()
	status, err := n.Client().Status(s.ctx)
	s.must(err)
	return status
}

func TestAnOnlyCopyReturnsWithTheDiskThatWasNotMounted(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	topic, n := s.topic("lonely", 100, []int32{3}), s.Node(3)
	n.Kill()
	n.Flags = []string{"--data-dir", n.Dir + "-mount-point"}
	s.must(n.Start(s.ctx))
	s.says(s.problem(api.DataLost).Remedy, "old data directory")
	n.Kill()
	n.Flags = nil
	s.must(s.StartAll(s.ctx))
	s.intact(topic)
}

// files lists those of a node's whose path matches a pattern below its directory.
func (s *scene) files(n *testbed.Node, pattern string) map[string]int64 {
	s.t.Helper()
	sizes, err := n.Files()
	s.must(err)
	maps.DeleteFunc(sizes, func(path string, size int64) bool {
		match, _ := filepath.Match(filepath.Join(n.Dir, pattern), path) // the patterns are the tests' own
		return !match || size == 0
	})
	return sizes
}
