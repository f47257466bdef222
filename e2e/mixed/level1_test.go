//go:build mixed

package mixed

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

// upgraded returns a cluster of three nodes that the release has founded, and that all run this source.
func upgraded(t *testing.T) *scene {
	s := &scene{t: t, ctx: e2etest.Context(t), Cluster: e2etest.New(t, testbed.Options{Nodes: 3})}
	for _, binary := range []string{previous, e2etest.Binary()} {
		s.KillAll()
		for _, n := range s.Nodes() {
			n.Binary = binary
		}
		s.must(s.StartAll(s.ctx))
	}
	return s
}

// recoverOn kills all nodes, and rebuilds the quorum from one of them.
func (s *scene) recoverOn(n *testbed.Node) {
	s.t.Helper()
	s.KillAll()
	n.Flags = []string{"--recover-quorum"}
	s.must(n.Launch())
	n.Flags = nil
	_, err := s.Controller(s.ctx)
	s.must(err)
}

func TestTheReleaseCannotDeleteALogThatIsInDoubt(t *testing.T) {
	s := upgraded(t)
	topic := e2etest.Topic(t, s.Cluster, workload.TopicSpec{Name: "moved", Assignment: [][]int32{{2}}})
	s.must(s.Node(1).Stop(s.ctx))
	s.must(topic.Fill(s.ctx, workload.Bulk(1<<20)))
	// Node 1 misses this move, and so the rebuilt metadata does not know of the only copy.
	orders := kadm.AlterPartitionAssignmentsReq{topic.Name: {0: {3}}}
	client, err := workload.NewClient(s)
	s.must(err)
	defer client.Close()
	_, err = kadm.NewClient(client).AlterPartitionAssignments(s.ctx, orders)
	s.must(err)
	s.must(topic.WaitFor(s.ctx, func(p workload.Partition) error {
		if !slices.Equal(p.Replicas, []int32{3}) {
			return errors.New("it has not moved")
		}
		return nil
	}))
	s.recoverOn(s.Node(1))
	holder := s.Node(3)
	s.must(errors.Join(s.Node(2).Start(s.ctx), holder.Start(s.ctx)))
	s.must(holder.Stop(s.ctx))
	s.must(holder.CheckRefuses(s.ctx, previous, "newer version of ebb"))

	// Once the operator has given the log up, the way back is open again.
	s.must(holder.Start(s.ctx))
	_, err = s.WaitStatus(s.ctx, func(status api.Status) error {
		_, err := s.Client().Discard(s.ctx, holder.ID)
		if err == nil && !status.Healthy {
			err = fmt.Errorf("the cluster has problems: %+v", status.Problems)
		}
		return err
	})
	s.must(err)
	s.must(holder.Stop(s.ctx))
	holder.Binary = previous
	s.must(holder.Start(s.ctx))
}

func TestANodeSaysWhyItCannotJoinAQuorumThatTheReleaseHasRebuilt(t *testing.T) {
	s := upgraded(t)
	missed, finished := s.Node(3), s.Node(1)
	s.must(missed.Stop(s.ctx))
	s.run(e2etest.Binary(), "", 0, "upgrade", "finish")
	missed.Binary = previous
	s.recoverOn(missed)

	s.must(finished.CheckExits(s.ctx, "restart node 3 with this ebb"))
	s.must(missed.Stop(s.ctx))
	missed.Binary = e2etest.Binary()
	s.must(s.StartAll(s.ctx))
	s.says(e2etest.Binary(), 0, "now at level 2", "upgrade", "finish")
}
