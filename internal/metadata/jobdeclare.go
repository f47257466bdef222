package metadata

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/units"
)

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
