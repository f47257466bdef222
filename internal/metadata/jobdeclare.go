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
	Jobs []JobSpec `json:"orders"` // The key is the one that the first release stored.
	At   time.Time `json:"at"`
	// Staying, if given, is how many nodes were staying when the specs were
	// checked. Two drains that are each feasible may not be so together.
	Staying int `json:"staying,omitempty"`
	// Expect, if given, has the jobs as the operator saw them. The command is refused if one has changed.
	Expect []Expectation `json:"expect,omitempty"`
}

// JobSpec declares one job.
type JobSpec struct {
	Kind    JobKind  `json:"kind"`
	Node    ids.Node `json:"node"`
	Options Options  `json:"options,omitzero"`
	OnStop  bool     `json:"on_stop,omitempty"`
	// Job, if given, is the job whose options are replaced. It must not have been cancelled.
	Job JobID `json:"job,omitempty"`
	// Moves are those of a rebalance, a relief or a reassignment.
	Moves []Retarget `json:"moves,omitempty"`
}

func (x *tx) declare(c Declare) *Error {
	if err := x.Meets(c.Expect); err != nil {
		return err
	}
	if c.Staying != 0 && c.Staying != len(x.Staying()) {
		return Errorf(Stale, "the cluster's nodes have changed")
	}
	for _, spec := range c.Jobs {
		if err := x.checkSpec(spec); err != nil {
			return err
		}
		j := x.JobFor(spec.Kind, spec.Node)
		switch {
		case spec.Job != 0:
			j = x.editJob(j.ID)
			j.OnStop = j.OnStop && spec.OnStop // What an operator asks for outlasts a start.
			j.steer(spec.Options, c.At)
		case j == nil || !j.Standing():
			j = x.addJob(spec, c.At)
		}
		for _, m := range spec.Moves {
			if err := x.retarget(m, j.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkSpec refuses a spec that makes no sense, or that the state has overtaken.
func (x *tx) checkSpec(spec JobSpec) *Error {
	if !fitsKind(spec.Kind, spec.Node) {
		return Errorf(Invalid, "there is no job of kind %.100q for node %d", spec.Kind, spec.Node)
	}
	var standing JobID
	if j := x.JobFor(spec.Kind, spec.Node); j != nil && j.Standing() {
		standing = j.ID
	}
	// All reassignments are one job, to which a spec may add its moves without naming it.
	addsMoves := spec.Kind == KindReassign && spec.Job == 0
	if spec.Job != standing && !addsMoves {
		return Errorf(Stale, "the %s has changed", spec.Kind)
	}
	if spec.Node == ids.NoNode {
		return nil
	}
	n := x.Node(spec.Node)
	tooLate := n != nil && n.Removed && spec.Kind != KindRepair
	if n == nil || tooLate {
		return Errorf(NotFound, "there is no node %d", spec.Node)
	}
	aboutToStop := n.Up && n.Stopping
	needlessRepair := spec.Kind == KindRepair && n.Up
	needlessRescue := spec.Kind == KindRescue && !aboutToStop
	if needlessRepair || needlessRescue {
		return Errorf(Stale, "node %d needs no %s", spec.Node, spec.Kind)
	}
	return nil
}

// addJob starts a job, in place of the last one of its kind for its node.
func (x *tx) addJob(spec JobSpec, at time.Time) *Job {
	j := &Job{
		ID:       1,
		Kind:     spec.Kind,
		Node:     spec.Node,
		Phase:    Waiting,
		Options:  spec.Options,
		OnStop:   spec.OnStop,
		Declared: at,
		Fewest:   -1,
	}
	if len(x.Jobs) > 0 {
		j.ID = x.Jobs[len(x.Jobs)-1].ID + 1
	}
	if spec.Kind == KindDrain {
		for _, p := range x.Partitions() {
			if p.Replicas.Has(spec.Node) {
				j.Held = append(j.Held, p.ID)
			}
		}
	}
	earlier := x.JobFor(spec.Kind, spec.Node)
	x.Jobs = append(slices.DeleteFunc(slices.Clone(x.Jobs), func(j *Job) bool { return j == earlier }), j)
	x.markNode(j)
	if spec.Kind == KindDrain {
		// The drain does the repair's work, at the operator's pace.
		x.cancelJobs(at, func(j *Job) bool { return j.Kind == KindRepair && j.Node == spec.Node })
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

// steer replaces the options of a job that has not ended, and notes the changes that its receipt shows.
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

// Cancel ends a job, or returns a drained node to service. Without Expect it is never refused.
type Cancel struct {
	Kind JobKind   `json:"kind"`
	Node ids.Node  `json:"node"`
	At   time.Time `json:"at"`
	// Expect, if given, names the jobs in the place of Kind and Node. All are cancelled, or none if one has changed.
	Expect []Expectation `json:"expect,omitempty"`
}

func (x *tx) cancel(c Cancel) *Error {
	if err := x.Meets(c.Expect); err != nil {
		return err
	}
	x.cancelJobs(c.At, c.names)
	return nil
}

func (c Cancel) names(j *Job) bool {
	if len(c.Expect) == 0 {
		return j.Kind == c.Kind && j.Node == c.Node
	}
	return slices.ContainsFunc(c.Expect, func(e Expectation) bool { return e.Job == j.ID })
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
		j.Phase = Cancelled
		j.Ended = at
		j.Held = nil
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
