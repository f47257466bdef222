package drain

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// surveyHolds is how long a survey is used while the metadata stands still.
	surveyHolds = time.Second
	// lineHoldsEach is how long a line is used for each copy in it, if that comes to more. So to look at
	// all of a job again takes the same share of the controller's time, however large the job is.
	lineHoldsEach = 200 * time.Microsecond
	// noteAfter is how long a blocker must have stood before the job's receipt tells of it.
	noteAfter = time.Second
)

// jobMemory is what a Mover remembers of one job.
type jobMemory struct {
	*survey
	stale staleness
	// surveyedUntil is when all of the job is to be surveyed again.
	surveyedUntil time.Time
	choices       choices
	// dormant means that steps pass the job over, and so it is surveyed only when someone asks.
	dormant bool

	opening    opening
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

// recall returns the memory of a job.
func (m *Mover) recall(v View, j *metadata.Job) *jobMemory {
	mem := m.memories[j.ID]
	if mem == nil {
		mem = &jobMemory{survey: &survey{}, stale: overtaken, turnAt: v.Now}
		m.memories[j.ID] = mem
	}
	mem.job = j
	return mem
}

// review brings the survey up to date, and looks at no more than that needs.
func (mem *jobMemory) review(v View, pl *placer, mayPropose bool) {
	j := mem.job
	pl.sketch = !mayPropose
	aged := v.Now.After(mem.surveyedUntil)
	if mem.choices.expired(v, mayPropose) {
		mem.choices = choices{}
		aged = true
	}
	switch {
	case mem.stale == overtaken:
		mem.surveyAll(v, v.concerned(j), pl)
	case aged:
		mem.surveyAll(v, v.stillConcerned(j, slices.Concat(mem.concerned, mem.line.all())), pl)
	default:
		mem.surveyFront(v, pl)
	}
	mem.stale = upToDate
}

func (mem *jobMemory) surveyAll(v View, concerned []*metadata.Partition, pl *placer) {
	concerned = v.thinnestFirst(concerned)
	if vacancies := v.vacancies(mem.job, concerned, pl); !mem.choices.answer(vacancies) {
		mem.choices = v.choose(mem.job, vacancies, pl)
	}
	mem.survey = v.surveyWith(mem.job, concerned, mem.choices)
	mem.surveyedUntil = v.Now.Add(max(surveyHolds, time.Duration(len(mem.copies))*lineHoldsEach))
}

// surveyFront surveys the partitions that are not in line, if they have changed or others join them.
func (mem *jobMemory) surveyFront(v View, pl *placer) {
	called := mem.line.callUp()
	if mem.stale == upToDate && len(called) == 0 {
		return
	}
	rest := mem.line
	front := v.thinnestFirst(v.stillConcerned(mem.job, slices.Concat(mem.concerned, called)))
	if !mem.choices.answer(v.vacancies(mem.job, front, pl)) {
		// What has opened a vacancy may have opened others, and the model is to see them together.
		mem.surveyAll(v, append(front, v.stillConcerned(mem.job, rest.all())...), pl)
		return
	}
	mem.survey = v.surveyWith(mem.job, front, mem.choices)
	mem.line = rest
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
