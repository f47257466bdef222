package scenario

import (
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/workload"
)

const (
	batchSize    = "mean batch"
	diskPerByte  = "disk bytes per byte"
	worstPerByte = "disk bytes per byte, worst replica"
	replicaSpeed = "replicas' speed together"
	brokersLoad  = "brokers' load"
	ackP50       = "ack p50"
	ackP99       = "ack p99"
)

func writeScenarios() []Scenario {
	small := []result.Target{atLeastTimes(writeSpeed, 2, result.KafkaSync), atLeastTimes(writeSpeed, 1, result.Kafka)}
	return []Scenario{{
		Name: "bulk", Title: "1.5 GiB in batches of 512 KiB or more, and reading it back twice: from disk, and from the page cache.", Systems: anySystem(),
		Targets: []result.Target{
			atLeastTimes(writeSpeed, 1.3, result.KafkaSync),
			atLeastTimes(writeSpeed, 1.5, result.Kafka),
			atMostTimes(cpuPerGiB, 0.4, result.Kafka),
			atMostTimes(resident, 1./3, result.Kafka),
			atMost(resident, 256, "MiB"),
			atMost(diskPerByte, 1.2, ""),
			atMost(worstPerByte, 1.3, ""),
			{Metric: replicaSpeed, AtLeast: true, Factor: 0.5, Of: plainSpeed},
			atLeast(batchSize, 512, "KiB"),
			atLeastTimes(coldRead, 1, result.Kafka),
			atLeastTimes(cachedRead, 1, result.Kafka),
		},
		run: bulk,
	}, {
		Name: "wide", Title: "15 s of writes at full speed, record by record across 1,000 partitions, and reading them back twice.", Systems: anySystem(),
		Targets: []result.Target{
			atLeastTimes(writeSpeed, 4, result.KafkaSync),
			atLeastTimes(writeSpeed, 1.3, result.Kafka),
			atMostTimes(cpuPerGiB, 0.67, result.Kafka),
			atMost(diskPerByte, 1.5, ""),
			atLeastTimes(coldRead, 1, result.Kafka),
			atLeastTimes(cachedRead, 1, result.Kafka),
		},
		run: wide,
	}, {
		Name: "small-batches", Title: "10 s of writes at full speed in batches of 16 KiB, Java's default.", Systems: anySystem(), Targets: small,
		run: func(t *trial) {
			t.throughput(24, workload.Writes{Records: t.size(2*gib) / kib, BatchBytes: 16 * kib, Linger: 5 * time.Millisecond}, t.span(10*time.Second))
		},
	}, {
		Name: "small-records", Title: "10 s of 100-byte records at full speed from 100 producers.", Systems: anySystem(), Targets: small,
		run: func(t *trial) {
			writes := workload.Writes{Records: t.size(2*gib) / 100, RecordSize: 100, Producers: t.count(100), Linger: 5 * time.Millisecond}
			t.throughput(24, writes, t.span(10*time.Second))
		},
	}, {
		Name: "latency", Title: "15 s at 2,000 records a second with no linger, and a consumer at the tail.", Systems: anySystem(),
		Targets: []result.Target{
			atMostTimes(ackP99, 1./5, result.KafkaSync),
			atMostTimes(ackP50, 1./10, result.KafkaSync),
			atMostTimes(ackP99, 1./3, result.Kafka),
			atMost(clientErrors, 0, ""),
		},
		run: latency,
	}}
}

func bulk(t *trial) {
	d := t.deploy(3)
	topic := t.topic(d, 24, 3)
	if d.processes != nil {
		t.settle()
		t.plainWriters()
	}
	p := t.measureWrites(d, topic, 3, workload.Bulk(t.size(1536*mib)), trialTimeout)
	t.recordSpeed(replicaSpeed, 3*p.Bytes(), p.Elapsed())
	t.measureReads(d, topic)
	t.audit(topic)
}

func wide(t *trial) {
	d := t.deploy(3)
	topic := t.topic(d, t.count(1000), 3)
	t.measureWrites(d, topic, 3, workload.Writes{Records: t.size(3*gib) / kib, Linger: 10 * time.Millisecond}, t.span(15*time.Second))
	t.measureReads(d, topic)
	t.audit(topic)
}

func (t *trial) throughput(partitions int, writes workload.Writes, limit time.Duration) {
	d := t.deploy(3)
	topic := t.topic(d, partitions, 3)
	t.measureWrites(d, topic, 3, writes, limit)
	t.audit(topic)
}

// measureWrites records the speed of a load, and what it costs the brokers.
func (t *trial) measureWrites(d deployment, topic *workload.Topic, replicas int, writes workload.Writes, limit time.Duration) *workload.Producer {
	t.settle()
	meter := t.meter(d.processes)
	p := t.writeFor(topic, writes, limit)
	spent := meter.read()
	batches, stored := p.Batches()
	t.recordSpeed(writeSpeed, p.Bytes(), p.Elapsed())
	t.record("record rate", float64(p.Acknowledged())/p.Elapsed().Seconds(), "/s")
	t.record(batchSize, float64(stored)/kib/float64(batches), "KiB")
	if d.processes != nil {
		t.record(cpuPerGiB, spent.cpu.Seconds()/(float64(p.Bytes())/gib), "s/GiB")
		t.record(resident, float64(spent.mostResident)/mib, "MiB")
		t.record(diskPerByte, float64(spent.written)/float64(stored)/float64(replicas), "")
	}
	if len(d.processes) == replicas {
		t.record(worstPerByte, float64(spent.mostWritten)/float64(stored), "")
	}
	return p
}

func latency(t *trial) {
	d := t.deploy(3)
	topic := t.topic(d, 24, 3)
	t.settle()
	traffic := t.traffic(topic, workload.Writes{Rate: 2000})
	meter := t.meter(d.processes)
	var acks, reads *workload.Window
	took := timed(func() {
		reads = watch(traffic.Consumer.Latency, func() {
			acks = watch(traffic.Producer.Latency, func() { t.hold(15 * time.Second) })
		})
	})
	if d.processes != nil {
		t.record(brokersLoad, meter.read().cpu.Seconds()/took.Seconds()*100, "% of a core")
	}
	t.finish(traffic)
	t.percentiles("ack", acks)
	t.percentiles("end-to-end", reads)
}

func (t *trial) percentiles(name string, window *workload.Window) {
	t.percentile(name+" p50", window, 50)
	t.percentile(name+" p99", window, 99)
	t.percentile(name+" p99.9", window, 99.9)
	t.percentile(name+" max", window, 100)
}
