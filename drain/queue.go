package drain

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/metadata"
)

func (v View) queue() []*metadata.Job {
	jobs := slices.DeleteFunc(slices.Clone(v.State.Jobs), func(j *metadata.Job) bool { return !j.Active() })
	slices.SortFunc(jobs, v.rank)
	return jobs
}

// rank orders the queue of jobs: those that restore redundancy go first.
func (v View) rank(a, b *metadata.Job) int {
	class := func(j *metadata.Job) int {
		if j.Kind == metadata.KindDrain && !v.State.Node(j.Node).Up {
			return 1
		}
		return slices.Index([]metadata.JobKind{metadata.KindRescue, metadata.KindRepair, metadata.KindDrain, metadata.KindReassign, metadata.KindRebalance}, j.Kind)
	}
	return cmp.Or(class(a)-class(b), metadata.FalseFirst(a.Phase != metadata.Started)-metadata.FalseFirst(b.Phase != metadata.Started), cmp.Compare(a.ID, b.ID))
}

func (v View) idle(j *metadata.Job) bool { return j.Paused || v.Now.Before(j.At) }
