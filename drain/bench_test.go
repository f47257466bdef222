package drain

import (
	"math/rand/v2"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// large has 100 nodes, and 300,000 replicas on the first so many of them.
func large(b *testing.B, used int) *world {
	w, random := newWorld(b, plain(100)...), rand.New(rand.NewPCG(1, 1))
	assignment := make([]metadata.Nodes, 100_000)
	for i := range assignment {
		for len(assignment[i]) < 3 {
			assignment[i] = assignment[i].With(ids.Node(1 + random.IntN(used)))
		}
	}
	for _, p := range w.topic("orders", 0, assignment...).Partitions {
		w.sizes[p.ID] = random.Int64N(1000 * mib)
	}
	w.report()
	return w
}

func BenchmarkLargeCluster(b *testing.B) {
	run := func(name string, do func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				do()
			}
		})
	}
	w := large(b, 90)
	step := func() { w.mover.Step(w.View) }
	// The change is to a partition of the running job, as nearly every change is.
	changed := w.concerned(&metadata.Job{Kind: metadata.KindDrain, Node: 4})[0].ID
	stepAfterChange := func() {
		_, p := w.State.Partition(changed)
		w.apply(metadata.Command{Alter: []metadata.Alter{{Partition: p.ID, Version: p.Version}}})
		step()
	}
	run("plan a drain", func() { w.plan(metadata.Options{}, 4) })
	run("plan ten drains", func() { w.plan(metadata.Options{}, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11) })
	run("plan a rebalance", func() { w.Rebalance(metadata.Options{}).Outlook() })
	run("place a topic", func() { new(Newcomers).Place(w.View, []Wanted{{Topic: "new", Total: 12}}, true) })
	run("step without jobs after a change", stepAfterChange)
	w.drain(4, metadata.Options{})
	w.tick()
	run("step", step)
	run("step after a change", stepAfterChange)
	run("status", func() { w.status(4) })
	for n := range ids.Node(9) {
		w.drain(5+n, metadata.Options{})
	}
	w.tick()
	run("step with nine queued", step)
	run("step with nine queued after a change", stepAfterChange)
	w.status(5)
	run("status of a queued drain", func() { w.status(5) })
}
