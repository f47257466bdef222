package metadata

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/units"
)

// maxEvents bounds a job's receipt. Past it the oldest events go.
const maxEvents = 200

// JobID is never used twice, and never 0.
type JobID uint64

// Phase is how far a job has come.
type Phase string

// The phases.
const (
	Waiting   Phase = "waiting"
	Started   Phase = "started"
	Done      Phase = "done"
	Cancelled Phase = "cancelled"
)

// Job is work that moves replicas. The latest of each kind for each node is
// kept after its end, for its receipt.
type Job struct {
	ID    JobID    `json:"id"`
	Kind  JobKind  `json:"kind"`
	Node  ids.Node `json:"node"` // NoNode unless it moves replicas off one
	Phase Phase    `json:"phase"`
	Options
	// OnStop marks a drain that ends when its node starts again.
	OnStop bool `json:"on_stop,omitempty"`
	// Held is what a drain's node held when it was declared.
	Held []ids.Partition `json:"held,omitempty"`

	Declared time.Time `json:"declared"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	// DoneAt is when a drain had finished that was cancelled afterwards, which moves Ended.
	// It serves only the receipt: an older node does not keep it.
	DoneAt time.Time `json:"done_at,omitzero"`
	// BytesTotal is the backlog at the start, and Predicted how long that was to take.
	BytesTotal   int64         `json:"bytes_total,omitempty"`
	Predicted    time.Duration `json:"predicted,omitempty"`
	BytesMoved   int64         `json:"bytes_moved,omitempty"`
	Copies       int           `json:"copies,omitempty"`
	Handovers    int           `json:"handovers,omitempty"`
	LongestPause time.Duration `json:"longest_pause,omitempty"`
	// Fewest is the smallest in-sync set that a moving partition had, or -1.
	Fewest int     `json:"fewest"`
	Events []Event `json:"events,omitempty"`
}

// Options steer a job.
type Options struct {
	Rate             int64         `json:"rate,omitempty"` // 0 for move-rate, or units.Unlimited
	Within           time.Duration `json:"within,omitempty"`
	At               time.Time     `json:"at,omitzero"`
	MaxLatency       time.Duration `json:"max_latency,omitempty"`
	Exclude          Nodes         `json:"exclude,omitempty"`
	AcceptFewerRacks bool          `json:"accept_fewer_racks,omitempty"`
	Paused           bool          `json:"paused,omitempty"`
}

// Active reports whether the job has not ended.
func (j *Job) Active() bool { return j.Phase == Waiting || j.Phase == Started }

// Event is a pause, block or change of rate in the course of a job.
type Event struct {
	At   time.Time `json:"at"`
	What string    `json:"what"`
}

// Standing reports whether the job is in force. A drain that is done still keeps its node empty.
func (j *Job) Standing() bool { return j.Active() || j.Kind == KindDrain && j.Phase == Done }

// End returns when the work of a job that is over ended, and whether it was finished.
func (j *Job) End() (at time.Time, finished bool) {
	if !j.DoneAt.IsZero() {
		return j.DoneAt, true
	}
	return j.Ended, j.Phase == Done
}

func (j *Job) note(at time.Time, what string) {
	j.Events = append(slices.Clip(j.Events[max(len(j.Events)+1-maxEvents, 0):]), Event{At: at, What: what})
}

// Job returns the job with this id, or nil.
func (s *State) Job(id JobID) *Job {
	for _, j := range s.Jobs {
		if j.ID == id {
			return j
		}
	}
	return nil
}

// JobFor returns the latest job of a kind for a node, or nil.
func (s *State) JobFor(kind JobKind, node ids.Node) *Job {
	for _, j := range s.Jobs {
		if j.Kind == kind && j.Node == node {
			return j
		}
	}
	return nil
}

// Declare starts jobs, or steers those that exist, all or none.
type Declare struct {
	Jobs []JobSpec `json:"orders"`
	At   time.Time `json:"at"`
	// Staying, if given, is how many nodes were staying when the orders were
	// checked. Two drains that are each feasible may not be so together.
	Staying int `json:"staying,omitempty"`
}

// JobSpec declares one job.
type JobSpec struct {
	Kind    JobKind  `json:"kind"`
	Node    ids.Node `json:"node"`
	Options Options  `json:"options,omitzero"`
	OnStop  bool     `json:"on_stop,omitempty"`
	// Job, if given, is the job whose options are replaced. It must not have been cancelled.
	Job JobID `json:"job,omitempty"`
	// Moves are those of a rebalance or a reassignment.
	Moves []Retarget `json:"moves,omitempty"`
}

func (x *tx) declare(c Declare) *Error {
	if c.Staying != 0 && c.Staying != len(x.Staying()) {
		return Errorf(Stale, "the cluster's nodes have changed")
	}
	for _, o := range c.Jobs {
		j := x.JobFor(o.Kind, o.Node)
		standing := j != nil && j.Standing()
		switch n := x.Node(o.Node); {
		case !fitsKind(o.Kind, o.Node):
			return Errorf(Invalid, "there is no job of kind %.100q for node %d", o.Kind, o.Node)
		case o.Job != 0 && (!standing || j.ID != o.Job), o.Job == 0 && standing && o.Kind != KindReassign:
			return Errorf(Stale, "the %s has changed", o.Kind)
		case o.Node != ids.NoNode && (n == nil || n.Removed && o.Kind != KindRepair):
			return Errorf(NotFound, "there is no node %d", o.Node)
		case o.Kind == KindRepair && n.Up, o.Kind == KindRescue && (!n.Stopping || !n.Up):
			return Errorf(Stale, "node %d needs no %s", o.Node, o.Kind)
		case o.Job != 0:
			j = x.editJob(j.ID)
			j.OnStop = j.OnStop && o.OnStop // what an operator asks for outlasts a start
			j.steer(o.Options, c.At)
		case !standing:
			j = x.addJob(o, c.At)
		}
		for _, m := range o.Moves {
			if err := x.retarget(m, j.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *tx) addJob(o JobSpec, at time.Time) *Job {
	j := &Job{ID: 1, Kind: o.Kind, Node: o.Node, Phase: Waiting, Options: o.Options, OnStop: o.OnStop, Declared: at, Fewest: -1}
	if len(x.Jobs) > 0 {
		j.ID = x.Jobs[len(x.Jobs)-1].ID + 1
	}
	if o.Kind == KindDrain {
		for _, p := range x.Partitions() {
			if p.Replicas.Has(o.Node) {
				j.Held = append(j.Held, p.ID)
			}
		}
	}
	earlier := x.JobFor(o.Kind, o.Node)
	x.Jobs = append(slices.DeleteFunc(slices.Clone(x.Jobs), func(j *Job) bool { return j == earlier }), j)
	x.markNode(j)
	if o.Kind == KindDrain {
		// The drain does the repair's work, at the operator's pace.
		x.cancelJobs(at, func(j *Job) bool { return j.Kind == KindRepair && j.Node == o.Node })
	}
	return j
}

// Moves reports whether a partition is being moved by this job.
func (j *Job) Moves(p *Partition) bool { return p.Move != nil && p.Move.Job == j.ID }

// markNode keeps the node's flags in step with its job.
func (x *tx) markNode(j *Job) {
	switch j.Kind {
	case KindDrain:
		x.editNode(j.Node).Draining = j.Phase != Cancelled
	case KindRepair:
		x.editNode(j.Node).Repairing = j.Active()
	}
}

func (j *Job) steer(o Options, at time.Time) {
	if !j.Active() {
		return
	}
	switch {
	case o.Paused && !j.Paused:
		j.note(at, "paused")
	case j.Paused && !o.Paused:
		j.note(at, "resumed")
	}
	switch {
	case o.Within != j.Within && o.Within != 0:
		j.note(at, fmt.Sprintf("set to finish within %s", units.Duration(o.Within)))
	case o.Rate != j.Rate && o.Rate != 0:
		j.note(at, fmt.Sprintf("rate set to %s", units.Rate(o.Rate)))
	}
	j.Options = o
}

// Cancel ends a job, or returns a drained node to service. It is never refused.
type Cancel struct {
	Kind JobKind   `json:"kind"`
	Node ids.Node  `json:"node"`
	At   time.Time `json:"at"`
}

func (x *tx) cancel(c Cancel) {
	x.cancelJobs(c.At, func(j *Job) bool { return j.Kind == c.Kind && j.Node == c.Node })
}

func (x *tx) cancelJobs(at time.Time, which func(*Job) bool) {
	for _, j := range x.Jobs {
		if !j.Standing() || !which(j) {
			continue
		}
		j = x.editJob(j.ID)
		if j.Phase == Done {
			j.DoneAt = j.Ended
		}
		j.Phase, j.Ended, j.Held = Cancelled, at, nil
		x.markNode(j)
		// A drain of the same node goes on with what a rescue or a repair has copied.
		heir := x.JobFor(KindDrain, j.Node)
		for _, p := range x.Partitions() {
			switch {
			case !j.Moves(p):
			case heir != nil && heir.Active():
				x.change(p.ID, func(p *Partition) { p.Move = &Move{From: p.Move.From, To: p.Move.To, Job: heir.ID} })
			default:
				x.undo(p.ID)
			}
		}
	}
}

func (x *tx) jobOf(p *Partition) *Job {
	if p.Move == nil {
		return nil
	}
	return x.editJob(p.Move.Job)
}

func (x *tx) noteCopies(p *Partition) {
	if j := x.jobOf(p); j != nil && (j.Fewest < 0 || len(p.ISR) < j.Fewest) {
		j.Fewest = len(p.ISR)
	}
}

func (x *tx) noteHandover(p *Partition) {
	if j := x.jobOf(p); j != nil {
		j.Handovers++
	}
}
