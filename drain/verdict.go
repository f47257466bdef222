// Package drain moves replicas between nodes: for a drain, a repair, a
// rebalance or a reassignment. It plans, paces, streams the history, and says
// when a node is safe to stop.
//
// Mover and the plans are pure: metadata, heartbeats and the time go in, and
// commands and orders come out. Only Copier does I/O. It is a part of package
// broker; applications drain nodes through package client.
package drain

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/pulse"
)

// View is what the controller knows at one instant.
type View struct {
	Now   time.Time
	State *cluster.State
	Board *pulse.Board
}

func (v View) alive(n ids.Node) bool { return v.Board.Alive(v.Now, v.State.Node(n)) }

// SafeToStop reports whether a node's drain is declared, it holds no replica,
// leadership or vote, and no partition that it held is short. A copy on a node
// that has fallen silent is unknown, and so counts as missing. The view's state
// must come from a linearizable read. The problems name the short partitions.
func (v View) SafeToStop(node ids.Node) (bool, []api.Problem) {
	j := v.State.JobFor(api.KindDrain, node)
	if j == nil || j.Phase != cluster.Done || !v.State.Finished(j) {
		return false, nil
	}
	var short problem.List
	for _, id := range j.Held {
		_, p := v.State.Partition(id)
		if p == nil || len(p.ISR.That(v.alive)) >= p.Factor() {
			continue
		}
		for _, n := range p.Settled().Without(p.ISR.That(v.alive)...) {
			short.Add(v.notCurrent(n), v.State, id)
		}
	}
	problems := short.Problems()
	return len(problems) == 0, problems
}

// notCurrent is the cause of a wait for a node's copies.
func (v View) notCurrent(n ids.Node) problem.Cause {
	if v.alive(n) {
		return problem.Cause{Code: api.ReplicaDown, What: fmt.Sprintf("node %d is still catching up", n), Remedy: "wait; `ebb status` shows what is behind"}
	}
	return problem.Cause{
		Code: api.ReplicaDown, What: fmt.Sprintf("node %d, which keeps a copy, %s", n, v.absence(n)),
		Remedy: fmt.Sprintf("start node %d, or run `ebb drain %[1]d` if it will not return", n),
	}
}

func (v View) absence(n ids.Node) string {
	if v.State.Node(n).Up {
		return "does not answer"
	}
	return "is down"
}
