package lifecycle

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func (s *scene) endsAt(topic *workload.Topic, want int64) {
	s.t.Helper()
	s.until(func() error {
		ends, err := topic.Ends(s.ctx)
		if err == nil && ends[0] != want {
			return fmt.Errorf("%s ends at %d, want %d", topic.Name, ends[0], want)
		}
		return err
	})
}

func TestARestoredDirectoryIsElectedOnlyByAnOperator(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	restored, voters := s.learner()
	other := s.Node(voters[0])
	// With a minimum of 1, the other copy would stop counting as complete if it were fenced
	// first: the restored node might have committed records alone before it was restored.
	shared := e2etest.Topic(t, s.Cluster, workload.TopicSpec{
		Name: "shared", Assignment: [][]int32{{restored.ID, other.ID}}, Configs: map[string]string{"min.insync.replicas": "2"},
	})
	s.fill(shared, 100)
	sole := s.topic("sole", 100, []int32{restored.ID})
	restored.Kill()
	backup := filepath.Join(t.TempDir(), "backup")
	s.must(restored.Backup(s.ctx, backup))
	s.must(restored.Start(s.ctx))
	s.must(s.WaitHealthy(s.ctx))
	s.fill(shared, 200)
	s.fill(sole, 200)

	s.KillAll()
	s.must(restored.Restore(backup))
	for _, n := range []*testbed.Node{s.Node(voters[1]), s.Node(voters[2]), restored} {
		s.must(n.Launch())
	}
	s.logs(restored, "gone back in time", "serving")
	s.says(s.problem(api.DataLost).Remedy, "accept-loss")
	s.says(s.problem(api.OnlyCopyOffline).Message, fmt.Sprint("node ", other.ID))
	s.says(s.ebb(3, fmt.Sprint("node discard ", restored.ID)), "offline")

	s.must(other.Start(s.ctx))
	s.intact(shared)
	s.says(s.ebb(0, "topic accept-loss --all --dry-run"), "1 partition", "sole/0")
	s.problem(api.DataLost)
	s.ebb(0, "topic accept-loss sole")
	s.must(s.WaitHealthy(s.ctx))
	s.endsAt(sole, 100)
}

// missedMove leaves a voter that is down, and whose metadata has the topic on
// a node that has been drained since. The only copy is on the holder.
func missedMove(t *testing.T) (s *scene, topic *workload.Topic, stale, holder *testbed.Node) {
	s = start(t, testbed.Options{Nodes: 5})
	s.status("three voters", func(status api.Status) bool {
		return len(slices.DeleteFunc(status.Nodes, func(n api.Node) bool { return !n.Voter })) == 3
	})
	holder, voters := s.learner() // It has the higher id, so the other learner gets the next seat.
	from, stale := s.Node(voters[0]), s.Node(voters[2])
	others := slices.DeleteFunc([]int32{1, 2, 3, 4, 5}, func(id int32) bool { return id == holder.ID || id == from.ID })
	topic = s.topic("orders", 200, []int32{from.ID})
	_, err := stale.Client().Settings(s.ctx) // Its metadata has the topic once it has answered.
	s.must(err)
	s.must(stale.Stop(s.ctx))
	_, err = from.Drain(s.ctx, api.JobOptions{Exclude: others})
	s.must(err)
	s.partitions(topic, "the holder alone", func(p workload.Partition) bool { return len(p.Replicas) == 1 && p.Leader == holder.ID })
	for _, n := range s.Nodes() {
		if n != stale && n != holder {
			s.must(n.Wipe())
		}
	}
	stale.Flags = []string{"--recover-quorum"}
	return s, topic, stale, holder
}

func TestARecoveryTakesTheNewestMetadata(t *testing.T) {
	s, topic, stale, holder := missedMove(t)
	s.must(stale.Launch())
	s.logs(stale, fmt.Sprint("from_node=", holder.ID))
	s.logs(holder, "joining again")
	s.intact(topic)

	s.says(s.problem(api.SetAside).Message, "metadata.set-aside-", "iB")
	s.says(s.ebb(0, fmt.Sprint("node discard ", holder.ID)), "metadata.set-aside-")
	s.says(s.ebb(0, fmt.Sprint("node discard ", holder.ID)), "nothing")
}

func TestACopyThatRecoveredMetadataMissesIsKeptAndCanBeServed(t *testing.T) {
	s, topic, stale, holder := missedMove(t)
	holder.Kill()
	s.must(stale.Launch())
	s.logs(stale, "could go back", "orders/0", "serving")
	s.must(holder.Launch())
	s.logs(holder, "records that the metadata does not account for")

	s.until(func() error {
		_, err := stale.Client().AcceptLoss(s.ctx, api.LossRequest{Topics: []string{"orders"}, Keep: holder.ID})
		return err
	})
	s.intact(topic)
}

func TestARecoveryOnANodeThatWasDownLosesNothingSilently(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	topic, stale := s.topic("orders", 300, []int32{1, 2, 3}), s.Node(3)
	stale.Kill()
	s.fill(topic, 300)
	s.KillAll()
	stale.Flags = []string{"--recover-quorum"}
	s.must(stale.Launch())
	s.down(1)
	s.says(s.problem(api.OnlyCopyOffline).Message, "newer records on nodes 1, 2")
	s.says(s.ebb(3, "node remove 1"), "--accept-loss")

	s.must(s.StartAll(s.ctx))
	s.intact(topic)
}

func TestARestoredOnlyVoterLearnsOfItFromALatecomer(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 2})
	learner, voters := s.learner()
	voter := s.Node(voters[0])
	topic := s.topic("orders", 100, []int32{voter.ID, learner.ID})
	s.KillAll()
	backup := filepath.Join(t.TempDir(), "backup")
	s.must(voter.Backup(s.ctx, backup))
	s.must(s.StartAll(s.ctx))
	s.fill(topic, 200)
	s.must(learner.Stop(s.ctx))

	s.must(voter.Restore(backup))
	s.must(voter.Start(s.ctx))
	s.must(learner.Launch())
	s.logs(voter, "gone back in time", "restart another node with --recover-quorum")
}
