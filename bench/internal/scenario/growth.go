package scenario

import (
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

const (
	creationTime = "creation time"
	failoverTime = "failover time"
	idleLoad     = "idle CPU of the busiest node"
	recordCost   = "CPU per record written and read"
)

// grows bounds a metric of the large part by the same of the small one.
func grows(metric string, atLeast bool, factor float64) result.Target {
	return result.Target{Metric: metric + ", large", AtLeast: atLeast, Factor: factor, Of: metric + ", small"}
}

func growthScenarios() []Scenario {
	doubled := []result.Target{{Metric: p99During, Factor: 2, Of: p99Before}, atMost(clientErrors, 0, "")}
	return []Scenario{{
		Name: "grow-data", Title: "A node with 10 GiB (large) against one with 1 GiB (small), with one replica.",
		Targets: []result.Target{grows(writeSpeed, true, 0.85), grows(drainSpeed, true, 0.85), grows(resident, false, 1.5), grows(restartTime, false, 1.5)},
		run: func(t *trial) {
			t.part("small", func(t *trial) { t.nodeWith(1) })
			t.part("large", func(t *trial) { t.nodeWith(10) })
		},
	}, {
		Name: "grow-partitions", Title: "Four nodes with 10,000 partitions (large) against 1,000 (small).",
		Targets: []result.Target{grows(creationTime, false, 12), grows(failoverTime, false, 12), grows(drainTime, false, 12)},
		run: func(t *trial) {
			t.part("small", func(t *trial) { t.clusterWith(t.count(1000)) })
			t.part("large", func(t *trial) { t.clusterWith(10 * t.count(1000)) })
		},
	}, {
		Name: "idle", Title: "Nodes with 10,000 idle partitions each: at rest, and under 2,000 records a second to another topic.",
		Targets: []result.Target{
			atMost(idleLoad, 1.5, "% of a core"), atMost(resident, 400, "MiB"),
			{Metric: recordCost, Factor: 1.15, Of: recordCost + " without them"},
		},
		run: idle,
	}, {
		Name: "history-reader", Title: "2,000 records a second while a consumer reads 2 GiB of history from disk.", Targets: doubled, run: historyReader,
	}}
}

// nodeWith times the last GiB that it writes, a restart after kill -9, and a drain.
func (t *trial) nodeWith(gibs int64) {
	c := t.startEbb(testbed.Options{Nodes: 1})
	node, d := c.Node(1), t.useEbb(c)
	t.warmEbb(d, 1)
	topic := t.topic(d, 24, 1)
	if gibs > 1 {
		t.must(topic.Fill(t.ctx, workload.Bulk((gibs-1)*t.size(gib))))
	}
	t.measureWrites(d, topic, 1, workload.Bulk(t.size(gib)), trialTimeout)
	node.Kill()
	t.recordMillis(restartTime, t.firstAck(topic, node.Address(), node.Launch))

	_, err := c.Add(t.ctx)
	t.must(err)
	t.must(c.WaitHealthy(t.ctx))
	t.settle()
	t.recordSpeed(drainSpeed, t.held(topic, 1), timed(func() {
		_, err := node.Drain(t.ctx, pace(0))
		t.must(err)
	}))
	t.audit(topic)
}

// touch writes one record to each partition.
func (t *trial) touch(topic *workload.Topic, partitions int) {
	t.must(topic.Fill(t.ctx, workload.Writes{Records: int64(partitions), Linger: 10 * time.Millisecond}))
}

func (t *trial) clusterWith(partitions int) {
	c := t.startEbb(testbed.Options{Nodes: 4})
	d := t.useEbb(c)
	t.settle()
	var topic *workload.Topic
	t.recordSeconds(creationTime, timed(func() {
		topic = t.topic(d, partitions, 3)
		t.touch(topic, partitions)
	}))
	victim := t.leader(c, topic, false)
	t.recordSeconds(failoverTime, timed(func() {
		victim.Kill()
		t.touch(topic, partitions)
	}))
	t.must(c.StartAll(t.ctx))
	t.must(topic.WaitInSync(t.ctx))
	t.recordSeconds(drainTime, timed(func() { t.must(d.drain(topic, 0)) }))
	t.audit(topic)
}

func idle(t *trial) {
	d := t.deploy(3)
	t.recordCost(d, recordCost+" without them")
	partitions := t.count(10_000)
	topic := t.topic(d, partitions, 3)
	t.touch(topic, partitions)
	t.settle()
	t.hold(45 * time.Second) // for the store to give back the space of what was written before

	meter := t.meter(d.processes)
	took := timed(func() { t.hold(10 * time.Second) })
	spent := meter.read()
	t.record(idleLoad, spent.mostCPU.Seconds()/took.Seconds()*100, "% of a core")
	t.record(resident, float64(spent.mostResident)/mib, "MiB")
	t.recordCost(d, recordCost)
	t.audit(topic)
}

func (t *trial) recordCost(d deployment, metric string) {
	traffic := t.traffic(t.topic(d, 24, 3), workload.Writes{Rate: 2000})
	meter, before := t.meter(d.processes), traffic.Producer.Acknowledged()
	t.hold(6 * time.Second)
	t.record(metric, meter.read().cpu.Seconds()*1e6/float64(traffic.Producer.Acknowledged()-before), "µs")
	_, err := traffic.Finish(t.ctx)
	t.must(err)
}

func historyReader(t *trial) {
	d := t.useEbb(t.startEbb(testbed.Options{Nodes: 3}))
	topic := t.topic(d, 24, 3)
	t.must(topic.Fill(t.ctx, workload.Bulk(t.size(2*gib))))
	t.settle()
	t.dropCache(d)
	traffic := t.traffic(topic, workload.Writes{Rate: 2000})
	var read int64
	e := t.undergo(traffic.Producer, "read", func() {
		reader := t.consume(topic, workload.Reads{})
		t.must(reader.CatchUp(t.ctx))
		t.must(reader.Stop())
		read = reader.Read()
	})
	t.recordSpeed(readSpeed, read*kib, e.took)
	t.finish(traffic)
	t.recordEvent(e)
}
