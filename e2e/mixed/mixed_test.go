//go:build mixed

package mixed

import (
	"context"
	"os"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/e2e/e2etest"
)

// previous is the path of the released program.
var previous string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "ebb-build-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	previous, err = testbed.BuildPrevious(context.Background(), dir)
	if err != nil {
		panic(err)
	}
	e2etest.Main(m)
}

func TestASecuredClusterIsUpgradedUnderTraffic(t *testing.T) {
	released, ours := previous, e2etest.Binary()
	s := start(t, released)
	s.addUser(released)
	s.finishIsRefusedFor(1, 2, 3, 4)

	s.step("upgrade half of the nodes")
	s.restart(1, ours)
	s.restart(2, ours)
	s.finishIsRefusedFor(3, 4)
	s.upgradeIsUnfinished()
	s.transactionsAreRefused()

	// The drained node shares a topic with the other node of its kind alone, so that copy must cross between the kinds.
	s.step("drain from released nodes to ours, under our controller")
	s.failOverTo(ours)
	s.tryCommands(released, ours)
	s.drain(4)
	s.step("drain from our nodes to released ones, under a released controller")
	s.failOverTo(released)
	s.tryCommands(released, ours)
	s.drain(2)

	s.step("kill a node of each kind")
	s.crash(s.Node(1))
	s.crash(s.Node(3))

	s.step("go back, with the directories")
	s.restart(1, released)
	s.restart(2, released)
	s.finishIsRefusedFor(1, 2, 3, 4)
	s.must(s.keyed.CheckReplicas(s.ctx))

	s.step("upgrade every node, the last while it is down")
	for _, id := range []int32{1, 2, 3} {
		s.restart(id, ours)
	}
	last := s.Node(4)
	s.must(last.Stop(s.ctx))
	s.finishIsRefusedFor(4)
	last.Binary = ours
	s.must(last.Start(s.ctx))
	s.settle()

	s.step("finish")
	s.says(ours, 0, "from level 1 to 2", "upgrade", "finish", "--dry-run")
	s.upgradeIsUnfinished()
	s.transactionsAreRefused()
	s.says(ours, 0, "level 2", "upgrade", "finish")
	s.upgradeIsFinished()
	s.transactionsAreServed()
	s.tryCommands(released, ours)

	s.step("drain again")
	s.drain(3)

	s.step("restart every node, and have the release refuse each")
	for _, n := range s.Nodes() {
		s.must(n.Stop(s.ctx))
		s.must(n.CheckRefuses(s.ctx, released, "newer version of ebb"))
		s.must(n.Start(s.ctx))
		s.settle()
	}
	s.releaseCannotJoin(released)
	s.upgradeIsFinished()
	s.audit()
}
