package drains_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

// refused runs a drain of node 4 that must be refused, as its dry run must, and change nothing.
func (r *rig) refused(flags string, code api.ProblemCode, words string) api.Problem {
	r.t.Helper()
	r.expect(r.ebb(3, "drain 4 --dry-run "+flags), api.JobRefused)
	job := r.expect(r.ebb(3, "drain 4 "+flags), api.JobRefused)
	p := find(job, code, words)
	if p == nil || len(p.Partitions) == 0 || p.Remedy == "" {
		r.t.Fatalf("the refusal lacks %s with %q: %+v", code, words, job.Blockers)
	}
	r.expect(r.ebb(3, "drain status 4"), api.JobNone)
	return *p
}

func TestADryRunShowsThePlanAndChangesNothing(t *testing.T) {
	r, traffic := usual(t)
	lone := r.topic("lone", 64*kib, []int32{4})
	r.wait(4, "the live writes to show", func(api.Job) bool { return r.steer(api.JobOptions{DryRun: true}).LiveRate > 0 })
	plan := r.expect(r.ebb(0, "drain 4 --dry-run --rate 1MiB/s"), api.JobPlanned)
	if plan.SafeToStop || plan.BytesTotal < history || plan.BytesTotal > history*5/4 || plan.ReplicasLeft < 5 || plan.LeadersLeft < 3 {
		t.Errorf("the plan is %+v", plan)
	}
	if want := float64(plan.BytesTotal) / mib; *plan.ETASeconds < want-0.01 || *plan.ETASeconds > want+0.01 {
		t.Errorf("%d bytes are to take %v s", plan.BytesTotal, *plan.ETASeconds)
	}
	if !slices.Equal(plan.Thin, []string{"lone/0"}) || plan.Moves[0].Topic != "lone" {
		t.Errorf("the thinnest should go first: %v, %+v", plan.Thin, plan.Moves)
	}
	if !slices.ContainsFunc(plan.Receivers, func(n api.Receiver) bool { return n.Node == 3 && n.BytesLeft >= history && n.DiskUseAfter > 0 }) {
		t.Errorf("the receivers are %+v", plan.Receivers)
	}
	r.expect(r.ebb(3, "drain status 4"), api.JobNone)
	r.placed(traffic.Topic, on(1, 2, 4))

	// Nobody writes to the only copy of lone, and it moves all the same.
	r.finish(traffic)
	r.intact(lone, 64*kib)
}

func TestADrainIsRefusedUntilThereIsANodeToTakeItsCopies(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 3})
	traffic := r.traffic(r.topic("orders", 64*kib, []int32{3, 1, 2}))
	if text := r.run(3, "drain 3").Stdout; !strings.Contains(text, "orders/0") || !strings.Contains(text, "ebb serve --join") {
		t.Errorf("the refusal lacks the partition or the remedy:\n%s", text)
	}
	r.expect(r.ebb(3, "drain status 3"), api.JobNone)
	_, err := r.Add(r.ctx)
	r.must(err)
	r.run(0, "drain 3")
	r.must(r.Node(3).Wipe())
	r.audit(traffic)
}

func TestADrainIsRefusedForWantOfDiskSpace(t *testing.T) {
	t.Parallel()
	// The receiver gets a --max-disk of its own, and a node refuses to be given two.
	r := &rig{Cluster: e2etest.Start(t, testbed.Options{Nodes: 4}), t: t, ctx: e2etest.Context(t)}
	topic := r.orders()
	restart := func(maxDisk string) {
		r.must(r.Node(3).Stop(r.ctx))
		r.Node(3).Flags = []string{"--max-disk", maxDisk}
		r.must(r.StartAll(r.ctx))
	}
	restart("4MiB")
	if p := r.refused("", api.NoSpace, "node 3 is "); !strings.Contains(p.Message, "iB short") {
		t.Errorf("the refusal lacks the shortfall: %s", p.Message)
	}
	restart("2GiB")
	r.run(0, "drain 4")
	r.intact(topic, history)
}

func TestAnExcludedNodeReceivesNothing(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 5})
	topic := r.orders()
	r.refused("--exclude 3,5", api.NoReceiver, "nodes 3, 5")
	r.progress(r.ebb(0, "drain 4 --exclude 5 --detach --rate "+slow), 64*kib)
	r.steer(api.JobOptions{Exclude: []int32{3, 5}, Rate: "unlimited"})
	r.blocked(api.NoReceiver, "excluded")
	r.run(0, "drain 4 --exclude 3")
	r.placed(topic, on(1, 2, 5))
	r.intact(topic, history)
}

func TestRacksStayApartUnlessTheRiskIsAccepted(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 5, Racks: []string{"a", "b", "a", "c", "c"}})
	topic := r.topic("orders", 64*kib, []int32{4, 1, 2}, []int32{1, 2, 4})
	if p := r.refused("--exclude 5", api.Rack, "fewer racks"); !strings.Contains(p.Remedy, "--accept-fewer-racks") {
		t.Errorf("the remedy is %q", p.Remedy)
	}
	r.run(0, "drain 4")
	r.placed(topic, on(1, 2, 5))
	r.run(3, "drain 5")
	r.run(0, "drain 5 --accept-fewer-racks")
	r.placed(topic, on(1, 2, 3))
}

func TestSeveralNodesAreCheckedTogetherAndDrainedInTurn(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 5})
	traffic := r.traffic(r.topic("orders", history, []int32{4, 5, 1}, []int32{5, 1, 2}, []int32{1, 2, 4}, []int32{3, 4, 5}))
	r.run(0, "drain 3 --dry-run")
	r.run(3, "drain 3 4 5")
	r.expect(r.ebb(3, "drain status 4"), api.JobNone)

	var jobs []api.Job
	r.must(json.Unmarshal([]byte(r.run(0, "drain 4 5 --detach --json --within 2h").Stdout), &jobs))
	r.expect(jobs[0], api.JobRunning)
	if p := find(r.expect(jobs[1], api.JobQueued), api.Queued, "drain of node 4"); p == nil {
		t.Errorf("the second drain does not say what it waits for: %+v", jobs[1])
	}
	if eta := *jobs[0].ETASeconds; eta > 5400 {
		t.Errorf("the first drain takes %v s of the two hours for both", eta)
	}
	for _, move := range append(jobs[0].Moves, jobs[1].Moves...) {
		if move.To > 3 {
			t.Errorf("a leaving node receives %+v", move)
		}
	}
	r.expect(r.ebb(3, "drain 3"), api.JobRefused)

	r.must(json.Unmarshal([]byte(r.run(0, "drain 4 5 --json --rate unlimited").Stdout), &jobs))
	if !jobs[0].SafeToStop || !jobs[1].SafeToStop {
		t.Errorf("exit 0 with %+v", jobs)
	}
	r.must(r.Node(4).Wipe())
	r.must(r.Node(5).Wipe())
	r.audit(traffic)
}
