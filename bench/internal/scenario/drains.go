package scenario

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

const (
	predicted   = "predicted time"
	timeError   = "error of the prediction"
	fewest      = "smallest in-sync set"
	windowError = "error of the worst 2 s"
)

func drainScenarios() []Scenario {
	live := []result.Target{
		{Metric: timeError, Factor: 0.1, Of: predicted},
		atLeast(fewest, 3, ""), atMost(clientErrors, 0, ""), atMost(lost, 0, ""),
	}
	scenarios := []Scenario{{
		Name: "drain-live", Targets: live, run: func(t *trial) { t.drainAndDestroy(false) },
		Title: "Of four nodes with 2 GiB, one is drained at 50 MiB/s under 2 MiB/s of writes, and destroyed. The prediction is bytes / rate.",
	}, {
		Name: "drain-controller", Targets: live, run: func(t *trial) { t.drainAndDestroy(true) },
		Title: "As drain-live, but the node is the controller.",
	}}
	onTime := result.Target{Metric: timeError, Factor: 0.05, Of: predicted, Plus: 1, Unit: "s"}
	for _, rate := range []int64{5, 20, 80} {
		scenarios = append(scenarios, Scenario{
			Name: fmt.Sprint("pace-", rate), Title: fmt.Sprintf("An idle drain of 22 s at %d MiB/s, against its dry run and the bytes at a proxy.", rate),
			Targets: []result.Target{onTime, atMost(windowError, 10, "%")}, run: func(t *trial) { t.paceIdle(rate * mib) },
		})
	}
	for _, rate := range []int64{5, 20} {
		scenarios = append(scenarios, Scenario{
			Name:    fmt.Sprint("outrun-", rate),
			Title:   fmt.Sprintf("A drain of 20 s or more at %d MiB/s while producers write twice that, against its dry run.", rate),
			Targets: []result.Target{onTime, atLeast(writeSpeed, 0.95*2*float64(rate), "MiB/s")}, run: func(t *trial) { t.paceOutrun(rate * mib) },
		})
	}
	return scenarios
}

// pick returns the controller, or else the last node that is not.
func (t *trial) pick(c *testbed.Cluster, controller bool) *testbed.Node {
	n, err := c.Controller(t.ctx)
	t.must(err)
	last := int32(len(c.Nodes()))
	switch {
	case controller:
		return n
	case n.ID == last:
		return c.Node(last - 1)
	}
	return c.Node(last)
}

func (t *trial) recordPrediction(expected, took time.Duration) {
	t.recordSeconds(drainTime, took)
	t.recordSeconds(predicted, expected)
	t.recordSeconds(timeError, (took - expected).Abs())
}

func (t *trial) drainAndDestroy(controller bool) {
	const rate = 50 * mib
	c := t.startEbb(testbed.Options{Nodes: 4})
	topic := t.topic(t.useEbb(c), 24, 3)
	// Half goes to four partitions, so that those have several sealed segments.
	half := workload.Bulk(t.size(gib))
	t.must(topic.Fill(t.ctx, half))
	half.Partitions = 4
	t.must(topic.Fill(t.ctx, half))
	t.settle()

	traffic := t.traffic(topic, workload.Writes{Rate: 2 * mib / kib})
	stopWatching := topic.WatchInSync(t.ctx)
	t.onExit(func() { stopWatching() })
	leaving := t.pick(c, controller)
	var held int64
	var committed int
	e := t.undergo(traffic.Producer, "drain", func() {
		held = t.held(topic, leaving.ID)
		job, err := leaving.Drain(t.ctx, pace(rate))
		t.must(err)
		if job.Receipt == nil {
			t.must(errors.New("the finished drain has no receipt"))
		}
		committed = job.Receipt.FewestCurrentCopies
	})
	t.recordPrediction(time.Duration(float64(held)/rate*float64(time.Second)), e.took)
	t.must(leaving.Stop(t.ctx))
	t.must(leaving.Wipe())
	t.must(traffic.Producer.WaitMore(t.ctx, 500))
	// Polling can miss a moment that the receipt has, and the receipt is ebb's own word.
	t.record(fewest, float64(min(stopWatching(), committed)), "")
	t.finish(traffic)
	t.recordEvent(e)
}

// drainAsPlanned holds a drain of node 4 against its dry run.
func (t *trial) drainAsPlanned(c *testbed.Cluster, rate int64) {
	options := pace(rate)
	options.DryRun = true
	plan, err := c.Client().Drain(t.ctx, 4, options)
	t.must(err)
	if plan.ETASeconds == nil {
		t.must(errors.New("the dry run names no duration"))
	}
	t.recordPrediction(time.Duration(*plan.ETASeconds*float64(time.Second)), timed(func() {
		_, err := c.Node(4).Drain(t.ctx, pace(rate))
		t.must(err)
	}))
}

func (t *trial) paceIdle(rate int64) {
	c := t.startEbb(testbed.Options{Nodes: 4, Proxies: true})
	topic := t.topic(t.useEbb(c), 24, 3)
	t.fillFour(topic, t.size(22*rate))
	t.hold(3 * time.Second) // Idle means that the cluster no longer counts the fill as live writes.

	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	counted := make(chan []float64, 1)
	go func() { counted <- linkRates(ctx, c.Network, t.span(2*time.Second)) }()
	t.drainAsPlanned(c, rate)
	stop()
	// The window that the end cut short is the last, and is not in the list.
	if rates := <-counted; len(rates) > 1 {
		var worst float64
		for _, got := range rates[1:] {
			worst = max(worst, math.Abs(got/float64(rate)-1))
		}
		t.record(windowError, worst*100, "%")
	}
	t.audit(topic)
}

// linkRates gives the bytes a second between all nodes, for each whole window until ctx ends.
func linkRates(ctx context.Context, network *proxy.Network, window time.Duration) (rates []float64) {
	all := proxy.Link{From: proxy.Any, To: proxy.Any}
	ticks := time.Tick(window)
	for {
		bytes, began := network.Bytes(all), time.Now()
		select {
		case <-ticks:
			rates = append(rates, float64(network.Bytes(all)-bytes)/time.Since(began).Seconds())
		case <-ctx.Done():
			return rates
		}
	}
}

func (t *trial) paceOutrun(rate int64) {
	c := t.startEbb(testbed.Options{Nodes: 4})
	topic := t.topic(t.useEbb(c), 24, 3)
	t.fillFour(topic, t.size(19*rate))
	p := t.produce(topic, workload.Writes{Rate: float64(2 * rate / kib), BatchBytes: 256 * kib, Linger: 20 * time.Millisecond})
	t.hold(3 * time.Second)
	t.drainAsPlanned(c, rate)
	t.must(p.Stop(t.ctx))
	t.recordSpeed(writeSpeed, p.Bytes(), p.Elapsed())
	t.audit(topic)
}
