package scenario

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
)

const (
	limitError = "error of the limit"
	p99Calm    = "p99 when calm"
	p99Limited = "p99 beside the flood"

	// flooder is the client id that has a quota.
	flooder     = "flood"
	floodLimit  = 4 * mib
	floodWindow = 10 * time.Second
	// neighbourWindow spans several flushes of the storage engine, and several requests of the flood.
	neighbourWindow = 30 * time.Second
)

// pressure is one way to press against a limit.
type pressure struct {
	name string
	run  func(*trial, *testbed.Cluster, *workload.Topic)
}

func pressures() []pressure {
	writing := func(w workload.Writes, handOver bool) func(*trial, *testbed.Cluster, *workload.Topic) {
		return func(t *trial, c *testbed.Cluster, topic *workload.Topic) { t.floodWrites(c, topic, w, handOver) }
	}
	reading := func(consumers int) func(*trial, *testbed.Cluster, *workload.Topic) {
		return func(t *trial, _ *testbed.Cluster, topic *workload.Topic) { t.floodReads(topic, consumers) }
	}
	return []pressure{
		{"16 KiB batches", writing(workload.Writes{BatchBytes: 16 * kib}, false)},
		{"8 producers", writing(workload.Writes{Producers: 8}, false)},
		{"acks=0", writing(workload.Writes{Acks: workload.AcksNone}, false)},
		{"forwarded", writing(workload.Writes{Acks: workload.AcksNone}, true)},
		{"1 consumer", reading(1)},
		{"8 consumers", reading(8)},
	}
}

func quotaScenarios() []Scenario {
	var limits []result.Target
	for _, f := range pressures() {
		limits = append(limits, atMost(limitError+", "+f.name, 10, "%"))
	}
	return []Scenario{{
		Name: "quota", Title: "The first 10 s of floods on one partition, under a quota of 4 MiB/s. Batches are of 1 MB unless named.",
		Targets: limits, run: quotaLimits,
	}, {
		Name: "quota-neighbour", Title: "2,000 records a second for 30 s, alone and beside a producer that floods another topic under 1 MiB/s a node.",
		Targets: []result.Target{{Metric: p99Limited, Factor: 2, Of: p99Calm}}, run: quotaNeighbour,
	}}
}

func asFlooder() []kgo.Opt { return []kgo.Opt{kgo.ClientID(flooder)} }

// limit sets both of the flooder's rates, or removes them if the rate is 0.
func (t *trial) limit(c *testbed.Cluster, rate int64) {
	var text string
	if rate > 0 {
		text = fmt.Sprintf("%dB/s", rate)
	}
	for _, n := range c.Nodes() {
		// A node answers once it has applied the change.
		_, err := n.Client().SetQuota(t.ctx, api.QuotaChange{ClientID: flooder, Produce: &text, Consume: &text})
		t.must(err)
	}
}

func quotaLimits(t *trial) {
	for _, f := range pressures() {
		t.part(f.name, func(t *trial) {
			c := t.startEbb(testbed.Options{Nodes: 3})
			topic := t.topic(t.useEbb(c), 1, 3)
			t.limit(c, floodLimit)
			f.run(t, c, topic)
			t.audit(topic)
		})
	}
}

// floodWrites counts what reaches the log, since a producer with acks=0 does not know.
func (t *trial) floodWrites(c *testbed.Cluster, topic *workload.Topic, writes workload.Writes, handOver bool) {
	partitions, err := topic.Partitions(t.ctx)
	t.must(err)
	leader := c.Node(partitions[0].Leader)
	writes.Options = asFlooder()
	began := time.Now()
	p := t.produce(topic, writes)
	if handOver {
		// A client that is still reading the metadata would go to the new leader, which has a limit of its own.
		t.hold(time.Second)
		_, err := c.Client().SetMaintenance(t.ctx, leader.ID, true)
		t.must(err)
	}
	t.hold(floodWindow)
	ends, err := topic.Ends(t.ctx)
	t.must(err)
	t.recordLimit(ends[0], time.Since(began))
	if handOver {
		forwarded, err := leader.Metric(t.ctx, `ebb_forwarded_total{kind="produce"}`)
		t.must(err)
		t.record("requests forwarded", forwarded, "")
	}
	p.Quiet()
	t.limit(c, 0)
	t.must(p.Wait(t.ctx))
}

func (t *trial) floodReads(topic *workload.Topic, consumers int) {
	t.must(topic.Fill(t.ctx, workload.Bulk(int64(2*floodLimit*t.span(floodWindow).Seconds()))))
	var readers []*workload.Consumer
	took := timed(func() {
		for range consumers {
			readers = append(readers, t.consume(topic, workload.Reads{Options: asFlooder()}))
		}
		t.hold(floodWindow)
	})
	var records int64
	for _, r := range readers {
		records += r.Read()
	}
	t.recordLimit(records, took)
	for _, r := range readers {
		t.must(r.Stop())
	}
}

// recordLimit counts the values of the records. Their framing, which the quota counts too, adds about 1%.
func (t *trial) recordLimit(records int64, took time.Duration) {
	t.recordSpeed("speed", records*kib, took)
	t.record(limitError, 100*math.Abs(float64(records*kib)/took.Seconds()/floodLimit-1), "%")
}

func quotaNeighbour(t *trial) {
	c := t.startEbb(testbed.Options{Nodes: 3})
	d := t.useEbb(c)
	t.warmEbb(d, 3)
	t.limit(c, mib)
	flooded := t.topic(d, 24, 3)
	t.settle()
	traffic := t.traffic(t.topic(d, 24, 3), workload.Writes{Rate: 2000})
	latency := traffic.Producer.Latency
	calm := watch(latency, func() { t.hold(neighbourWindow) })
	var flooding *workload.Producer
	limited := watch(latency, func() {
		flooding = t.produce(flooded, workload.Writes{Options: asFlooder()})
		t.hold(neighbourWindow)
	})
	t.limit(c, 0)
	unlimited := watch(latency, func() { t.hold(floodWindow / 3) })
	t.must(flooding.Stop(t.ctx))
	t.finish(traffic)
	t.audit(flooded)
	t.percentile(p99Calm, calm, 99)
	t.percentile(p99Limited, limited, 99)
	t.percentile("p99 once the quota is removed", unlimited, 99)
}
