package drain

import (
	"fmt"
	"math"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// Plan describes each job of a declaration, whose specs come from Specify with the same options.
// If those give a time to finish within, Plan also divides it among the declaration's jobs.
func (v View) Plan(d *metadata.Declare, given api.JobOptions) ([]api.Job, error) {
	plans, err := v.try(*d)
	if err != nil || given.Within == "" {
		return plans, err
	}
	if err := v.shareDeadline(d.Jobs, plans); err != nil {
		return nil, err
	}
	if len(plans) == 1 {
		return plans, nil
	}
	return v.try(*d)
}

// try applies a declaration to a copy of the state, behind the jobs that there are, and describes each of its jobs.
// If one cannot finish, all are refused. Only jobs that are new are judged: one that exists can always be steered,
// but for new receivers that cannot take what is left.
func (v View) try(d metadata.Declare) ([]api.Job, error) {
	before := v.State
	if err := before.Allow(metadata.Command{Declare: &d}.Needs()); err != nil {
		return nil, err
	}
	after, _, err := before.Apply(before.Index+1, metadata.Command{Declare: &d})
	if err != nil {
		return nil, err
	}
	v.recalled = v.topSpeed()
	v.State = after
	// The jobs share one placer, so that each counts on the moves of those ahead of it.
	pl := v.newPlacer()
	jobs := v.queue()
	slices.SortStableFunc(jobs, func(a, b *metadata.Job) int { return trueFirst(!v.idle(a), !v.idle(b)) })
	pl.sketch = len(jobs) > 1
	surveys := map[metadata.JobID]*survey{}
	for _, j := range jobs {
		surveys[j.ID] = v.survey(j, pl)
	}
	var plans []api.Job
	refused := false
	for _, spec := range d.Jobs {
		j := v.State.JobFor(spec.Kind, spec.Node)
		s := surveys[j.ID]
		if s == nil {
			plans = append(plans, v.describeOver(spec.Kind, spec.Node, j))
			continue
		}
		plan := v.describe(s, math.MaxInt)
		plan.ID = uint64(spec.Job)
		for i, r := range plan.Receivers {
			d := pl.disks()[ids.Node(r.Node)]
			plan.Receivers[i].DiskUseAfter = d.useAfter(d.incoming) // This includes what other jobs bring it.
		}
		plan.Blockers = append(plan.Blockers, s.refused...)
		if isNew := spec.Job == 0; isNew {
			plan.Blockers = append(plan.Blockers, v.quorumAfter(j)...)
			plan.Blockers = append(plan.Blockers, v.starved(before, surveys)...)
			refused = refused || len(plan.Blockers) > 0
		} else if len(j.To) > 0 && !slices.Equal(j.To, before.Job(j.ID).To) {
			refused = refused || len(s.refused) > 0
		}
		plan.Blockers = append(plan.Blockers, v.waits(s)...)
		plans = append(plans, plan)
	}
	if refused {
		for i := range plans {
			plans[i].State = api.JobRefused
			plans[i].ETASeconds = nil
		}
	}
	return plans, nil
}

// waits returns what a job would wait for. It refuses nothing, since it may clear by itself.
func (v View) waits(s *survey) []api.Problem {
	var waits problem.List
	for _, c := range s.copies {
		if cause, stuck := v.obstacle(c); stuck {
			waits.Add(cause, v.State, c.ID)
			continue
		}
		for _, n := range c.Settled().Within(c.Target()) {
			if !v.State.Node(n).Leaving() && !v.alive(n) {
				waits.Add(v.absent(n), v.State, c.ID)
			}
		}
	}
	return waits.Problems()
}

// starved returns what the earlier drains would lack, if they lack nothing now.
func (v View) starved(before *metadata.State, surveys map[metadata.JobID]*survey) []api.Problem {
	var problems []api.Problem
	now := View{Now: v.Now, State: before, Board: v.Board}
	for _, j := range now.queue() {
		s := surveys[j.ID]
		wouldLack := s != nil && len(s.refused) > 0
		if j.Kind != metadata.KindDrain || !wouldLack {
			continue
		}
		lacksAlready := len(now.survey(j, now.newPlacer()).refused) > 0
		if lacksAlready {
			continue
		}
		for _, p := range s.refused {
			p.Message = fmt.Sprintf("the drain of node %d could not finish: %s", j.Node, p.Message)
			problems = append(problems, p)
		}
	}
	return problems
}

// quorumAfter refuses a drain after which the voters would lack a majority that is up.
func (v View) quorumAfter(j *metadata.Job) []api.Problem {
	if j.Kind != metadata.KindDrain {
		return nil
	}
	var down metadata.Nodes
	staying := v.State.Staying()
	for _, n := range staying {
		if !n.Up {
			down = append(down, n.ID)
		}
	}
	cause := problem.Cause{Code: api.NoQuorum}
	switch {
	case len(staying) == 0:
		cause.Code = api.NoReceiver
		cause.What = "no node would stay"
		cause.Remedy = "add a node with `ebb serve --join`"
	case len(staying)-len(down) <= v.State.Seats()/2:
		cause.What = fmt.Sprintf("without node %d too few nodes would be up for a metadata quorum", j.Node)
		cause.Remedy = fmt.Sprintf("start %s, or add a node", problem.Nodes(down))
	default:
		return nil
	}
	return []api.Problem{cause.Problem()}
}
