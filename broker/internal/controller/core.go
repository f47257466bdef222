// Package controller is the controller: the work that only the leader of the
// metadata quorum does. It fences silent nodes, elects where the metadata alone
// cannot, keeps the quorum's seats filled, declares repairs, drives the drain
// package's mover, and answers operators.
//
// Core decides, and is pure. Controller is its shell on every node: it sends
// heartbeats, hears them, and finds the node that can answer a question.
package controller

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// warmUp is how long a controller that is new, or has itself stood still,
	// listens before it takes silence for an absence.
	warmUp = time.Second
	// electionWait is how long an election by the longest log waits for the candidates that are down.
	electionWait = 2 * time.Second
)

// Core is a reconcile loop's body: it compares the committed state with what
// it hears, and says what to do. A new one carries on where another stopped.
type Core struct {
	drain.View
	mover drain.Mover

	term                   uint64
	elected, awake, latest time.Time
	// met is when each node's current run was first seen in the state.
	met map[ids.Node]meeting
	// cuts is since when each has been reported.
	cuts map[cut]time.Time
	// behind is where each node stands that lacks some of the metadata.
	behind map[ids.Node]lag
	// leaderless is since when each partition without a leader has had a candidate.
	leaderless map[ids.Partition]time.Time
	scanned    uint64
	// settled is the index of the latest state that the mover has taken a step on.
	settled uint64
	marked  time.Time
}

type meeting struct {
	incarnation ids.Incarnation
	at          time.Time
}

// NewCore returns a core that listens to a board.
func NewCore(board *heartbeat.Board) *Core { return &Core{View: drain.View{Board: board}} }

// Seat is what the quorum knows of itself on its leader.
type Seat struct {
	Node     ids.Node
	Term     uint64
	CaughtUp func(ids.Member) bool
	// Listened means that heartbeats were taken in all the time since the last step, however long ago that was.
	Listened bool
}

// Decision is what to do now.
type Decision struct {
	drain.Step
	// Transfer is the member to hand the controller's role to, or 0.
	Transfer ids.Member
}

// Step is called on the quorum's leader, often, and with the outcome of the last Decision in the state.
func (c *Core) Step(now time.Time, state *metadata.State, seat Seat) Decision {
	if seat.Term != c.term {
		*c = Core{View: c.View, term: seat.Term, elected: now, met: map[ids.Node]meeting{}}
	}
	if c.latest.IsZero() || now.Sub(c.latest) > warmUp && !seat.Listened {
		c.awake = now
	}
	c.Now, c.State, c.latest = now, state, now
	c.noteCuts()
	c.noteLags()
	if commands := c.liveness(); len(commands) > 0 {
		return Decision{Step: drain.Step{Commands: commands}}
	}
	var d Decision
	if c.warm() {
		d.Step, c.settled = c.mover.Step(c.View), state.Index
		d.Commands = append(d.Commands, c.upkeep()...)
	}
	if elections := c.elections(); len(elections) > 0 {
		d.Commands = append(d.Commands, metadata.Command{Elect: elections})
	}
	d.Commands = append(d.Commands, c.disproofs()...)
	d.Commands = append(d.Commands, c.marks()...)
	var change *metadata.Seat
	if change, d.Transfer = c.seating(seat); change != nil {
		d.Commands = append(d.Commands, metadata.Command{Seat: change})
	}
	return d
}

// warm reports whether the board can be planned on: every node that is up has
// been heard, or has had the time.
func (c *Core) warm() bool {
	return !slices.ContainsFunc(c.State.Nodes, func(n *metadata.Node) bool {
		return n.Up && c.Board.Node(n.ID).Incarnation != n.Incarnation && c.Now.Sub(c.met[n.ID].at) < warmUp
	})
}

// liveness fences the nodes that are silent, plainly gone or out of reach, all in
// one command, and unfences those that speak again and can be reached.
func (c *Core) liveness() []metadata.Command {
	var commands []metadata.Command
	fence := &metadata.Fence{At: c.Now}
	for _, n := range c.State.Members() {
		if c.met[n.ID].incarnation != n.Incarnation {
			c.met[n.ID] = meeting{n.Incarnation, c.Now}
		}
		heard, last := c.Board.Node(n.ID), c.met[n.ID].at
		if heard.Incarnation == n.Incarnation {
			last = heard.At
		}
		silent := c.Now.Sub(last) > c.State.Settings.SessionTimeout && c.Now.Sub(c.awake) > warmUp
		gone := heard.Gone == n.Incarnation
		outOfReach := n.Up && c.unreachable(n, c.State.Settings.SessionTimeout) && !c.indispensable(n)
		speaksAgain := !gone && heard.Incarnation == n.Incarnation && c.Now.Sub(last) < warmUp/2
		switch {
		case n.Up && (gone || silent || outOfReach):
			fence.Nodes = append(fence.Nodes, metadata.Fenced{Process: n.Process(), Last: c.Board.Figures(n)})
		case n.Up:
			if deposition := c.depose(n); deposition != nil {
				commands = append(commands, metadata.Command{Damaged: deposition})
			}
		case !n.Stopping && speaksAgain && !c.unreachable(n, 0):
			commands = append(commands, metadata.Command{Unfence: new(n.Process())})
		}
	}
	if len(fence.Nodes) > 0 {
		commands = append(commands, metadata.Command{Fence: fence})
	}
	return commands
}

