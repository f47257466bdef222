package interop

import (
	"slices"
	"testing"
)

// TestCrash kills the coordinator of every group, which leads some of each application's partitions too.
// Clients then get errors, rebalance and read records again, so it judges only what their defaults promise.
func TestCrash(t *testing.T) {
	only(t, "crash")
	c := newCluster(t, nodes)
	trial := newTrial(c, trialClients(), kip848Clients())
	for spared := slices.Clone(trial.apps); len(spared) > 0; {
		victim := c.coordinator(spared[0].group)
		hit := trial.coordinatedBy(victim)
		spared = slices.DeleteFunc(spared, func(a *application) bool { return slices.Contains(hit, a) })
		trial.announce("kill -9 node %d, the coordinator of %d groups", victim, len(hit))
		c.nodes[victim].kill()
		trial.advance()
		trial.announce("start node %d", victim)
		c.start(victim)
		c.ebb("status", "--wait", "--timeout", "1m")
	}
	trial.finish().forbid(t, brokenPromises)
}

func brokenPromises(c client) []kind {
	broken := []kind{forgotten, stalled}
	if c.durable {
		broken = append(broken, lostSilently)
	}
	if c.idempotent {
		broken = append(broken, storedTwice)
	}
	if !c.commitsFirst {
		broken = append(broken, unread)
	}
	return broken
}
