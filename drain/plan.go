package drain

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// Plan tries a declaration on a copy of the state, behind the jobs that there
// are, and describes each of its orders. If one cannot finish, all are refused.
// Only jobs that are new are judged: one that exists can always be steered.
func (v View) Plan(d metadata.Declare) ([]api.Job, error) {
	before := v.State
	var err error
	if v.State, _, err = before.Apply(before.Index+1, metadata.Command{Declare: &d}); err != nil {
		return nil, err
	}
	pl := v.newPlacer()
	surveys := map[metadata.JobID]*survey{}
	for _, j := range v.queue() {
		surveys[j.ID] = v.survey(j, func() *placer { return pl })
	}
	var plans []api.Job
	refused := false
	for _, o := range d.Jobs {
		j := v.State.JobFor(o.Kind, o.Node)
		s := surveys[j.ID]
		if s == nil {
			plans = append(plans, v.describeOver(o.Kind, o.Node, j))
			continue
		}
		plan := v.describe(s)
		for i, r := range plan.Receivers { // with what the jobs ahead bring them
			l := pl.byNode[ids.Node(r.Node)]
			plan.Receivers[i].DiskUseAfter = l.useAfter(l.incoming)
		}
		if o.Job == 0 {
			plan.Blockers = append(plan.Blockers, slices.Concat(s.refused, v.quorumAfter(j), v.starved(before, surveys))...)
			refused = refused || len(plan.Blockers) > 0
		} else {
			plan.Blockers = append(plan.Blockers, s.refused...)
		}
		plan.Blockers = append(plan.Blockers, v.waits(s)...)
		plans = append(plans, plan)
	}
	for i := range plans {
		if refused {
			plans[i].State, plans[i].ETASeconds = api.JobRefused, nil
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
		if s := surveys[j.ID]; j.Kind == metadata.KindDrain && s != nil && len(s.refused) > 0 {
			if pl := now.newPlacer(); len(now.survey(j, func() *placer { return pl }).refused) > 0 {
				continue
			}
			for _, p := range s.refused {
				p.Message = fmt.Sprintf("the drain of node %d could not finish: %s", j.Node, p.Message)
				problems = append(problems, p)
			}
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
		cause.Code, cause.What, cause.Remedy = api.NoReceiver, "no node would stay", "add a node with `ebb serve --join`"
	case len(staying)-len(down) <= v.State.Seats()/2:
		cause.What = fmt.Sprintf("without node %d too few nodes would be up for a metadata quorum", j.Node)
		cause.Remedy = fmt.Sprintf("start %s, or add a node", problem.Nodes(down))
	default:
		return nil
	}
	return []api.Problem{cause.Problem()}
}
