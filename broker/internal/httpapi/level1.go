package httpapi

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// submitAtLevel1 does here what a controller of level 1 would leave out without a word.
func (s *server) submitAtLevel1(ctx context.Context, request controller.Request) ([]api.Job, error) {
	if refusal := drain.CheckOptions(request.Options, time.Now()); refusal != nil {
		return nil, refusal
	}
	// This node may not have heard of the finish yet.
	state, err := s.freshState(ctx)
	switch {
	case err != nil:
		return nil, err
	case state.Level.Has(release.Expectations):
		return s.Controller.Submit(ctx, request)
	case len(request.Options.To) > 0:
		return nil, state.TooLow("naming a drain's receivers", release.Placement.Level())
	case len(request.Topics) > 0:
		return nil, state.TooLow("changing the replicas of several topics together", release.Placement.Level())
	}
	expected, refusal := drain.Expect(state, request.Kind, request.Nodes, request.Options.Expect)
	if refusal != nil {
		return nil, refusal
	}
	request.Options.Expect = nil
	if len(expected) > 0 && !request.Options.DryRun {
		specs, refusal := drain.View{Now: time.Now(), State: state}.Specify(request.Kind, request.Nodes, request.Options)
		if refusal != nil {
			return nil, refusal
		}
		startsOne := slices.ContainsFunc(specs, func(spec metadata.JobSpec) bool { return spec.Job == 0 })
		switch {
		case startsOne:
		case request.Options.Within != "":
			return nil, state.TooLow("giving a job a new deadline only if it is as expected", release.Expectations.Level())
		default:
			return s.steerAtLevel1(ctx, specs)
		}
	}
	jobs, err := s.Controller.Submit(ctx, request)
	for i := 0; i < len(jobs) && err == nil; i++ {
		jobs[i], err = s.identify(ctx, jobs[i])
	}
	return jobs, err
}

// steerAtLevel1 goes past the controller, which would start a new job in the place of one that has just been cancelled.
// The metadata of every level refuses a spec whose job no longer stands.
func (s *server) steerAtLevel1(ctx context.Context, specs []metadata.JobSpec) ([]api.Job, error) {
	if _, err := s.propose(ctx, metadata.Command{Declare: &metadata.Declare{Jobs: specs, At: time.Now()}}); err != nil {
		return nil, err
	}
	var jobs []api.Job
	for _, spec := range specs {
		job, err := s.identified(ctx, spec.Kind, spec.Node)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// cancelAtLevel1 cancels jobs that were as expected a moment ago. The command takes no condition at this level,
// so a job may change just ahead of it. That cannot be prevented, and is reported.
func (s *server) cancelAtLevel1(ctx context.Context, expected []metadata.Expectation) error {
	standing := slices.DeleteFunc(slices.Clone(expected), func(e metadata.Expectation) bool {
		drained := e.Kind == metadata.KindDrain && e.Stage == metadata.StageDone
		return !drained && e.Stage != metadata.StageUnderWay && e.Stage != metadata.StagePaused
	})
	// The last in the queue goes first, so that no drain gets its turn in between.
	for _, e := range slices.Backward(standing) {
		if err := s.proposeCancel(ctx, metadata.Cancel{Kind: e.Kind, Node: e.Node}); err != nil {
			return err
		}
	}
	state, err := s.freshState(ctx)
	if err != nil {
		return err
	}
	for _, e := range standing {
		if err := overtaken(e, state.Job(e.Job)); err != nil {
			return err
		}
	}
	return nil
}

// overtaken says what a cancel has hit in the place of the job that was expected. That job is j now, or nil if it was replaced.
func overtaken(e metadata.Expectation, j *metadata.Job) error {
	switch {
	case j == nil:
		return metadata.Errorf(metadata.Conflict, "another %s was declared at the same moment, and may have been cancelled too", e.Kind)
	case e.Stage != metadata.StageDone && !j.DoneAt.IsZero():
		return metadata.Errorf(metadata.Conflict,
			"the drain of node %d finished just before it was cancelled, so the node is back in service, and empty", e.Node)
	}
	return nil
}

// identify completes the status of a stored job, if it is from a controller of level 1.
func (s *server) identify(ctx context.Context, job api.Job) (api.Job, error) {
	stored := !slices.Contains([]api.JobState{api.JobNone, api.JobPlanned, api.JobRefused}, job.State)
	if job.ID != 0 || !stored {
		return job, nil
	}
	return s.identified(ctx, metadata.JobKind(job.Kind), ids.Node(job.Node))
}

// identified reads the metadata before it asks the controller. So the id is never that of a later job than the one described.
func (s *server) identified(ctx context.Context, kind metadata.JobKind, node ids.Node) (api.Job, error) {
	state, err := s.freshState(ctx)
	if err != nil {
		return api.Job{}, err
	}
	job, err := s.Controller.Job(ctx, kind, node)
	if j := state.JobFor(kind, node); err == nil && job.ID == 0 && j != nil {
		drain.Identify(&job, j)
	}
	return job, err
}

// nameProtocols completes what nodes of level 1 have said. They have only classic groups, and do not say so.
func nameProtocols(groups []api.Group) {
	for i, g := range groups {
		groups[i].Protocol = cmp.Or(g.Protocol, "classic")
	}
}
