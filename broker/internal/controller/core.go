// Package controller does the work that only the leader of the metadata
// quorum may do. It fences silent nodes, elects where the metadata alone
// cannot, keeps the quorum's seats filled, declares repairs, drives the drain
// package's mover, and answers operators.
//
// Core decides, and is pure. Controller is its shell on every node: it sends
// heartbeats, hears them, and finds the node that can answer a question.
package controller

import (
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
	mover    drain.Mover
	reliever drain.Reliever

	term uint64
	// elected is when the term's first step was taken, and latest when the last one was.
	elected, latest time.Time
	// awake is since when the controller has listened without a break.
	awake time.Time
	// met is when each node's latest incarnation was first seen in the state.
	met map[ids.Node]meeting
	// cuts is since when each cut has been reported.
	cuts map[cut]time.Time
	// behind is where each node stands that lacks some of the metadata.
	behind map[ids.Node]lag
	// leaderless is since when each partition without a leader has had a candidate.
	leaderless map[ids.Partition]time.Time
	// scanned is the index of the latest state that was searched for such partitions.
	scanned uint64
	// settled is the index of the latest state that the mover has taken a step on.
	settled uint64
	// marked is when marks were last proposed.
	marked time.Time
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
	stoodStill := now.Sub(c.latest) > warmUp && !seat.Listened
	if c.latest.IsZero() || stoodStill {
		c.awake = now
	}
	c.Now = now
	c.State = state
	c.latest = now
	c.noteCuts()
	c.noteLags()
	commands := c.liveness()
	if len(commands) > 0 {
		return Decision{Step: drain.Step{Commands: commands}}
	}
	var d Decision
	if c.warm() {
		d.Step = c.mover.Step(c.View)
		c.settled = state.Index
		d.Commands = append(d.Commands, c.upkeep()...)
	}
	elections := c.elections()
	if len(elections) > 0 {
		d.Commands = append(d.Commands, metadata.Command{Elect: elections})
	}
	d.Commands = append(d.Commands, c.disproofs()...)
	d.Commands = append(d.Commands, c.marks()...)
	change, heir := c.seating(seat)
	d.Transfer = heir
	if change != nil {
		d.Commands = append(d.Commands, metadata.Command{Seat: change})
	}
	return d
}
