package scenario

import (
	"time"

	"github.com/ebb/ebb/bench/workload"
)

// CustomName is the scenario that runs Lab.Custom.
const CustomName = "custom"

// Custom is a user's own workload.
type Custom struct {
	Partitions, Replicas int
	Writes               workload.Writes
	// Consumers each read every record as it is written.
	Consumers int
	// Duration ends the load, if Writes.Records has not.
	Duration time.Duration
}

func custom(t *trial) {
	c := t.Custom
	d := t.deploy(3)
	topic := t.topic(d, c.Partitions, c.Replicas)
	var consumers []*workload.Consumer
	var reads *workload.Window
	for range c.Consumers {
		consumers = append(consumers, t.consume(topic, workload.Reads{}))
	}
	if consumers != nil {
		reads = consumers[0].Latency.Open()
	}
	p := t.measureWrites(d, topic, c.Replicas, c.Writes, c.Duration)
	t.percentiles("ack", p.All)
	for _, consumer := range consumers {
		t.must(consumer.CatchUp(t.ctx))
		t.must(consumer.Stop())
	}
	if reads != nil {
		t.percentiles("end-to-end", reads)
	}
	t.record("records read back", float64(t.audit(topic).Read), "")
}
