package scenario

import (
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/workload"
)

// comparedScenarios need control of the cluster, so no external one will do.
func comparedScenarios() []Scenario {
	unsynced := []result.System{result.Ebb, result.Previous, result.Kafka}
	return []Scenario{{
		Name: "drain-fast", Title: "An unthrottled drain of 1.5 GiB under 2,000 records a second.",
		Systems: []result.System{result.Ebb, result.Previous, result.Kafka, result.KafkaSync},
		Targets: []result.Target{atLeastTimes(drainSpeed, 1.5, result.Kafka), atMostTimes(p99During, 1./5, result.Kafka), atMost(clientErrors, 0, "")},
		run:     func(t *trial) { t.drainUnderLoad(1536*mib, 0) },
	}, {
		Name: "drain-paced", Title: "A drain of 600 MiB at 30 MiB/s under 2,000 records a second.", Systems: unsynced,
		Targets: []result.Target{
			atMostTimes(p99During, 1./20, result.Kafka),
			{Metric: p99During, Factor: 2, Of: p99Before, Plus: 5, Unit: "ms"},
			atMost(clientErrors, 0, ""),
		},
		run: func(t *trial) { t.drainUnderLoad(600*mib, 30*mib) },
	}, {
		Name: "drain-many", Title: "A drain with 2,000 partitions of 10 KiB under 500 records a second.", Systems: unsynced,
		Targets: []result.Target{atMostTimes(drainTime, 1./3, result.Kafka), atMostTimes(p99During, 1./10, result.Kafka)},
		run:     drainMany,
	}, {
		Name: "restart", Title: "One nearly empty node is stopped and started again.", Systems: unsynced,
		Targets: []result.Target{atMostTimes(restartTime, 1./15, result.Kafka), atMostTimes(resident, 1./8, result.Kafka)},
		run:     restart,
	}}
}

// fillFour puts so many bytes on each of four nodes, which takes a third more
// since each holds three partitions in four.
func (t *trial) fillFour(topic *workload.Topic, bytes int64) {
	t.must(topic.Fill(t.ctx, workload.Bulk(bytes*4/3)))
	t.settle()
}

func (t *trial) drainUnderLoad(bytes, rate int64) {
	d := t.deploy(4)
	topic := t.topic(d, 24, 3)
	t.fillFour(topic, t.size(bytes))
	traffic := t.traffic(topic, workload.Writes{Rate: 2000})
	var held int64
	var spent cost
	e := t.undergo(traffic.Producer, "drain", func() {
		held = t.held(topic, 4)
		meter := t.meter(d.processes)
		t.must(d.drain(topic, rate))
		spent = meter.read()
	})
	t.recordSeconds(drainTime, e.took)
	t.recordSpeed(drainSpeed, held, e.took)
	t.record(cpuPerGiB, spent.cpu.Seconds()/(float64(held)/gib), "s/GiB")
	t.record(resident, float64(spent.mostResident)/mib, "MiB")
	t.finish(traffic)
	t.recordEvent(e)
}

// drainMany has no consumer: one on so many partitions takes a core by itself.
func drainMany(t *trial) {
	d := t.deploy(4)
	partitions := t.count(2000)
	topic := t.topic(d, partitions, 3)
	t.must(topic.Fill(t.ctx, workload.Writes{Records: 10 * int64(partitions), Linger: 100 * time.Millisecond}))
	t.settle()
	p := t.produce(topic, workload.Writes{Rate: 500})
	t.hold(2 * time.Second)
	e := t.undergo(p, "drain", func() { t.must(d.drain(topic, 0)) })
	t.must(p.Stop(t.ctx))
	t.recordSeconds(drainTime, e.took)
	t.recordEvent(e)
	t.audit(topic)
}

func restart(t *trial) {
	node := t.deploySingle()
	topic := t.topic(node.deployment, 1, 1)
	t.must(topic.Fill(t.ctx, workload.Writes{Records: 100}))
	t.must(node.stop(t.ctx))
	t.settle()
	t.recordMillis(restartTime, t.firstAck(topic, node.Addresses()[0], node.launch))
	meter := t.meter(node.running())
	t.hold(2 * time.Second)
	t.record(resident, float64(meter.read().mostResident)/mib, "MiB")
	t.audit(topic)
}
