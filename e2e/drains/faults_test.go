package drains_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestACopyResumesAfterEachCutOfItsLink(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4, Proxies: true})
	traffic := r.traffic(r.topic("large", 2*history, []int32{4, 1, 2}))
	job := r.progress(r.steer(api.JobOptions{Rate: "256KiB/s"}), 256*kib)
	for range 4 {
		heal := r.Network.Cut(copies())
		r.blocked(api.ReceiverStalled, "node 3")
		heal()
		job = r.progress(job, 64*kib)
	}
	// Starting over each time would send 1.4 MiB more.
	r.copiedOnce(r.finish(traffic), 512*kib)
}

func TestAFrozenReceiverIsNamedAndTheDrainGoesOnAfterIt(t *testing.T) {
	r, traffic := usual(t)
	r.underWay()
	r.Node(3).Freeze()
	if p := r.blocked(api.ReceiverStalled, "the receiver, node 3"); !slices.Contains(p.Partitions, "orders/0") {
		t.Errorf("the blocker is %+v", p)
	}
	r.Node(3).Thaw()
	r.finish(traffic)
}

func TestSurvivorsFinishTheCopiesOfANodeThatIsKilled(t *testing.T) {
	r, traffic := usual(t)
	r.underWay()
	r.Node(4).Kill()
	job := r.wait(4, "the loss to show", func(j api.Job) bool { return slices.Contains(j.Thin, "orders/0") })
	if job = r.progress(job, 64*kib); job.SafeToStop {
		t.Errorf("safe before the copies are current: %+v", job)
	}
	if job = r.finish(traffic); job.Receipt.FewestCurrentCopies > 2 {
		t.Errorf("the receipt hides the loss: %+v", job.Receipt)
	}
	r.placed(traffic.Topic, on(1, 2, 3))
}

func TestTheLeavingNodeRestartsMidCopy(t *testing.T) {
	r, traffic := usual(t)
	job := r.underWay()
	r.must(r.Node(4).Stop(r.ctx))
	r.must(r.Node(4).Launch())
	r.progress(job, 128*kib)
	r.finish(traffic)
}

func TestTheOldCopyIsKeptWhileAReplicaThatStaysIsDown(t *testing.T) {
	r, traffic := usual(t)
	r.underWay()
	r.Node(2).Kill()
	r.steer(api.JobOptions{Rate: "unlimited"})
	r.wait(4, "a block on the release", func(j api.Job) bool {
		p := find(j, api.ReplicaDown, "node 2, which keeps a copy, is down")
		return p != nil && slices.Contains(p.Partitions, "orders/0")
	})
	r.wait(4, "the block to last", func(j api.Job) bool { return j.State == api.JobBlocked })
	r.must(traffic.Topic.WaitFor(r.ctx, func(p workload.Partition) error {
		if !on(1, 3, 4)(p.ISR) {
			return errors.New("the old and the new copy should both be current")
		}
		return nil
	}))
	r.run(3, "drain status 4")
	r.must(r.Node(2).Start(r.ctx))
	r.run(0, "drain 4")

	// The verdict is not a memory of the drain's end.
	r.Node(2).Kill()
	r.wait(4, "the verdict to turn", func(j api.Job) bool {
		return j.State == api.JobDone && !j.SafeToStop && find(j, api.ReplicaDown, "node 2") != nil
	})
	r.run(3, "drain status 4")
	r.must(r.Node(2).Start(r.ctx))
	r.finish(traffic)
}

func TestAReplicaCatchesUpOutsideTheDrainsBudget(t *testing.T) {
	r, traffic := usual(t)
	r.steer(api.JobOptions{Rate: crawl})
	r.must(r.Node(2).Stop(r.ctx))
	// At the drain's rate that would take an hour.
	r.must(traffic.Topic.Fill(r.ctx, workload.Writes{Records: history / kib, BatchBytes: 32 * kib}))
	r.must(r.Node(2).Start(r.ctx))
	r.must(r.WaitHealthy(r.ctx))
	r.wait(4, "the crawl to go on", func(j api.Job) bool { return j.State == api.JobRunning && j.BytesLeft > history/2 })
	r.finish(traffic)
}

func TestADrainResumesAfterItsControllerAndReceiverAreKilled(t *testing.T) {
	r, traffic := usual(t)
	job := r.progress(r.underWay(), 256*kib)
	controller, err := r.Controller(r.ctx)
	r.must(err)
	controller.Kill()
	r.Node(3).Kill()
	r.must(r.StartAll(r.ctx))
	if after := r.progress(job, 128*kib); after.RateLimit == nil || *after.RateLimit != 128*kib {
		t.Errorf("the rate is not the same: %+v", after)
	}
	// The receiver may have lost what it had not synced.
	r.copiedOnce(r.finish(traffic), 384*kib)
}

func TestAnotherReceiverIsChosenWhenOneIsGoneForGood(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 5})
	topic := r.topic("orders", history, []int32{4, 1, 2})
	gone := r.underWay().Moves[0].To
	r.must(r.Node(gone).Wipe())
	r.blocked(api.ReceiverStalled, "is down")
	r.run(0, "config set session-timeout=4s")
	job := r.drain(api.JobOptions{Rate: "unlimited"})
	if got := events(job); !strings.Contains(got, "blocked: the receiver") || !strings.Contains(got, "unblocked") {
		t.Errorf("the receipt's events are %q", got)
	}
	r.placed(topic, on(1, 2, 3+5-gone))
	r.intact(topic, history)
}

func TestTheOldLeaderGoesOnWhileItsSuccessorIsSlow(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4, Proxies: true})
	topic := r.topic("orders", history, []int32{4, 1, 2})
	// Only acks=1 can tell a leader that holds writes from one that waits for a follower.
	traffic := e2etest.Traffic(t, topic, workload.Writes{Rate: 40, RecordSize: 100, Acks: workload.AcksLeader}, workload.Reads{})
	r.steer(api.JobOptions{Rate: crawl})
	heal := r.Network.Stall(proxy.Link{From: 4, To: 1, Channel: proxy.Replicate})
	r.must(traffic.Producer.WaitMore(r.ctx, 2))
	r.steer(api.JobOptions{Rate: "unlimited"})
	r.blocked(api.HandoverStalled, "node 4")
	r.must(traffic.Producer.WaitMore(r.ctx, 10))
	heal()
	// The node may still be forwarding what it has held. To a producer without idempotence, only a clean stop is harmless then.
	r.drain(api.JobOptions{})
	r.must(r.Node(4).Stop(r.ctx))
	r.audit(traffic)
}

func TestNothingIsSafeWithoutAQuorum(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	r.run(0, "drain 4")
	r.Node(1).Kill()
	r.Node(2).Kill()
	if job := r.ebb(3, "drain status 4"); job.SafeToStop || find(job, api.NoQuorum, "") == nil {
		t.Errorf("without a quorum: %+v", job)
	}
}
