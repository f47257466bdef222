package drains_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
)

func TestARebalanceGivesANewNodeItsShareAndThenMovesNothing(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	topic := r.topic("orders", 3*mib, slices.Repeat([][]int32{{1, 2, 3}}, 12)...)
	if plan := r.expect(r.ebb(0, "rebalance --dry-run"), api.JobPlanned); len(plan.Moves) < 8 || len(plan.Moves) > 9 {
		t.Errorf("a fourth of 36 replicas should move: %+v", plan.Moves)
	}
	r.expect(r.ebb(0, "rebalance --detach --rate "+crawl), api.JobRunning)
	r.expect(r.ebb(0, "rebalance pause"), api.JobPaused)
	r.expect(r.ebb(0, "rebalance resume"), api.JobRunning)
	r.expect(r.ebb(0, "rebalance cancel"), api.JobCancelled)
	r.placed(topic, on(1, 2, 3))

	r.expect(r.ebb(0, "rebalance"), api.JobDone)
	_, err := r.WaitStatus(r.ctx, func(s api.Status) error {
		if slices.ContainsFunc(s.Nodes, func(n api.Node) bool { return n.Replicas < 8 || n.Replicas > 10 || n.Leaders < 2 || n.Leaders > 4 }) {
			return fmt.Errorf("uneven: %+v", s.Nodes)
		}
		return nil
	})
	r.must(err)
	if plan := r.ebb(0, "rebalance --dry-run"); plan.ReplicasLeft != 0 {
		t.Errorf("a balanced cluster would move %+v", plan)
	}
	r.intact(topic, 3*mib)
}

func TestTheReplicationFactorChangesUnderTraffic(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	traffic := r.traffic(r.topic("orders", mib, []int32{1}, []int32{2}))
	for _, factor := range []int{4, 2} {
		r.run(0, fmt.Sprint("topic alter orders -r ", factor))
		r.placed(traffic.Topic, func(replicas []int32) bool { return len(replicas) == factor })
	}
	r.run(3, "topic alter orders -r 5")
	r.audit(traffic)
}

func TestKafkasReassignmentCallsMovePartitionsAndShowADrain(t *testing.T) {
	r, traffic := usual(t)
	admin := kadm.NewClient(r.kafka())
	assign := func(partition int32, replicas ...int32) error {
		var request kadm.AlterPartitionAssignmentsReq
		request.Assign("orders", partition, replicas)
		answers, err := admin.AlterPartitionAssignments(r.ctx, request)
		r.must(err)
		return answers.Error()
	}
	listed := func(moving int) {
		r.until(func() error {
			all, err := admin.ListPartitionReassignments(r.ctx, kadm.TopicsSet{"orders": {0: {}, 1: {}, 2: {}, 3: {}}})
			for _, move := range all["orders"] {
				if !on(3)(move.AddingReplicas) || !on(4)(move.RemovingReplicas) {
					return fmt.Errorf("the move is %+v", move)
				}
			}
			if err == nil && len(all["orders"]) != moving {
				err = fmt.Errorf("%d moves should be listed: %+v", moving, all)
			}
			return err
		})
	}
	r.run(0, "config set move-rate="+crawl)
	r.must(assign(0, 3, 1, 2))
	r.must(assign(1, 3, 1, 2))
	listed(2)
	r.must(assign(1))
	listed(1)
	if err := assign(1); !errors.Is(err, kerr.NoReassignmentInProgress) {
		t.Errorf("cancelling nothing gives %v", err)
	}
	if err := assign(1, 1, 2, 9); !errors.Is(err, kerr.InvalidReplicaAssignment) {
		t.Errorf("a move to no node gives %v", err)
	}
	r.run(0, "config set move-rate=100MiB/s")
	listed(0)

	r.steer(api.JobOptions{Rate: crawl})
	listed(3)
	if err := assign(0, 4, 1, 2); !errors.Is(err, kerr.InvalidReplicaAssignment) {
		t.Errorf("a move to a leaving node gives %v", err)
	}
	r.finish(traffic)
	r.placed(traffic.Topic, on(1, 2, 3))
}