// elections picks the longest log where every candidate has restarted.
func (c *Core) elections() []metadata.Election {
	if c.scanned == c.State.Index && len(c.leaderless) == 0 {
		return nil
	}
	c.scanned = c.State.Index
	var elections []metadata.Election
	leaderless := map[ids.Partition]time.Time{}
	for _, p := range c.State.Partitions() {
		if p.Leader != ids.NoNode || len(c.State.Candidates(p)) == 0 {
			continue
		}
		leaderless[p.ID] = cmp.Or(c.leaderless[p.ID], c.Now)
		if longest := c.compare(p, leaderless[p.ID]); len(longest) > 0 && len(shorter(p, longest)) == 0 {
			elections = append(elections, metadata.Election{Partition: p.ID, Version: p.Version, Leader: c.State.Best(p, longest)})
		}
	}
	c.leaderless = leaderless
	return elections
}

// compare returns the longest copies of a partition that has had a candidate
// since some time, or none while there are others to wait for.
func (c *Core) compare(p *metadata.Partition, since time.Time) metadata.Nodes {
	longest, heard := c.longest(p)
	waitedForTheRest := heard == len(c.State.Candidates(p)) && c.Now.Sub(since) > electionWait
	if heard == len(p.Complete()) || waitedForTheRest && !p.Unproven {
		return longest
	}
	return nil
}

func (c *Core) longest(p *metadata.Partition) (longest metadata.Nodes, heard int) {
	var best heartbeat.Log
	for _, n := range c.State.Candidates(p) {
		log, ok := c.Board.Node(n).Log(p)
		if !ok || !c.State.IsLatest(c.Board.Node(n).Process) {
			continue
		}
		heard++
		switch order := cmp.Or(cmp.Compare(log.LastEpoch, best.LastEpoch), cmp.Compare(log.End, best.End)); {
		case longest == nil || order > 0:
			best, longest = log, metadata.Nodes{n}
		case order == 0:
			longest = append(longest, n)
		}
	}
	return longest, heard
}

// overdue reports whether a node has been away for longer than repair-after.
// The whole cluster may have been, so a new controller first lets it start.
func (c *Core) overdue(n *metadata.Node) bool {
	s := c.State.Settings
	return !n.Up && c.Now.Sub(n.DownSince) > s.RepairAfter && (n.Repairing || c.Now.Sub(c.elected) > min(s.SessionTimeout, s.RepairAfter))
}

// upkeep declares the jobs that nobody asks for.
func (c *Core) upkeep() []metadata.Command {
	var commands []metadata.Command
	declare := func(o metadata.JobSpec) {
		commands = append(commands, metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{o}, At: c.Now}})
	}
	for _, n := range c.State.Nodes {
		// A drain does a repair's work, but not while it is paused or yet to start.
		j := c.State.JobFor(metadata.KindDrain, n.ID)
		draining := n.Draining && !j.Paused && !c.Now.Before(j.At)
		if c.overdue(n) && !n.Repairing && !n.Removed && !draining && c.State.Holds(n.ID) {
			declare(metadata.JobSpec{Kind: metadata.KindRepair, Node: n.ID})
		}
	}
	// The offsets topic follows the number of nodes. Drains shrink it, and this grows it.
	factor := c.State.DefaultFactor()
	thin := func(p *metadata.Partition) bool { return len(p.Target()) < factor }
	if t := c.State.Topic(metadata.OffsetsTopic); t != nil && slices.ContainsFunc(t.Partitions, thin) {
		moves, _ := c.Resize(t, factor) // what finds no receiver now is tried again
		if moves = slices.DeleteFunc(moves, func(m metadata.Retarget) bool { return t.Partitions[m.Partition.Index].Move != nil }); len(moves) > 0 {
			declare(metadata.JobSpec{Kind: metadata.KindReassign, Node: ids.NoNode, Moves: moves})
		}
	}
	return commands
}
