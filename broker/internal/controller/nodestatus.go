package controller

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// stuckAfter is how long a node may stand still behind the metadata before the status names it.
const stuckAfter = 5 * time.Second

// lag is an index of the metadata at which a node has stood since some time.
type lag struct {
	index uint64
	since time.Time
}

func (c *Core) noteLags() {
	behind := map[ids.Node]lag{}
	for _, n := range c.State.Members() {
		index := c.Board.Node(n.ID).Index
		if index >= c.State.Index || !c.Board.Alive(c.Now, n) {
			continue
		}
		if known, was := c.behind[n.ID]; was && known.index == index {
			behind[n.ID] = known
		} else {
			behind[n.ID] = lag{index: index, since: c.Now}
		}
	}
	c.behind = behind
}

func nodeState(state *metadata.State, n *metadata.Node) api.NodeState {
	switch {
	case n.Draining && state.JobFor(metadata.KindDrain, n.ID).Phase == metadata.Done:
		return api.NodeDrained
	case n.Draining:
		return api.NodeDraining
	case n.Maintenance:
		return api.NodeMaintenance
	case n.Stopping && n.Up:
		return api.NodeStopping
	}
	return api.NodeActive
}

// absent is the problem of a node that is down, or does not answer.
func absent(v drain.View, n *metadata.Node) api.Problem {
	cause := problem.Cause{
		Code:   api.NodeDown,
		Remedy: fmt.Sprintf("start node %d; only if it will not return, run `ebb drain %[1]d`", n.ID),
	}
	held := problem.Figure("records") // The size is unknown if the node went down together with all who had heard it.
	if bytes := v.Board.Figures(n).Bytes; bytes > 0 {
		held = problem.Figure(units.Size(bytes))
	}
	switch after := v.State.Settings.RepairAfter; {
	case n.Up:
		cause.What = fmt.Sprintf("node %d does not answer, and is fenced after %s of silence",
			n.ID, units.Duration(v.State.Settings.SessionTimeout))
		cause.Remedy = "wait, or look at the node"
		return cause.Problem()
	case n.Leaving():
		cause.Say("node %d is down; its %s are waiting, not lost, "+
			"and are being rebuilt where there is another copy and a node to take it", n.ID, held)
	case after == metadata.Forever || v.Now.Sub(n.DownSince) > after:
		cause.Say("node %d is down; its %s are waiting, not lost", n.ID, held)
	default:
		left := after - v.Now.Sub(n.DownSince)
		cause.Say("node %d is down; its %s are waiting, not lost, and are rebuilt elsewhere in %s",
			n.ID, held, problem.Figure(units.Duration(left.Round(time.Second))))
	}
	p := cause.Problem()
	p.Since = n.DownSince.UTC().Format(time.RFC3339)
	return p
}

// addReported lists what a node says of itself, and reports whether the cluster is healthy in spite of it.
func addReported(problems *problem.List, v drain.View, n *metadata.Node) (healthy bool) {
	heard := v.Board.Node(n.ID)
	healthy = true
	if heard.Full {
		problems.Add(problem.Cause{
			Code:   api.NoSpace,
			What:   fmt.Sprintf("the disk of node %d is full, so its partitions refuse writes", n.ID),
			Remedy: "free space, shorten retention or add a node; if other nodes have room and the racks allow it, `ebb rebalance` moves replicas there",
		}, v.State)
		healthy = !v.State.Holds(n.ID)
	}
	if heard.StoreTrouble != "" {
		problems.Add(problem.Cause{
			Code: api.StoreDown,
			What: fmt.Sprintf("node %d cannot use the shared store, so uploads and reads of old records wait: %s",
				n.ID, heard.StoreTrouble),
			Remedy: "mend the store, or the node's credentials, before its disk fills; writes and recent reads go on",
		}, v.State)
	}
	for _, notice := range heard.Notices {
		problems.Add(notice.Cause, v.State, notice.Partitions...)
		healthy = healthy && !notice.Unhealthy
	}
	noteUnsound(problems, v.State, heard)
	return healthy && len(heard.Unsound)+len(heard.Forked) == 0
}

// noteUnsound names a node's copies that have forked or are damaged.
func noteUnsound(problems *problem.List, state *metadata.State, heard *heartbeat.Heard) {
	forked := map[ids.Partition]bool{}
	for _, id := range heard.Forked {
		forked[id] = true
		// A leader that has forked from the shared store says so itself.
		if _, p := state.Partition(id); p != nil && p.Leader != ids.NoNode && p.Leader != heard.Node {
			problems.Add(problem.Fork(heard.Node, p.Leader), state, id)
		}
	}
	for _, id := range heard.Unsound {
		if !forked[id] {
			problems.Add(problem.Cause{
				Code:   api.DataLost,
				What:   fmt.Sprintf("node %d has copies that are damaged", heard.Node),
				Remedy: "a damaged copy is rebuilt if there is another; else see the node's log",
			}, state, id)
		}
	}
}
