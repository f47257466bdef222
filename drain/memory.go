package drain

import (
	"cmp"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// surveyHolds is how long a survey is used while the metadata stands still.
	surveyHolds = time.Second
	// noteAfter is how long a blocker must have stood before the job's receipt tells of it.
	noteAfter = time.Second
)

// jobMemory is what a Mover remembers of one job.
type jobMemory struct {
	*survey
	pacer      pacer
	replanning replanning
	// grants and waits are those of the latest step.
	grants map[copyKey]grant
	waits  map[ids.Partition]wait

	blockers []api.Problem
	// since is when each kind of blocker came up.
	since map[api.ProblemCode]time.Time
	// blocked means that nothing of the job can go on.
	blocked bool
	// turnAt is when the job last had its turn, or else was first seen.
	turnAt time.Time
}

// recall returns the memory of a job, with a survey of the view's state. Only Step keeps a memory that is new.
func (m *Mover) recall(v View, j *metadata.Job, newPlacer func() *placer) *jobMemory {
	mem := m.memories[j.ID]
	if mem == nil {
		mem = &jobMemory{turnAt: v.Now}
	}
	if mem.survey == nil || mem.outdated(v) {
		mem.survey = v.survey(j, newPlacer())
	}
	return mem
}

// setBlockers replaces the blockers, and dates each from when its kind came up.
func (mem *jobMemory) setBlockers(now time.Time, blockers []api.Problem) {
	since := map[api.ProblemCode]time.Time{}
	for i, b := range blockers {
		since[b.Code] = cmp.Or(mem.since[b.Code], now)
		blockers[i] = dated(b, since[b.Code])
	}
	mem.blockers = blockers
	mem.since = since
}

func dated(p api.Problem, since time.Time) api.Problem {
	p.Since = since.UTC().Format(time.RFC3339)
	return p
}

// blockageToNote returns the event that the job's receipt lacks, if the job has become blocked or is no longer so.
// It goes by the receipt and not by memory, so a new controller does not note a blockage twice.
func (mem *jobMemory) blockageToNote(v View) (metadata.Blockage, bool) {
	if mem.job.ID == 0 || v.idle(mem.job) || mem.blocked == mem.job.Blockage().Blocked {
		return metadata.Blockage{}, false
	}
	if !mem.blocked {
		return metadata.Blockage{}, true
	}
	if len(mem.blockers) == 0 {
		return metadata.Blockage{}, false // It only waits for the moves of another job.
	}
	first := mem.blockers[0]
	lasting := v.Now.Sub(mem.since[first.Code]) > noteAfter
	return metadata.Blockage{Blocked: true, Reason: first.Message}, lasting
}
