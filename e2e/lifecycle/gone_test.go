package lifecycle

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
)

func (s *scene) rebuiltWithout(topic *workload.Topic, id int32) {
	s.t.Helper()
	s.partitions(topic, "three current copies elsewhere", func(p workload.Partition) bool {
		return !slices.Contains(p.Replicas, id) && len(p.ISR) == 3
	})
}

func TestALongAbsenceIsRepairedAtAPaceAndAcrossControllers(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	absent, voters := s.learner()
	shared := s.topic("orders", 0, []int32{absent.ID, voters[0], voters[1]}, []int32{voters[1], voters[2], absent.ID})
	// Batches are copied whole, and each new controller lets one through.
	s.must(shared.Fill(s.ctx, workload.Writes{Records: 1000, BatchBytes: 16 << 10}))
	const lonelyRecords = 50
	lonely := s.topic("lonely", lonelyRecords, []int32{absent.ID})
	s.ebb(0, "config set repair-after=1s move-rate=1KiB/s")
	absent.Kill()
	repairing := func(status api.Status) bool {
		return slices.ContainsFunc(status.Jobs, func(j api.Job) bool {
			return j.Kind == api.KindRepair && j.Node == absent.ID && j.RateLimit != nil && *j.RateLimit == 1<<10 && j.BytesLeft > 500<<10
		})
	}
	s.status("a slow repair", repairing)

	s.ebb(0, "config set repair-after=1h")
	old := s.controller()
	old.Kill()
	s.down(old.ID)
	s.status("the repair to go on", repairing)
	s.must(old.Launch())
	s.ebb(0, "config set move-rate=")
	s.rebuiltWithout(shared, absent.ID)
	s.intact(shared)
	s.says(s.problem(api.NodeDown).Message, "waiting, not lost")

	s.must(s.StartAll(s.ctx))
	s.node(absent.ID, "to keep its sole copy and drop the rest", func(n api.Node) bool {
		return n.Replicas == 1 && n.Bytes > lonelyRecords<<10 && n.Bytes < 2*lonelyRecords<<10
	})
	s.intact(lonely)
}

func TestADeadVoterIsDrainedAtOnceAndCannotReturnOnceRemoved(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	_, voters := s.learner()
	topic, n := s.topic("orders", 300, voters), s.Node(voters[0])
	traffic := s.traffic(topic)
	s.says(s.ebb(3, fmt.Sprint("node remove ", n.ID)), fmt.Sprint("ebb drain ", n.ID))
	n.Kill()
	s.down(n.ID)
	s.ebb(0, fmt.Sprint("drain ", n.ID))
	s.rebuiltWithout(topic, n.ID)
	s.ebb(0, fmt.Sprint("node remove ", n.ID))
	s.must(s.WaitHealthy(s.ctx))
	s.finish(traffic)

	s.refused(n, "was removed", "empty data directory")
	s.must(n.Wipe())
	s.refused(n, "was removed", "without this --id")
	// What the message says to do works, even with what the refused start has left in the directory.
	n.Flags = []string{"--id", "5"}
	s.must(n.Start(s.ctx))
	s.node(5, "up", func(n api.Node) bool { return n.Up })
}

func TestOnlyCopiesAreRescuedByStartingTheDirectoryElsewhere(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	topic, n := s.topic("lonely", 200, []int32{3}), s.Node(3)
	n.Kill()
	s.down(3)
	s.says(s.ebb(3, "node remove 3"), "lonely/0", "--accept-loss")
	s.ebb(0, "drain 3 --detach")
	_, err := n.WaitJob(s.ctx, func(job api.Job) error {
		_, err := among(job.Blockers, api.OnlyCopyOffline)
		return err
	})
	s.must(err)

	s.must(os.Rename(n.Dir, n.Dir+"-elsewhere"))
	n.Dir += "-elsewhere"
	s.must(n.Move())
	s.must(n.Launch())
	s.ebb(0, "drain 3")
	s.must(n.Wipe())
	s.intact(topic)
}

func TestTheLossOfAWipedOnlyCopyIsNamedUntilItIsAccepted(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	s.topic("lonely", 50, []int32{3})
	kept, n := s.topic("pair", 50, []int32{3, 1}), s.Node(3)
	s.must(n.Wipe())
	s.must(n.Start(s.ctx))
	if lost := s.problem(api.DataLost); !slices.Equal(lost.Partitions, []string{"lonely/0"}) {
		t.Errorf("lost: %+v", lost)
	}

	s.ebb(0, "drain 3 --detach")
	s.node(3, "to hold only what is lost", func(n api.Node) bool { return n.Replicas == 1 })
	job := s.job(3, "drain status 3")
	blocker, err := among(job.Blockers, api.DataLost)
	if s.must(err); job.SafeToStop || !slices.Equal(blocker.Partitions, []string{"lonely/0"}) {
		t.Errorf("the drain is %+v", job)
	}
	s.says(s.ebb(3, "node remove 3"), "lonely/0")
	s.says(s.ebb(0, "node remove 3 --accept-loss"), "lonely/0")

	s.exits(n, 1)
	s.says(n.LogTail(1), "was removed")
	s.must(s.WaitHealthy(s.ctx))
	s.intact(kept)
}
