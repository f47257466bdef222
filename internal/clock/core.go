// Package clock gives a node the time by which it may delete.
//
// The wall clock will not do: it can be wrong from the start, and it can jump.
// So a node keeps time by its monotonic clock, sets that by a vote among a few
// nodes, and remembers each step that this takes. A step is never counted as
// time that has passed, and downtime only if another node's clock confirms it.
//
// Core has no goroutine, clock or I/O. Clock is a Core for concurrent use.
package clock

import (
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

const (
	// Tolerance is how far two clocks may be apart and still agree.
	Tolerance = 5 * time.Second
	// Probation is how long a jump must last before a node believes it with no other clock to ask.
	Probation = 10 * time.Minute
	// SlowestAnswer is the longest round trip whose answer is used. It errs by at most half of that.
	SlowestAnswer = 2 * time.Second
	// slack is how far the vote may move before the stamps follow, so that the noise of round trips makes no steps.
	slack = time.Second
)

// Reading is what a node says of its own clock. It holds nothing that the node
// has heard from others, or one wrong clock could get several votes.
type Reading struct {
	Wall time.Time `json:"wall"`
	// Steady is Wall without a jump that the node does not believe yet.
	Steady time.Time `json:"steady"`
}

// Core is one node's knowledge of the time. Its methods take mono, the
// monotonic time since NewCore. Each clock is kept as its origin, which is what
// it would have shown when mono was 0, and which changes only if the clock jumps.
type Core struct {
	own Reading
	// jumpedAt is when own.Wall last agreed with own.Steady.
	jumpedAt time.Duration
	others   map[ids.Node]Reading

	// The true time lies between early and late, unless half of the clocks are wrong.
	early, late time.Time
	// stamps follows late. Every change to it is in steps.
	stamps time.Time
	steps  steps
	// uptime is how long the node had run before this Core.
	uptime time.Duration

	// voted is false until the first Tick.
	voted bool
	// hasPast means that the node has an earlier process to hold its clock against.
	hasPast bool
	// unheard means that it has witnesses, and that none has answered this process.
	unheard bool
}

// NewCore starts from the wall clock and from what an earlier process remembered, which may be the zero Memory.
func NewCore(wall time.Time, past Memory) *Core {
	wall = wall.Round(0)
	c := &Core{
		own:     Reading{Wall: wall, Steady: wall},
		others:  map[ids.Node]Reading{},
		steps:   slices.Clone(past.Steps),
		uptime:  past.Uptime,
		hasPast: !past.Last.IsZero(),
	}
	if wall.Before(past.Steady) {
		c.own.Steady = past.Steady // The clock has jumped back while the node was down.
	}
	if c.hasPast {
		gap := c.own.Steady.Sub(past.Last)
		c.steps = c.steps.add(Step{At: c.uptime, Size: gap, Downtime: gap > 0 && !past.Unheard})
	}
	c.early, c.late, c.stamps = c.own.Steady, c.own.Steady, c.own.Steady
	return c
}

// Read answers another node's question for the time.
func (c *Core) Read(mono time.Duration) Reading { return c.own.add(mono) }

func (r Reading) add(d time.Duration) Reading {
	return Reading{Wall: r.Wall.Add(d), Steady: r.Steady.Add(d)}
}

// Hear takes a witness's answer. It counts from the next Tick until the node is no longer a witness.
func (c *Core) Hear(node ids.Node, r Reading, asked, answered time.Duration) {
	if answered-asked <= SlowestAnswer {
		c.others[node] = r.add(-(asked + answered) / 2)
	}
}

// Tick takes the wall clock and the nodes whose clocks count, and holds the vote.
func (c *Core) Tick(mono time.Duration, wall time.Time, witnesses []ids.Node) {
	maps.DeleteFunc(c.others, func(node ids.Node, _ Reading) bool { return !slices.Contains(witnesses, node) })
	c.own.Wall = wall.Round(0).Add(-mono)
	if c.believesWall(mono) {
		c.own.Steady = c.own.Wall
		c.jumpedAt = mono
	}

	votes := []time.Time{c.own.Steady}
	for _, r := range c.others {
		votes = append(votes, r.Steady)
	}
	slices.SortFunc(votes, time.Time.Compare)
	c.early = votes[(len(votes)-1)/2]
	c.late = votes[len(votes)/2]
	c.voted = true
	c.unheard = len(witnesses) > 0 && len(c.others) == 0

	if size := c.late.Sub(c.stamps); size.Abs() > slack {
		c.steps = c.steps.add(Step{At: c.uptime + mono, Size: size})
		c.stamps = c.late
	}
	if confirmed := len(votes) > 1 && agree(c.early, c.late); confirmed {
		c.steps = c.steps.withoutDowntime()
	}
}

func agree(a, b time.Time) bool { return a.Sub(b).Abs() <= Tolerance }

// believesWall reports whether the wall clock has not jumped, or else whether the jump counts as right.
func (c *Core) believesWall(mono time.Duration) bool {
	if agree(c.own.Wall, c.own.Steady) {
		return true
	}
	forJump, against := c.support(c.own.Wall), c.support(c.own.Steady)
	undisputed := against == 0 && mono-c.jumpedAt >= Probation
	return forJump > against || undisputed
}

// support counts the witnesses whose wall clocks agree with an origin.
func (c *Core) support(origin time.Time) (count int) {
	for _, r := range c.others {
		if agree(r.Wall, origin) {
			count++
		}
	}
	return count
}

// Stamp is the time with which to date an arrival. Where clocks disagree it errs late.
func (c *Core) Stamp(mono time.Duration) time.Time { return c.stamps.Add(mono) }

// Reached is the time against which to hold a limit on age: whatever has a
// Stamp more than age before it is really that old. It errs early, and is the
// zero Time while nothing is known. A step holds it back only for age, since
// by then all that was stamped before the step has come of age anyway.
func (c *Core) Reached(mono, age time.Duration) time.Time {
	age = max(age, 0)
	unchecked := c.unheard && !c.hasPast
	onProbation := unchecked && mono < min(age, Probation)
	if !c.voted || onProbation {
		return time.Time{}
	}
	origin := c.stamps.Add(-c.steps.gainedSince(c.uptime + mono - age))
	if c.early.Before(origin) {
		origin = c.early
	}
	// A clock that has gone back may be right, and only other clocks can say that it is not.
	if len(c.others) == 0 && c.own.Wall.Before(origin) {
		origin = c.own.Wall
	}
	return origin.Add(mono)
}

// Memory is what the next process should start from.
func (c *Core) Memory(mono time.Duration) Memory {
	return Memory{
		Last:    c.Stamp(mono),
		Steady:  c.Read(mono).Steady,
		Uptime:  c.uptime + mono,
		Steps:   slices.Clone(c.steps),
		Unheard: c.unheard,
	}
}
