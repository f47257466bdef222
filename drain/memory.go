package drain

import (
	"strings"
	"sync"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// surveyHolds is how long a survey is used while the metadata stands still.
const surveyHolds = time.Second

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

// event returns what the receipt lacks of the job's being blocked, or no longer so.
func (r *jobMemory) event(v View) string {
	const blocked, unblocked = "blocked: ", "unblocked"
	was := false
	for _, e := range r.job.Events {
		was = strings.HasPrefix(e.What, blocked) || was && e.What != unblocked
	}
	switch {
	case r.job.ID == 0 || v.idle(r.job):
	case r.blocked && !was && len(r.blockers) > 0 && v.Now.Sub(r.since[r.blockers[0].Code]) > time.Second:
		return blocked + r.blockers[0].Message
	case was && !r.blocked:
		return unblocked
	}
	return ""
}
