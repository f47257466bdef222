package drains_test

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
)

func TestANodeIsReplacedByTheOneThatIsNamed(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	topic := r.orders()
	// The groups' own topic is made before the new nodes come, so that they are empty.
	r.run(0, "group seek readers --to beginning --topic orders")
	for range 2 {
		_, err := r.Add(r.ctx)
		r.must(err)
	}
	r.must(r.WaitHealthy(r.ctx))
	traffic := r.traffic(topic)
	goesOnlyTo := func(node int32) func(api.Job) bool {
		return func(j api.Job) bool {
			return j.State == api.JobRunning && len(j.Moves) > 0 && !slices.ContainsFunc(j.Moves, func(m api.Move) bool { return m.To != node })
		}
	}

	// Without --to, nodes 3, 5 and 6 would each get a share.
	r.run(0, "drain 4 --to 6 --detach --rate "+crawl)
	r.wait(4, "copies to node 6", goesOnlyTo(6))
	r.run(0, "drain 4 --to 5 --detach")
	r.wait(4, "copies to node 5", goesOnlyTo(5))

	// The receiver is kept when another option changes.
	r.finish(traffic)
	r.placed(topic, on(1, 2, 5))
}
