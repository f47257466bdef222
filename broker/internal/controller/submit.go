package controller

import (
	"context"
	"errors"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Request asks for drains, a rebalance, or another replication factor for topics. It crosses the peer protocol as JSON.
// The options are passed on whole, as they were typed. Package drain reads them.
type Request struct {
	Kind    metadata.JobKind `json:"kind"`
	Nodes   metadata.Nodes   `json:"nodes,omitempty"`
	Options api.JobOptions   `json:"options"`
	OnStop  bool             `json:"on_stop,omitempty"`
	Factor  int              `json:"factor,omitempty"`
	// Topic is for one topic, and Topics for several. A controller of level 1 knows only the former.
	Topic  string   `json:"topic,omitempty"`
	Topics []string `json:"topics,omitempty"`
}

// submit answers Submit on the controller. It takes the lock.
func (c *Controller) submit(ctx context.Context, r Request) ([]api.Job, error) {
	for {
		var declare *metadata.Declare
		var plans []api.Job
		err := c.withFreshState(ctx, func() (err error) {
			declare, plans, err = c.core.Judge(r)
			return err
		})
		if err != nil || declare == nil {
			return plans, err
		}
		_, err = c.cfg.Metadata.Propose(ctx, metadata.Command{Declare: declare})
		if isStale(err) {
			continue
		}
		// The plans give way to the jobs as they stand.
		for i := 0; i < len(plans) && err == nil; i++ {
			plans[i], err = c.describe(ctx, jobRef{r.Kind, ids.Node(plans[i].Node)})
		}
		return plans, err
	}
}

// isStale reports whether a command was refused because the state has changed since it was judged.
func isStale(err error) bool {
	refusal, refused := errors.AsType[*metadata.Error](err)
	return refused && refusal.Kind == metadata.Stale
}

// Judge plans a request, as of the latest Step, and returns the command for it
// unless it is refused or a dry run.
func (c *Core) Judge(r Request) (*metadata.Declare, []api.Job, error) {
	expected, refusal := drain.Expect(c.State, r.Kind, r.Nodes, r.Options.Expect)
	if refusal != nil {
		return nil, nil, refusal
	}
	specs, refusal := c.Specify(r.Kind, r.Nodes, r.Options)
	if refusal != nil {
		return nil, nil, refusal
	}
	var lacking []api.Problem
	var rebalancing *drain.Rebalancing
	for i := range specs {
		spec := &specs[i]
		spec.OnStop = r.OnStop
		switch {
		case r.Kind == metadata.KindRebalance && spec.Job == 0:
			rebalancing = c.Rebalance(spec.Options)
			spec.Moves = rebalancing.Moves
		case r.Kind == metadata.KindReassign:
			spec.Moves, lacking, refusal = c.resize(r)
			if refusal != nil {
				return nil, nil, refusal
			}
		}
	}
	declare := &metadata.Declare{Jobs: specs, At: c.Now, Staying: len(c.State.Staying()), Expect: expected}
	plans, err := c.Plan(declare, r.Options)
	if err != nil {
		return nil, nil, err
	}
	if rebalancing != nil && r.Options.DryRun {
		plans[0].Outlook = rebalancing.Outlook()
		plans[0].Blockers = append(plans[0].Blockers, rebalancing.Unmended()...)
	}
	if len(lacking) > 0 {
		plans[0].State = api.JobRefused
		plans[0].Blockers = lacking
	}
	if r.Options.DryRun || plans[0].State == api.JobRefused {
		return nil, plans, nil
	}
	if rebalancing != nil && c.PlansLater(specs[0].Options) {
		specs[0].Moves = nil
	}
	return declare, plans, nil
}

func (c *Core) resize(r Request) ([]metadata.Retarget, []api.Problem, *metadata.Error) {
	names := r.Topics
	if len(names) == 0 {
		names = []string{r.Topic}
	}
	var topics []*metadata.Topic
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		t := c.State.Topic(name)
		switch {
		case t == nil:
			return nil, nil, metadata.Errorf(metadata.NotFound, "there is no topic %.300q; `ebb topic list` shows the topics", name)
		case t.Internal():
			return nil, nil, metadata.Errorf(metadata.Invalid, "the replication factor of %s follows the number of nodes", t.Name)
		}
		topics = append(topics, t)
	}
	if r.Factor < 1 {
		return nil, nil, metadata.Errorf(metadata.InvalidFactor, "the replication factor must be at least 1")
	}
	moves, lacking := c.Resize(r.Factor, topics...)
	return moves, lacking, nil
}
