package scenario

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

const (
	sessionConsumers = 4
	// cpuWindow is how long the CPU is measured at a time.
	cpuWindow = 5 * time.Second

	nodeCPU     = "node's CPU"
	cpuPerFetch = "CPU per fetch"
	ofOne       = ", consumer of one"
	ofAll       = ", consumer of all"

	nearShare      = "bytes from the own rack"
	nearDelivery   = "delivery p50 in the rack"
	leaderDelivery = "delivery p50 from leaders"
	whenCalm       = ", calm"
	whenDraining   = ", draining"
	whenDrained    = ", drained"
)

func fetchScenarios() []Scenario {
	return []Scenario{{
		Name: "fetch-sessions", Title: "One node, and 1,000 partitions of which one gets 200 records a second. 4 consumers read that one, or all.",
		Targets: []result.Target{
			{Metric: nodeCPU + ofAll, Factor: 1.5, Of: nodeCPU + ofOne},
			{Metric: cpuPerFetch + ofAll, Factor: 1.5, Of: cpuPerFetch + ofOne},
		},
		run: fetchSessions,
	}, {
		Name: "follower-reads", Title: "Three racks, and 200 records a second. A consumer in the third reads while that rack's node is replaced.",
		Targets: []result.Target{
			atLeast(nearShare+whenCalm, 99, "%"),
			atLeast(nearShare+whenDraining, 50, "%"),
			atLeast(nearShare+whenDrained, 99, "%"),
			{Metric: nearDelivery + whenCalm, Factor: 1.5, Of: leaderDelivery + whenCalm, Plus: 1, Unit: "ms"},
			atMost(clientErrors, 0, ""),
			atMost(lost, 0, ""),
		},
		run: followerReads,
	}}
}

// readCost is what a node spends while some consumers read.
type readCost struct {
	name    string
	reads   workload.Reads
	cpu     time.Duration
	fetches float64
}

// fetchSessions takes the CPU of the writes alone off each figure, or that would hide what the consumers cost.
func fetchSessions(t *trial) {
	const rounds = 3
	c := t.startEbb(testbed.Options{Nodes: 1})
	topic := t.topic(t.useEbb(c), t.count(1000), 1)
	producer, err := topic.Produce(t.ctx, workload.Writes{Rate: 200, Partitions: 1})
	t.must(err)
	t.onExit(producer.Abort)

	costs := []*readCost{
		{name: ofOne, reads: workload.Reads{Tail: true, Partitions: 1}},
		{name: ofAll, reads: workload.Reads{Tail: true}},
		{name: ofAll + " without a session", reads: workload.Reads{Tail: true, Options: []kgo.Opt{kgo.DisableFetchSessions()}}},
	}
	// They take turns, so that a machine whose speed drifts treats them alike.
	var writes time.Duration
	for range rounds {
		writes += t.cpuOfWindow(c)
		for _, cost := range costs {
			t.addReadCost(c, topic, cost)
		}
	}
	t.must(producer.Stop(t.ctx))
	t.audit(topic)
	seconds := rounds * t.span(cpuWindow).Seconds()
	t.record(nodeCPU+", writes", writes.Seconds()*1000/seconds, "ms/s")
	for _, cost := range costs {
		millis := (cost.cpu - writes).Seconds() * 1000
		t.record(nodeCPU+cost.name, millis/seconds/sessionConsumers, "ms/s")
		// A client that is slowed by its own partitions fetches less often, which would flatter the node.
		t.record(cpuPerFetch+cost.name, millis/cost.fetches, "ms")
	}
}

func (t *trial) cpuOfWindow(c *testbed.Cluster) time.Duration {
	meter := t.meter(c.Processes())
	t.hold(cpuWindow)
	return meter.read().cpu
}

func (t *trial) addReadCost(c *testbed.Cluster, topic *workload.Topic, cost *readCost) {
	var consumers []*workload.Consumer
	for range sessionConsumers {
		consumers = append(consumers, t.consume(topic, cost.reads))
	}
	fetches := func() float64 {
		count, err := c.Node(1).Metric(t.ctx, `ebb_requests_total{api="Fetch"}`)
		t.must(err)
		return count
	}
	t.hold(time.Second)
	before := fetches()
	cost.cpu += t.cpuOfWindow(c)
	cost.fetches += fetches() - before
	for _, consumer := range consumers {
		t.must(consumer.CatchUp(t.ctx))
		t.must(consumer.Stop())
	}
}

func followerReads(t *trial) {
	c := t.startEbb(testbed.Options{Nodes: 3, Racks: []string{"a", "b", "c", "c"}})
	topic := t.topic(t.useEbb(c), 24, 3)
	t.must(topic.Fill(t.ctx, workload.Bulk(t.size(96*mib))))
	_, err := c.Add(t.ctx)
	t.must(err)
	t.must(c.WaitHealthy(t.ctx))
	t.settle()
	rack := &workload.Rack{Name: "c"}
	atLeaders := t.consume(topic, workload.Reads{Tail: true})
	traffic := t.traffic(topic, workload.Writes{Rate: 200}, rack.Options()...)

	measure := func(when string, steps func()) {
		rack.Take()
		var far *workload.Window
		near := watch(traffic.Consumer.Latency, func() { far = watch(atLeaders.Latency, steps) })
		nearBytes, allBytes := rack.Take()
		t.must(traffic.Consumer.CatchUp(t.ctx))
		t.must(atLeaders.CatchUp(t.ctx))
		t.record(nearShare+when, 100*float64(nearBytes)/float64(allBytes), "%")
		t.percentile(nearDelivery+when, near, 50)
		t.percentile(leaderDelivery+when, far, 50)
		t.percentile("delivery p99 in the rack"+when, near, 99)
		t.percentile("delivery p99 from leaders"+when, far, 99)
	}
	measure(whenCalm, func() { t.hold(10 * time.Second) })
	measure(whenDraining, func() {
		_, err := c.Node(3).Drain(t.ctx, pace(10*mib))
		t.must(err)
		t.must(c.Node(3).Stop(t.ctx))
	})
	measure(whenDrained, func() { t.hold(10 * time.Second) })
	t.must(atLeaders.Stop())
	t.finish(traffic)
}
