package controller

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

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
			ID:        int32(n.ID),
			Address:   n.Address,
			Rack:      n.Rack,
			Up:        n.Up,
			State:     nodeState(v.State, n),
			Voter:     v.State.Votes(n),
			Replicas:  replicas[n.ID],
			Leaders:   leaders[n.ID],
			Bytes:     figures.Bytes,
			BytesFree: figures.Free,
		}
		if node.State == api.NodeDrained && !n.Up {
			node.Bytes = 0
		}
		out.Nodes = append(out.Nodes, node)
		for _, name := range slices.Sorted(maps.Keys(n.Listeners)) {
			l := n.Listeners[name]
			out.Listeners = append(out.Listeners, api.Listener{Node: node.ID, Name: name, Address: l.Address, TLS: l.TLS, User: l.User})
		}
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
		away := unreachable || !c.Board.Alive(c.Now, n)
		missed := away && out.Nodes[i].State != api.NodeDrained
		if missed && !unreachable {
			out.Problems = append(out.Problems, absent(c.View, n))
		}
		starting := n.Starting && !away
		if starting {
			problems.Add(problem.Cause{
				Code:   api.NodeDown,
				What:   fmt.Sprintf("node %d is starting, and clients are not told of it yet", n.ID),
				Remedy: "wait",
			}, c.State)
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
		out.Healthy = out.Healthy && sound && !missed && !starting && !stuck
	}
	addListenerProblems(&problems, c.State)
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
	removed := missing.That(func(n ids.Node) bool { return c.State.Node(n).Removed })
	switch {
	case len(removed) > 0 && len(removed) == len(missing):
		cause := problem.Cause{
			Code:   api.ReplicaDown,
			What:   fmt.Sprintf("copies have yet to be rebuilt after the removal of %s", problem.Nodes(removed)),
			Remedy: "wait for the repair; if no node can take the copies, add one, or lower the replicas with `ebb topic alter TOPIC -r N`",
		}
		if len(p.ISR) < t.MinISR(p) {
			cause.Code = api.WritesBlocked
		}
		return cause, true
	case len(p.ISR) < t.MinISR(p):
		return problem.Cause{
			Code:   api.WritesBlocked,
			What:   fmt.Sprintf("too few current copies for min.insync.replicas without %s", problem.Nodes(missing)),
			Remedy: "start the nodes that are down, or drain those that will not return",
		}, true
	case len(missing) == 1 && c.State.Node(missing[0]).Up && c.Board.Node(missing[0]).Full:
		return problem.Cause{
			Code:   api.NoSpace,
			What:   fmt.Sprintf("node %d is full, so its copies cannot catch up", missing[0]),
			Remedy: fmt.Sprintf("make room there, or run `ebb drain %d`", missing[0]),
		}, true
	case len(missing) == 1 && len(cutFrom[missing[0]]) > 0:
		return c.cannotDial(c.State.Node(missing[0]), cutFrom[missing[0]]), true
	}
	return problem.Cause{
		Code:   api.ReplicaDown,
		What:   fmt.Sprintf("no current copy on %s", problem.Nodes(missing)),
		Remedy: "nothing, if the node is up or coming back: it fetches what it missed",
	}, true
}

// Status describes the cluster, as of the latest Step.
func (c *Core) Status(controller ids.Node) api.Status {
	out := c.status(controller)
	out.Problems = append(out.Problems, c.reliever.Problems(c.View)...)
	out.Problems = append(out.Problems, c.Crowded()...)
	addOldestTransaction(&out, c.View)
	for _, j := range c.State.Jobs {
		if j.Active() {
			job := c.Describe(j.Kind, j.Node)
			job.Moves = []api.Move{}
			job.Thin = []string{}
			out.Jobs = append(out.Jobs, job)
		}
	}
	return out
}

// Describe returns the status of a job, as of the latest Step.
func (c *Core) Describe(kind metadata.JobKind, node ids.Node) api.Job {
	return c.mover.Describe(c.View, kind, node)
}
