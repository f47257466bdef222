package scenario

import (
	"errors"
	"math"
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
)

const (
	sentAgain   = "bytes sent beyond those moved"
	refusalTime = "time to a refusal"
	blockerTime = "time to a blocker"
)

// steeringScenarios time drains that are steered or hindered.
func steeringScenarios() []Scenario {
	onTime := result.Target{Metric: timeError, Factor: 0.05, Of: predicted, Plus: 1, Unit: "s"}
	unnoticed := []result.Target{atMost(slowest, 1000, "ms"), atMost(clientErrors, 0, ""), atMost(lost, 0, "")}
	return []Scenario{{
		Name: "outrun-fourfold", Title: "A drain of 20 s or more at 1 MiB/s while producers write 4 MiB/s to the moving partitions.",
		Targets: []result.Target{onTime}, run: outrunFourfold,
	}, {
		Name: "re-rate", Title: "An idle drain goes from 20 to 5 to 40 MiB/s. Each rate is counted at a proxy from 2 s after the change.",
		Targets: []result.Target{atMost(windowError, 10, "%"), atMost(sentAgain, 1, "%"), onTime}, run: reRate,
	}, {
		Name: "flood", Title: "3 GiB go unthrottled to a node that leads a topic with 2,000 records a second.",
		Targets: append([]result.Target{atLeast(fewest, 3, "")}, unnoticed...), run: flood,
	}, {
		Name: "slow-successor", Title: "The leaving leader's link to a follower stalls for 3 s as a handover starts, under acks=1.",
		Targets: unnoticed, run: slowSuccessor,
	}, {
		Name: "explain", Title: "How soon a drain is refused, and how soon one whose receiver is frozen says so.",
		Targets: []result.Target{atMost(refusalTime, 1, "s"), atMost(blockerTime, 5, "s")}, run: explain,
	}}
}

// placed creates and fills a topic whose partitions are on the nodes given.
func (t *trial) placed(c *testbed.Cluster, bytes int64, assignment ...[]int32) *workload.Topic {
	d := t.useEbb(c)
	d.adapt = func(spec *workload.TopicSpec) { spec.Assignment = assignment }
	topic := t.topic(d, 0, 0)
	t.must(topic.Fill(t.ctx, workload.Bulk(t.size(bytes))))
	t.settle()
	return topic
}

// leaving is a topic that a drain of node 4 moves to node 3, all of it.
func (t *trial) leaving(c *testbed.Cluster, bytes int64) *workload.Topic {
	return t.placed(c, bytes, []int32{4, 1, 2}, []int32{1, 2, 4}, []int32{2, 4, 1})
}

func (t *trial) steer(c *testbed.Cluster, options api.JobOptions) api.Job {
	job, err := c.Client().Drain(t.ctx, 4, options)
	t.must(err)
	return job
}

func (t *trial) drained(c *testbed.Cluster) api.Job {
	job, err := c.Node(4).WaitSafe(t.ctx)
	t.must(err)
	return job
}

func outrunFourfold(t *trial) {
	c := t.startEbb(testbed.Options{Nodes: 4})
	topic := t.leaving(c, 12*mib)
	p := t.produce(topic, workload.Writes{Rate: 4 * mib / kib, BatchBytes: 64 * kib, Linger: 20 * time.Millisecond})
	t.hold(2 * time.Second)
	t.drainAsPlanned(c, mib)
	t.must(p.Stop(t.ctx))
	t.audit(topic)
}

func reRate(t *trial) {
	c := t.startEbb(testbed.Options{Nodes: 4, Proxies: true})
	topic := t.leaving(c, 500*mib)
	copies := proxy.Link{From: proxy.Any, To: proxy.Any, Channel: proxy.Copy}
	var worst float64
	var job api.Job
	var steered time.Time
	for _, rate := range []int64{20 * mib, 5 * mib, 40 * mib} {
		job, steered = t.steer(c, pace(rate)), time.Now()
		t.hold(2 * time.Second)
		before := c.Network.Bytes(copies)
		took := timed(func() { t.hold(4 * time.Second) })
		worst = max(worst, math.Abs(float64(c.Network.Bytes(copies)-before)/took.Seconds()/float64(rate)-1))
	}
	if job.ETASeconds == nil {
		t.must(errors.New("the reply to a new rate names no duration"))
	}
	moved := t.drained(c).Receipt.Bytes
	t.recordPrediction(time.Duration(*job.ETASeconds*float64(time.Second)), time.Since(steered))
	t.record(windowError, worst*100, "%")
	t.record(sentAgain, 100*(float64(c.Network.Bytes(copies))/float64(moved)-1), "%")
	t.audit(topic)
}

func flood(t *trial) {
	c := t.startEbb(testbed.Options{Nodes: 4})
	moving := t.placed(c, 3*gib, []int32{4}, []int32{4}, []int32{4}, []int32{4})
	traffic := t.traffic(t.placed(c, mib, []int32{3, 1, 2}, []int32{3, 2, 1}), workload.Writes{Rate: 2000})
	stopWatching := traffic.Topic.WatchInSync(t.ctx)
	t.onExit(func() { stopWatching() })
	e := t.undergo(traffic.Producer, "drain", func() {
		t.steer(c, api.JobOptions{Rate: "unlimited", Exclude: []int32{1, 2}})
		t.drained(c)
	})
	t.record(fewest, float64(stopWatching()), "")
	t.recordSpeed(drainSpeed, t.held(moving, 3), e.took)
	t.finish(traffic)
	t.recordEvent(e)
	t.audit(moving)
}

func slowSuccessor(t *trial) {
	c := t.startEbb(testbed.Options{Nodes: 4, Proxies: true})
	// With acks=all, writes would wait for the stalled follower, handover or not.
	traffic := t.traffic(t.placed(c, mib, []int32{4, 1, 2}), workload.Writes{Rate: 500, Acks: workload.AcksLeader})
	e := t.undergo(traffic.Producer, "drain", func() {
		heal := c.Network.Stall(proxy.Link{From: 4, To: 1, Channel: proxy.Replicate})
		t.steer(c, pace(0))
		t.hold(3 * time.Second)
		heal()
		t.record("longest hold", 1000*t.drained(c).Receipt.LongestPauseSeconds, "ms")
	})
	t.finish(traffic)
	t.recordEvent(e)
}

func explain(t *trial) {
	c := t.startEbb(testbed.Options{Nodes: 4})
	topic := t.leaving(c, 64*mib)
	t.recordSeconds(refusalTime, timed(func() {
		if job, err := c.Client().Drain(t.ctx, 4, api.JobOptions{Exclude: []int32{3}}); job.State != api.JobRefused {
			t.must(errors.Join(errors.New("a drain without a receiver was not refused"), err))
		}
	}))
	t.steer(c, pace(kib))
	c.Node(3).Freeze()
	t.recordSeconds(blockerTime, timed(func() {
		_, err := c.Node(4).WaitJob(t.ctx, func(job api.Job) error {
			if job.State != api.JobBlocked {
				return errors.New("not blocked")
			}
			return nil
		})
		t.must(err)
	}))
	c.Node(3).Thaw()
	t.steer(c, pace(0))
	t.drained(c)
	t.audit(topic)
}
