package scenario

import (
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

// streamScenarios measure the copying itself, with no client beside it.
func streamScenarios() []Scenario {
	ebbs := []result.System{result.Ebb, result.Previous}
	return []Scenario{{
		Name: "drain-idle", Title: "An unthrottled drain of 3 GiB with no traffic.", Systems: ebbs,
		Targets: []result.Target{
			{Metric: drainSpeed, AtLeast: true, Factor: 0.9, Of: plainSpeed},
			atMostTimes(cpuPerGiB, 0.5, result.Previous),
		},
		run: drainIdle,
	}, {
		Name: "drain-far", Title: "An unthrottled drain of one partition of 2 GiB, over a round trip of 20 ms (far) and of none (near).", Systems: ebbs,
		Targets: []result.Target{{Metric: drainSpeed + ", far", AtLeast: true, Factor: 0.8, Of: drainSpeed + ", near"}},
		run: func(t *trial) {
			t.part("near", func(t *trial) { t.drainOver(0) })
			t.part("far", func(t *trial) { t.drainOver(20 * time.Millisecond) })
		},
	}}
}

func drainIdle(t *trial) {
	d := t.deploy(4)
	topic := t.topic(d, 24, 3)
	t.fillFour(topic, t.size(3*gib))
	t.plainWriters()
	t.settle()
	held := t.held(topic, 4)
	meter := t.meter(d.processes)
	t.recordSpeed(drainSpeed, held, timed(func() { t.must(d.drain(topic, 0)) }))
	t.record(cpuPerGiB, meter.read().cpu.Seconds()/(float64(held)/gib), "s/GiB")
	t.audit(topic)
}

// drainOver moves the only copy of one partition to the other node. The delay holds for all that the nodes say to each other.
func (t *trial) drainOver(roundTrip time.Duration) {
	c := t.startEbb(testbed.Options{Nodes: 2, Proxies: true})
	topic := t.topic(t.useEbb(c), 1, 1)
	t.must(topic.Fill(t.ctx, workload.Bulk(t.size(2*gib))))
	partitions, err := topic.Partitions(t.ctx)
	t.must(err)
	leaving := c.Node(partitions[0].Leader)
	t.settle()
	t.onExit(c.Network.Delay(proxy.Link{From: proxy.Any, To: proxy.Any}, roundTrip/2))
	t.recordSpeed(drainSpeed, t.held(topic, leaving.ID), timed(func() {
		_, err := leaving.Drain(t.ctx, pace(0))
		t.must(err)
	}))
	t.audit(topic)
}
