package controller

import (
	"context"
	"errors"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// Request asks for drains, a rebalance, or another replication factor for a topic.
type Request struct {
	Kind    metadata.JobKind `json:"kind"`
	Nodes   metadata.Nodes   `json:"nodes,omitempty"`
	Options api.JobOptions   `json:"options"`
	OnStop  bool             `json:"on_stop,omitempty"`
	Topic   string           `json:"topic,omitempty"`
	Factor  int              `json:"factor,omitempty"`
}

func (c *Controller) submit(ctx context.Context, r Request) (jobs []api.Job, err error) {
	var declare *metadata.Declare
	for stale := true; stale; {
		if err := c.withFreshState(ctx, func() (err error) {
			declare, jobs, err = c.core.Judge(r)
			return err
		}); err != nil || declare == nil {
			return jobs, err
		}
		_, err = c.cfg.Metadata.Propose(ctx, metadata.Command{Declare: declare})
		refusal, ok := errors.AsType[*metadata.Error](err)
		stale = ok && refusal.Kind == metadata.Stale
	}
	for i := 0; i < len(jobs) && err == nil; i++ {
		jobs[i], err = c.describe(ctx, jobRef{r.Kind, ids.Node(jobs[i].Node)})
	}
	return jobs, err
}

// Judge plans a request, as of the latest Step, and returns the command for it
// unless it is refused or a dry run.
func (c *Core) Judge(r Request) (*metadata.Declare, []api.Job, error) {
	d := &metadata.Declare{At: c.Now, Staying: len(c.State.Staying())}
	nodes := metadata.Nodes{ids.NoNode}
	if r.Kind == metadata.KindDrain {
		if nodes = (metadata.Nodes{}).With(r.Nodes...); len(nodes) == 0 {
			return nil, nil, metadata.Errorf(metadata.Invalid, "name the nodes to drain")
		}
	}
	var lacking []api.Problem
	for _, node := range nodes {
		o, err := c.jobSpec(r, node)
		if err != nil {
			return nil, nil, err
		}
		switch {
		case r.Kind == metadata.KindRebalance && o.Job == 0:
			o.Moves = c.Rebalance(o.Options)
		case r.Kind == metadata.KindReassign:
			if o.Moves, lacking, err = c.resize(r); err != nil {
				return nil, nil, err
			}
		}
		d.Jobs = append(d.Jobs, o)
	}
	plans, err := c.Plan(*d)
	if err == nil && r.Options.Within != "" {
		if err = c.ShareDeadline(d.Jobs, plans); err == nil && len(plans) > 1 {
			plans, err = c.Plan(*d)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	if len(lacking) > 0 {
		plans[0].State, plans[0].Blockers = api.JobRefused, lacking
	}
	if r.Options.DryRun || plans[0].State == api.JobRefused {
		d = nil
	}
	return d, plans, nil
}

func (c *Core) resize(r Request) ([]metadata.Retarget, []api.Problem, *metadata.Error) {
	switch t := c.State.Topic(r.Topic); {
	case t == nil:
		return nil, nil, metadata.Errorf(metadata.NotFound, "there is no topic %.300q; `ebb topic list` shows the topics", r.Topic)
	case t.Internal():
		return nil, nil, metadata.Errorf(metadata.Invalid, "the replication factor of %s follows the number of nodes", t.Name)
	case r.Factor < 1:
		return nil, nil, metadata.Errorf(metadata.InvalidFactor, "the replication factor must be at least 1")
	default:
		moves, lacking := c.Resize(t, r.Factor)
		return moves, lacking, nil
	}
}

func (c *Core) jobSpec(r Request, node ids.Node) (metadata.JobSpec, *metadata.Error) {
	o := metadata.JobSpec{Kind: r.Kind, Node: node, OnStop: r.OnStop}
	for _, n := range metadata.NodesOf(r.Options.Exclude).With(r.Nodes...) {
		if _, err := c.State.Member(n); err != nil {
			return o, err
		}
	}
	if j := c.State.JobFor(r.Kind, node); j != nil && j.Standing() {
		o.Job, o.Options = j.ID, j.Options
	}
	given := r.Options
	onlyPause := given.Paused != nil && given.Rate+given.Within+given.MaxLatency == "" && given.At.IsZero() && given.Exclude == nil
	if onlyPause && o.Job == 0 {
		return o, metadata.Errorf(metadata.NotFound, "there is no %s to pause or resume", r.Kind)
	}
	if err := steer(&o.Options, given); err != nil {
		return o, metadata.Errorf(metadata.Invalid, "%v", err)
	}
	return o, nil
}

// steer changes the options that are given.
func steer(o *metadata.Options, given api.JobOptions) (err error) {
	switch {
	case given.Rate != "" && given.Within != "":
		return errors.New("give a rate or a time to finish within, not both")
	case given.Rate != "":
		o.Within = 0
		o.Rate, err = units.ParseRate(given.Rate)
	case given.Within != "":
		o.Rate = 0
		if o.Within, err = units.ParseDuration(given.Within); err == nil && o.Within <= 0 {
			err = errors.New("the time to finish within must be more than 0")
		}
	}
	if given.MaxLatency != "" && err == nil {
		o.MaxLatency, err = units.ParseDuration(given.MaxLatency)
	}
	if !given.At.IsZero() {
		o.At = given.At
	}
	if given.Exclude != nil {
		o.Exclude = slices.Clip(metadata.NodesOf(given.Exclude))
	}
	if given.Paused != nil {
		o.Paused = *given.Paused
	}
	o.AcceptFewerRacks = o.AcceptFewerRacks || given.AcceptFewerRacks
	return err
}
