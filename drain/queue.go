package drain

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/metadata"
)

// queue lists the jobs that have not ended, as they get their turn.
func (v View) queue() []*metadata.Job {
	jobs := slices.DeleteFunc(slices.Clone(v.State.Jobs), func(j *metadata.Job) bool { return !j.Active() })
	slices.SortFunc(jobs, v.rank)
	return jobs
}

// rank compares two jobs for the queue. It is negative if a goes first.
func (v View) rank(a, b *metadata.Job) int {
	moreUrgent := v.urgency(a) - v.urgency(b)
	started := trueFirst(a.Phase == metadata.Started, b.Phase == metadata.Started)
	older := cmp.Compare(a.ID, b.ID)
	return cmp.Or(moreUrgent, started, older)
}

// byUrgency has the kinds of job that restore redundancy first, and then the one that keeps writes going.
var byUrgency = []metadata.JobKind{
	metadata.KindRescue, metadata.KindRepair, metadata.KindRelief, metadata.KindDrain, metadata.KindReassign, metadata.KindRebalance,
}

// urgency is a job's place in byUrgency. The drain of a node that is down does the work of a repair, and ranks as one.
func (v View) urgency(j *metadata.Job) int {
	if j.Kind == metadata.KindDrain && !v.State.Node(j.Node).Up {
		return slices.Index(byUrgency, metadata.KindRepair)
	}
	return slices.Index(byUrgency, j.Kind)
}

// steerable reports whether an operator chooses a job's time, rate and receivers. The job may be nil.
func steerable(j *metadata.Job) bool {
	return j != nil && (j.Kind == metadata.KindDrain || j.Kind == metadata.KindRebalance)
}

// idle reports whether a job is paused, or is scheduled for later.
func (v View) idle(j *metadata.Job) bool { return j.Paused || v.Now.Before(j.At) }

// trueFirst compares two conditions, so that one that holds sorts before one that does not.
func trueFirst(a, b bool) int { return metadata.FalseFirst(b) - metadata.FalseFirst(a) }
