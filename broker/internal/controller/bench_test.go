package controller

import (
	"testing"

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
