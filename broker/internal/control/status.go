package control

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// status describes the cluster, without its jobs. With NoNode there is no controller.
func status(v drain.View, controller ids.Node) api.Status {
	out := api.Status{Controller: int32(controller), Nodes: []api.Node{}, Jobs: []api.Job{}, Problems: []api.Problem{}}
	if controller == ids.NoNode {
		out.Problems = append(out.Problems, problem.NoQuorum(v.State).Problem())
	}
	replicas, leaders := map[ids.Node]int{}, map[ids.Node]int{}
	var problems problem.List
	for t, p := range v.State.Partitions() {
		leaders[p.Leader]++
		for _, n := range p.Replicas {
			replicas[n]++
		}
		out.PartitionsUnderReplicated += cluster.FalseFirst(p.Short())
		switch {
		case p.Leader == ids.NoNode:
			out.PartitionsOffline++
			problems.Add(problem.Leaderless(v.State, p), v.State, p.ID)
		case len(p.ISR) < t.MinISR(p):
			problems.Add(problem.Cause{
				Code: api.WritesBlocked, What: fmt.Sprintf("too few current copies for min.insync.replicas without %s", problem.Nodes(p.Settled().Without(p.ISR...))),
				Remedy: "start the nodes that are down, or drain those that will not return",
			}, v.State, p.ID)
		case p.Short():
			problems.Add(problem.Cause{
				Code: api.ReplicaDown, What: fmt.Sprintf("no current copy on %s", problem.Nodes(p.Settled().Without(p.ISR...))),
				Remedy: "nothing, if the node is up or coming back: it fetches what it missed",
			}, v.State, p.ID)
		}
	}
	out.Healthy = controller != ids.NoNode && out.PartitionsUnderReplicated+out.PartitionsOffline == 0
	for _, n := range v.State.Members() {
		figures, heard := v.Board.Figures(n), v.Board.Node(n.ID)
		node := api.Node{
			ID: int32(n.ID), Address: n.Address, Rack: n.Rack, Up: n.Up, State: nodeState(v.State, n), Voter: v.State.Votes(n),
			Replicas: replicas[n.ID], Leaders: leaders[n.ID], Bytes: figures.Bytes, BytesFree: figures.Free,
		}
		if node.State == api.NodeDrained && !n.Up {
			node.Bytes = 0
		}
		out.Nodes = append(out.Nodes, node)
		silent := controller != ids.NoNode && !v.Board.Alive(v.Now, n)
		if node.State != api.NodeDrained && (!n.Up || silent) {
			out.Healthy = false
			out.Problems = append(out.Problems, absent(v, n))
		}
		if n.Up && heard.Full {
			problems.Add(problem.Cause{
				Code: api.NoSpace, What: fmt.Sprintf("the disk of node %d is full, so its partitions refuse writes", n.ID),
				Remedy: fmt.Sprintf("free space, shorten retention, or run `ebb drain %d`", n.ID),
			}, v.State)
		}
		if n.Up && heard.StoreTrouble != "" {
			problems.Add(problem.Cause{
				Code: api.StoreDown, What: fmt.Sprintf("node %d cannot use the shared store, so uploads and reads of old records wait: %s", n.ID, heard.StoreTrouble),
				Remedy: "mend the store, or the node's credentials, before its disk fills; writes and recent reads go on",
			}, v.State)
		}
		if n.Up && heard.Incarnation == n.Incarnation {
			for _, notice := range heard.Notices {
				problems.Add(notice.Cause, v.State, notice.Partitions...)
				out.Healthy = out.Healthy && !notice.Unhealthy
			}
		}
		if n.Up && heard.Incarnation == n.Incarnation {
			noteUnsound(&problems, v.State, heard)
			out.Healthy = out.Healthy && len(heard.Forked) == 0
		}
	}
	out.Problems = append(out.Problems, problems.Problems()...)
	return out
}

func nodeState(state *cluster.State, n *cluster.Node) api.NodeState {
	switch {
	case n.Draining && state.JobFor(api.KindDrain, n.ID).Phase == cluster.Done:
		return api.NodeDrained
	case n.Draining:
		return api.NodeDraining
	case n.Maintenance:
		return api.NodeMaintenance
	}
	return api.NodeActive
}

func absent(v drain.View, n *cluster.Node) api.Problem {
	cause := problem.Cause{Code: api.NodeDown, Remedy: fmt.Sprintf("start node %d; only if it will not return, run `ebb drain %[1]d`", n.ID)}
	held := "records" // of a node that went down together with all who had heard it
	if bytes := v.Board.Figures(n).Bytes; bytes > 0 {
		held = units.Size(bytes)
	}
	switch after := v.State.Settings.RepairAfter; {
	case n.Up:
		cause.What = fmt.Sprintf("node %d does not answer, and is fenced after %s of silence", n.ID, units.Duration(v.State.Settings.SessionTimeout))
		cause.Remedy = "wait, or look at the node"
		return cause.Problem()
	case n.Leaving():
		cause.What = fmt.Sprintf("node %d is down; its %s are waiting, not lost, and are being rebuilt where there is another copy and a node to take it", n.ID, held)
	case after == cluster.Forever || v.Now.Sub(n.DownSince) > after:
		cause.What = fmt.Sprintf("node %d is down; its %s are waiting, not lost", n.ID, held)
	default:
		cause.What = fmt.Sprintf("node %d is down; its %s are waiting, not lost, and are rebuilt elsewhere in %s",
			n.ID, held, units.Duration((after - v.Now.Sub(n.DownSince)).Round(time.Second)))
	}
	p := cause.Problem()
	p.Since = n.DownSince.UTC().Format(time.RFC3339)
	return p
}

// Status describes the cluster, as of the latest Step.
func (c *Core) Status(controller ids.Node) api.Status {
	out := status(c.View, controller)
	for _, j := range c.State.Jobs {
		if j.Active() {
			job := c.Describe(j.Kind, j.Node)
			job.Moves, job.Thin = []api.Move{}, []string{}
			out.Jobs = append(out.Jobs, job)
		}
	}
	return out
}

// Describe returns the status of a job, as of the latest Step.
func (c *Core) Describe(kind api.JobKind, node ids.Node) api.Job {
	return c.mover.Describe(c.View, kind, node)
}
