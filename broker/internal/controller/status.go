package controller

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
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

// census counts what the metadata says of nodes and partitions, and draws no conclusion.
func census(v drain.View, controller ids.Node) api.Status {
	out := api.Status{Controller: int32(controller), Nodes: []api.Node{}, Jobs: []api.Job{}, Problems: []api.Problem{}}
	replicas, leaders := map[ids.Node]int{}, map[ids.Node]int{}
	for _, p := range v.State.Partitions() {
		leaders[p.Leader]++
		for _, n := range p.Replicas {
			replicas[n]++
		}
		out.PartitionsUnderReplicated += metadata.FalseFirst(p.Short())
	}
	out.PartitionsOffline = leaders[ids.NoNode]
	for _, n := range v.State.Members() {
		figures := v.Board.Figures(n)
		node := api.Node{
			ID: int32(n.ID), Address: n.Address, Rack: n.Rack, Up: n.Up, State: nodeState(v.State, n), Voter: v.State.Votes(n),
			Replicas: replicas[n.ID], Leaders: leaders[n.ID], Bytes: figures.Bytes, BytesFree: figures.Free,
		}
		if node.State == api.NodeDrained && !n.Up {
			node.Bytes = 0
		}
		out.Nodes = append(out.Nodes, node)
	}
	return out
}

// statusWithoutQuorum goes by who answers, since the metadata may be of any age.
func statusWithoutQuorum(v drain.View, roll problem.RollCall) api.Status {
	out := census(v, ids.NoNode)
	out.Problems = append(out.Problems, problem.NoQuorum(v.State, roll).Problem())
	var problems problem.List
	for i, n := range v.State.Members() {
		node := &out.Nodes[i]
		node.Up = roll.Answering.Has(n.ID)
		node.Unknown = !node.Up
		if node.Unknown && node.State != api.NodeDrained {
			problems.Add(problem.Cause{
				Code:   api.NodeDown,
				What:   fmt.Sprintf("node %d does not answer, and without a quorum its partitions take no writes", n.ID),
				Remedy: fmt.Sprintf("start node %d, or check the network", n.ID),
			}, v.State)
		}
		if v.Board.Speaks(v.Now, n) {
			addReported(&problems, v, n)
		}
	}
	out.Problems = append(out.Problems, problems.Problems()...)
	return out
}

// status describes the cluster, without its jobs.
func (c *Core) status(controller ids.Node) api.Status {
	out := census(c.View, controller)
	out.Healthy = out.PartitionsUnderReplicated+out.PartitionsOffline == 0
	// A report that is younger than warmUp may be of a node that has just come back.
	cutFrom := map[ids.Node]metadata.Nodes{}
	var problems problem.List
	for _, n := range c.State.Members() {
		cutFrom[n.ID] = c.cutFrom(n, warmUp)
		if len(cutFrom[n.ID]) > 0 {
			problems.Add(c.cannotDial(n, cutFrom[n.ID]), c.State)
		}
	}
	for t, p := range c.State.Partitions() {
		if cause, troubled := c.trouble(t, p, cutFrom); troubled {
			problems.Add(cause, c.State, p.ID)
			out.Healthy = false
		}
	}
	for i, n := range c.State.Members() {
		unreachable := c.unreachable(n, warmUp)
		missed := out.Nodes[i].State != api.NodeDrained && (unreachable || !c.Board.Alive(c.Now, n))
		if missed && !unreachable {
			out.Problems = append(out.Problems, absent(c.View, n))
		}
		behind, lags := c.behind[n.ID]
		stuck := lags && c.Now.Sub(behind.since) > stuckAfter
		if stuck && len(cutFrom[n.ID]) == 0 {
			problems.Add(problem.Cause{
				Code:   api.WritesBlocked,
				What:   fmt.Sprintf("node %d does not take in changes to the metadata, so it misses elections and new topics", n.ID),
				Remedy: fmt.Sprintf("check the disk of node %d, and the network from the controller to it", n.ID),
			}, c.State)
		}
		sound := true
		if n.Up && c.Board.Node(n.ID).Incarnation == n.Incarnation {
			sound = addReported(&problems, c.View, n)
		}
		out.Healthy = out.Healthy && sound && !missed && !stuck
	}
	out.Problems = append(out.Problems, problems.Problems()...)
	return out
}

// trouble says why a partition takes no write, or is short of a copy.
func (c *Core) trouble(t *metadata.Topic, p *metadata.Partition, cutFrom map[ids.Node]metadata.Nodes) (problem.Cause, bool) {
	switch {
	case p.Leader == ids.NoNode:
		return problem.Leaderless(c.State, p), true
	case slices.ContainsFunc(cutFrom[p.Leader], p.Replicas.Has):
		return c.cannotDial(c.State.Node(p.Leader), cutFrom[p.Leader]), true
	case !p.Short() && len(p.ISR) >= t.MinISR(p):
		return problem.Cause{}, false
	}
	missing := p.Settled().Without(p.ISR...)
	switch {
	case len(p.ISR) < t.MinISR(p):
		return problem.Cause{
			Code: api.WritesBlocked, What: fmt.Sprintf("too few current copies for min.insync.replicas without %s", problem.Nodes(missing)),
			Remedy: "start the nodes that are down, or drain those that will not return",
		}, true
	case len(missing) == 1 && c.State.Node(missing[0]).Up && c.Board.Node(missing[0]).Full:
		return problem.Cause{
			Code: api.NoSpace, What: fmt.Sprintf("node %d is full, so its copies cannot catch up", missing[0]),
			Remedy: fmt.Sprintf("make room there, or run `ebb drain %d`", missing[0]),
		}, true
	case len(missing) == 1 && len(cutFrom[missing[0]]) > 0:
		return c.cannotDial(c.State.Node(missing[0]), cutFrom[missing[0]]), true
	}
	return problem.Cause{
		Code: api.ReplicaDown, What: fmt.Sprintf("no current copy on %s", problem.Nodes(missing)),
		Remedy: "nothing, if the node is up or coming back: it fetches what it missed",
	}, true
}

// addReported lists what a node says of itself, and reports whether the cluster is healthy in spite of it.
func addReported(problems *problem.List, v drain.View, n *metadata.Node) (healthy bool) {
	heard := v.Board.Node(n.ID)
	healthy = true
	if heard.Full {
		problems.Add(problem.Cause{
			Code: api.NoSpace, What: fmt.Sprintf("the disk of node %d is full, so its partitions refuse writes", n.ID),
			Remedy: fmt.Sprintf("free space, shorten retention, or run `ebb drain %d`", n.ID),
		}, v.State)
		healthy = !v.State.Holds(n.ID)
	}
	if heard.StoreTrouble != "" {
		problems.Add(problem.Cause{
			Code: api.StoreDown, What: fmt.Sprintf("node %d cannot use the shared store, so uploads and reads of old records wait: %s", n.ID, heard.StoreTrouble),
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

func absent(v drain.View, n *metadata.Node) api.Problem {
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
	case after == metadata.Forever || v.Now.Sub(n.DownSince) > after:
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
	out := c.status(controller)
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
func (c *Core) Describe(kind metadata.JobKind, node ids.Node) api.Job {
	return c.mover.Describe(c.View, kind, node)
}
