package drain

import (
	"sync"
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
	pacer  pacer
	grants map[grantKey]grant
	waits  map[ids.Partition]wait

	blockers []api.Problem
	since    map[api.ProblemCode]time.Time
	// blocked means that nothing of the job can go on.
	blocked bool
	// turnAt is when the job last had its turn, or else was first seen.
	turnAt time.Time
}

func (m *Mover) remember(v View, j *metadata.Job, newPlacer func() *placer) *jobMemory {
	r := m.memories[j.ID]
	if r == nil {
		r = &jobMemory{turnAt: v.Now}
	}
	if r.survey == nil || r.index != v.State.Index || j.ID != 0 && v.Now.Sub(r.at) > surveyHolds {
		r.survey = v.survey(j, sync.OnceValue(newPlacer))
	}
	return r
}

func (r *jobMemory) setBlockers(now time.Time, blockers []api.Problem) {
	since := map[api.ProblemCode]time.Time{}
	for i, b := range blockers {
		if since[b.Code] = r.since[b.Code]; since[b.Code].IsZero() {
			since[b.Code] = now
		}
		blockers[i] = dated(b, since[b.Code])
	}
	r.blockers, r.since = blockers, since
}

func dated(p api.Problem, since time.Time) api.Problem {
	p.Since = since.UTC().Format(time.RFC3339)
	return p
}

// blockageToNote returns the event that the job's receipt lacks, if the job has become blocked or is no longer so.
// It goes by the receipt and not by memory, so a new controller does not note a blockage twice.
func (r *jobMemory) blockageToNote(v View) (metadata.Blockage, bool) {
	if r.job.ID == 0 || v.idle(r.job) || r.blocked == r.job.Blockage().Blocked {
		return metadata.Blockage{}, false
	}
	if !r.blocked {
		return metadata.Blockage{}, true
	}
	if len(r.blockers) == 0 {
		return metadata.Blockage{}, false // It only waits for the moves of another job.
	}
	first := r.blockers[0]
	lasting := v.Now.Sub(r.since[first.Code]) > noteAfter
	return metadata.Blockage{Blocked: true, Reason: first.Message}, lasting
}
