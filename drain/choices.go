package drain

import (
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// choiceHoldsEach is how long choices are kept for each partition of the cluster, if that comes to more than surveyHolds.
// The model looks at every partition, so this bounds the share of its time that the controller gives to a job that cannot go on.
const choiceHoldsEach = 200 * time.Microsecond

// choices are the model's latest answers for one job's vacancies. The zero value has none.
type choices struct {
	byPartition map[ids.Partition]choice
	// refused puts the refusals among them into words.
	refused []api.Problem
	// placed means that some vacancy has found a node.
	placed bool
	sketch bool

	index     uint64
	at, until time.Time
}

// choice is the answer for a partition that had some target.
type choice struct {
	placement.Outcome
	was metadata.Nodes
	old ids.Node
}

// choose asks the model. The placer takes the answers as made.
func (v View) choose(j *metadata.Job, vacancies []vacancy, pl *placer) choices {
	if len(vacancies) == 0 {
		return choices{}
	}
	partitions := 0
	for _, t := range v.State.Topics {
		partitions += len(t.Partitions)
	}
	cs := choices{
		byPartition: make(map[ids.Partition]choice, len(vacancies)),
		sketch:      pl.sketch,
		index:       v.State.Index,
		at:          v.Now,
		until:       v.Now.Add(max(surveyHolds, time.Duration(partitions)*choiceHoldsEach)),
	}
	refused := refusals{job: j}
	for i, outcome := range pl.replace(j, vacancies) {
		vac := vacancies[i]
		cs.byPartition[vac.ID] = choice{Outcome: outcome, was: pl.target(vac.Partition), old: vac.old}
		switch {
		case outcome.Refusal == nil:
			cs.placed = true
			pl.note(vac.Partition, outcome.Replicas)
		case !v.keepsReceiver(j, vac):
			refused.add(pl, vac.Partition, outcome.Refusal)
		}
	}
	cs.refused = refused.problems(pl)
	return cs
}

// keepsReceiver reports whether a move that finds no other receiver waits for the one that it has.
func (v View) keepsReceiver(j *metadata.Job, vac vacancy) bool {
	return j.Moves(vac.Partition) && !barred(j.Options, v.State.Node(vac.old))
}

// answer reports whether the choices are for just these vacancies.
func (cs choices) answer(vacancies []vacancy) bool {
	unanswered := func(vac vacancy) bool {
		c, ok := cs.byPartition[vac.ID]
		return !ok || c.old != vac.old || !slices.Equal(c.was, vac.Target())
	}
	return len(vacancies) == len(cs.byPartition) && !slices.ContainsFunc(vacancies, unanswered)
}

// expired reports whether the model must be asked again. Old choices and sketches are good enough to be shown, but not to be proposed.
func (cs choices) expired(v View, mayPropose bool) bool {
	recent := cs.index == v.State.Index && v.Now.Sub(cs.at) <= surveyHolds
	unfit := mayPropose && cs.placed && (cs.sketch || !recent)
	return len(cs.byPartition) > 0 && (v.Now.After(cs.until) || unfit)
}
