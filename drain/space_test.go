package drain

import (
	"testing"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

func TestOnlyAMoveThatEndangersItsReceiverIsRefused(t *testing.T) {
	const gib = 1024 * mib
	for name, c := range map[string]struct {
		capacity, otherFiles, reserve, holds, moves int64
		want                                        api.JobState
	}{
		"a little onto a laptop":            {20 * gib, 17400 * mib, 512 * mib, 0, 10 << 10, api.JobPlanned},
		"half of what a laptop has free":    {500 * gib, 450 * gib, 512 * mib, 0, 25 * gib, api.JobPlanned},
		"nearly all that a laptop has free": {500 * gib, 450 * gib, 512 * mib, 0, 45 * gib, api.JobRefused},
		"a little onto a crowded node":      {1000 * gib, 0, 512 * mib, 900 * gib, gib, api.JobPlanned},
		"much onto a crowded node":          {1000 * gib, 0, 512 * mib, 900 * gib, 40 * gib, api.JobRefused},
		"up to where writes are refused":    {gib, 0, 256 * mib, 0, 800 * mib, api.JobRefused},
		"a disk of unknown size":            {0, 0, 0, 0, 1000 * gib, api.JobPlanned},
		"a disk that calls itself endless":  {boundless, 0, 0, 0, 1000 * gib, api.JobPlanned},
	} {
		t.Run(name, func(t *testing.T) {
			w := fourNodes(t, c.moves)
			receiver := w.nodes[3]
			receiver.capacity, receiver.otherFiles, receiver.reserve = c.capacity, c.otherFiles, c.reserve
			w.topic("ballast", c.holds, metadata.Nodes{3})
			plan := w.plan(flatOut, 4)[0]
			if plan.State != c.want {
				t.Fatalf("the drain is %s with %+v", plan.State, plan.Blockers)
			}
			if c.want == api.JobPlanned {
				w.bandwidth = 1 << 50
				w.drain(4, flatOut)
				w.finish()
			}
		})
	}
}

func TestALargeJobDoesNotEatTheHeadroomInSmallBites(t *testing.T) {
	w := fourNodes(t, 80*mib)
	w.nodes[3].capacity = 2000 * mib
	w.topic("ballast", 1700*mib, metadata.Nodes{3})
	w.nodes[3].reserve = mib
	w.drain(4, flatOut)
	w.pass(200 * tick)
	job := w.status(4)
	w.expect(job, api.JobBlocked, api.NoSpace, "node 3")
	w.between("the replicas that are left", float64(job.ReplicasLeft), 6, 6)
}
