package drain

import (
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// stages has the stage of each state that a stored job is shown in.
var stages = map[api.JobState]metadata.Stage{
	api.JobNone:      metadata.StageNone,
	api.JobScheduled: metadata.StageUnderWay,
	api.JobQueued:    metadata.StageUnderWay,
	api.JobRunning:   metadata.StageUnderWay,
	api.JobBlocked:   metadata.StageUnderWay,
	api.JobPaused:    metadata.StagePaused,
	api.JobDone:      metadata.StageDone,
	api.JobCancelled: metadata.StageCancelled,
}

// Expect turns the jobs that an action was meant for into what the metadata checks, and refuses the action if the state
// has left them behind already. Unless seen is nil, it must name each of the nodes, since a rack may have gained one.
func Expect(
	state *metadata.State, kind metadata.JobKind, nodes metadata.Nodes, seen []api.Expectation,
) ([]metadata.Expectation, *metadata.Error) {
	if seen == nil {
		return nil, nil
	}
	if len(seen) == 0 {
		return nil, metadata.Errorf(metadata.Invalid, "expect names no job")
	}
	var expected []metadata.Expectation
	for _, job := range seen {
		e, err := expectation(state, kind, job)
		if err != nil {
			return nil, err
		}
		expected = append(expected, e)
	}
	for _, n := range nodes {
		if !slices.ContainsFunc(expected, func(e metadata.Expectation) bool { return e.Node == n }) {
			return nil, metadata.Errorf(metadata.Conflict, "node %d is not among those that this was meant for, so nothing was changed", n)
		}
	}
	return expected, state.Meets(expected)
}

func expectation(state *metadata.State, kind metadata.JobKind, job api.Expectation) (metadata.Expectation, *metadata.Error) {
	stage, stored := stages[job.State]
	e := metadata.Expectation{Kind: kind, Node: ids.NoNode, Job: metadata.JobID(job.ID), Stage: stage}
	switch {
	case !stored:
		return e, metadata.Errorf(metadata.Invalid, "a job cannot be expected in the state %.40q; give the state that its status shows", job.State)
	case job.ID == 0 && stage != metadata.StageNone:
		return e, metadata.Errorf(metadata.Invalid, "a job that is expected to be %s needs its id, which its status shows", job.State)
	case kind != metadata.KindDrain:
		return e, nil
	}
	e.Node = ids.Node(job.Node)
	_, missing := state.Member(e.Node)
	return e, missing
}
