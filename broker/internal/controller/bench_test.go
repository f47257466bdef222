package controller

import (
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// BenchmarkLargeCluster has 100 nodes and 300,000 replicas.
func BenchmarkLargeCluster(b *testing.B) {
	r := newRig(b, make([]string, 100)...)
	r.apply(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "t", ID: ids.Topic{1}, Partitions: 100_000, Factor: 3}})
	whole := r.state
	b.Run("idle step", func(b *testing.B) {
		for b.Loop() {
			r.pass(calmPeriod)
		}
	})
	b.Run("step after a change", func(b *testing.B) {
		for b.Loop() {
			r.apply(metadata.Command{ReserveProducerIDs: &metadata.ReserveProducerIDs{Count: 1}})
			r.pass(calmPeriod)
		}
	})
	b.Run("fence a node and elect", func(b *testing.B) {
		r.kill(50)
		for b.Loop() {
			r.state = whole
			if r.pass(calmPeriod); r.state.Node(50).Up {
				b.Fatal("the node was not fenced")
			}
		}
	})
	b.Run("step with nine drains queued", benchmarkQueuedDrains)
	snapshot := whole.Encode()
	b.Run("write a snapshot", func(b *testing.B) {
		for b.Loop() {
			whole.Encode()
		}
		b.ReportMetric(float64(len(snapshot))/(1<<20), "MiB")
	})
	b.Run("read a snapshot", func(b *testing.B) {
		for b.Loop() {
			if _, err := metadata.Decode(snapshot); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// benchmarkQueuedDrains times only the steps, while one drain runs and nine wait. Before each step a moving partition changes,
// and a period passes, so the work that is done once a second is included. No copy ever ends, which is the dearest case.
func benchmarkQueuedDrains(b *testing.B) {
	r := newRig(b, make([]string, 100)...)
	r.apply(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "t", ID: ids.Topic{1}, Partitions: 100_000, Factor: 3}})
	for n := range ids.Node(10) {
		r.drain(10 + n)
	}
	r.pass(calmPeriod)
	moving := slices.IndexFunc(r.state.Topic("t").Partitions, func(p *metadata.Partition) bool { return p.Move != nil })
	var decision Decision
	r.amend = func(report *heartbeat.Report) {
		for _, o := range decision.Orders[report.Node] {
			report.Copies = append(report.Copies, heartbeat.Copy{Partition: o.Partition, Left: 1})
		}
	}
	var slowest time.Duration
	for b.Loop() {
		b.StopTimer()
		p := r.state.Topic("t").Partitions[moving]
		r.apply(metadata.Command{Alter: []metadata.Alter{{Partition: p.ID, Version: p.Version}}})
		r.now = r.now.Add(busyPeriod)
		for _, n := range r.state.Members() {
			r.hear(n)
		}
		b.StartTimer()
		began := time.Now()
		decision = r.core.Step(r.now, r.state, r.seat)
		slowest = max(slowest, time.Since(began))
		if !decision.Pacing {
			b.Fatal("no drain runs")
		}
	}
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
}
