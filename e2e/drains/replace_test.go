package drains_test

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
)

func TestANodeIsReplacedByTheOneThatIsNamed(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 5})
	topic := r.orders()
	traffic := r.traffic(topic)
	goesOnlyTo := func(node int32) func(api.Job) bool {
		return func(j api.Job) bool {
			return j.State == api.JobRunning && len(j.Moves) > 0 && !slices.ContainsFunc(j.Moves, func(m api.Move) bool { return m.To != node })
		}
	}

	// Nodes 3 and 5 are both empty, so without --to each would get a share.
	r.run(0, "drain 4 --to 3 --detach --rate "+crawl)
	r.wait(4, "copies to node 3", goesOnlyTo(3))
	r.run(0, "drain 4 --to 5 --detach")
	r.wait(4, "copies to node 5", goesOnlyTo(5))

	// The receiver is kept when another option changes.
	r.finish(traffic)
	r.placed(topic, on(1, 2, 5))
}
