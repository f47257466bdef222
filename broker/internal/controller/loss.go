package controller

import (
	"context"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/release"
)

const askLoss peer.Method[api.LossRequest, answer[[]api.Loss]] = "accept-loss"

// AcceptLoss has partitions go on with copies that may lack committed records.
func (c *Controller) AcceptLoss(ctx context.Context, r api.LossRequest) ([]api.Loss, error) {
	// The controller of a cluster that lacks the level may not know the question.
	if err := c.cfg.Metadata.State().Allow(release.AcceptLoss); err != nil {
		return nil, err
	}
	return ask(ctx, c, askLoss, r)
}

// acceptLoss answers AcceptLoss on the controller. It takes the lock.
func (c *Controller) acceptLoss(ctx context.Context, r api.LossRequest) (losses []api.Loss, err error) {
	var command metadata.AcceptLoss
	err = c.withFreshState(ctx, func() error {
		var refusal *metadata.Error
		command, refusal = c.core.JudgeLoss(r)
		if refusal != nil {
			return refusal
		}
		for _, loss := range command.Losses {
			losses = append(losses, c.core.describeLoss(loss))
		}
		return nil
	})
	if err == nil && !r.DryRun {
		_, err = c.cfg.Metadata.Propose(ctx, metadata.Command{AcceptLoss: &command})
	}
	return losses, err
}

func (c *Core) describeLoss(loss metadata.Loss) api.Loss {
	_, p := c.State.Partition(loss.Partition)
	described := api.Loss{Partition: c.State.Name(p.ID), Keep: loss.Keep.Int32s(), Copies: []api.Copy{}}
	for _, n := range p.Replicas.With(loss.Keep...) {
		held := api.Copy{Node: int32(n)}
		if c.Board.Alive(c.Now, c.State.Node(n)) && p.Replicas.Has(n) {
			held.Bytes = new(c.Board.Node(n).Holds(p.ID))
		}
		described.Copies = append(described.Copies, held)
	}
	return described
}

// JudgeLoss returns the command for a request, as of the latest Step. It leaves
// out the partitions that have nothing to give up.
func (c *Core) JudgeLoss(r api.LossRequest) (command metadata.AcceptLoss, refusal *metadata.Error) {
	partitions, refusal := c.named(r)
	if refusal != nil {
		return command, refusal
	}
	disputes := c.disputes()
	for _, p := range partitions {
		keep, refusal := c.toKeep(p, disputes[p.ID], ids.Node(r.Keep))
		if refusal != nil {
			return command, refusal
		}
		if len(keep) > 0 {
			command.Losses = append(command.Losses, metadata.Loss{Partition: p.ID, Version: p.Version, Keep: keep})
		}
	}
	if len(command.Losses) == 0 {
		return command, metadata.Errorf(metadata.Conflict, "there is no loss to accept: none of these partitions is offline or has forked")
	}
	return command, nil
}

// named returns the partitions that a request names.
func (c *Core) named(r api.LossRequest) (partitions []*metadata.Partition, refusal *metadata.Error) {
	switch {
	case r.All == (len(r.Topics) > 0):
		return nil, metadata.Errorf(metadata.Invalid, "name topics, or else ask for all")
	case r.Partition != nil && len(r.Topics) != 1:
		return nil, metadata.Errorf(metadata.Invalid, "a partition goes with one topic")
	case r.All:
		for _, p := range c.State.Partitions() {
			partitions = append(partitions, p)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.Topics))) {
		t := c.State.Topic(name)
		switch {
		case t == nil:
			return nil, metadata.Errorf(metadata.NotFound, "there is no topic %.300q; `ebb topic list` shows the topics", name)
		case r.Partition == nil:
			partitions = append(partitions, t.Partitions...)
		case *r.Partition < 0 || int(*r.Partition) >= len(t.Partitions):
			return nil, metadata.Errorf(metadata.NotFound, "topic %s has no partition %d", name, *r.Partition)
		default:
			partitions = append(partitions, t.Partitions[*r.Partition])
		}
	}
	return partitions, nil
}

// dispute holds the nodes whose copy of a partition may have records that its replicas lack.
type dispute struct{ forked, strays metadata.Nodes }

func (c *Core) disputes() map[ids.Partition]dispute {
	disputes := map[ids.Partition]dispute{}
	for _, n := range c.State.Members() {
		if !c.Board.Alive(c.Now, n) {
			continue
		}
		heard := c.Board.Node(n.ID)
		for _, id := range heard.Forked {
			d := disputes[id]
			d.forked = d.forked.With(n.ID)
			disputes[id] = d
		}
		for _, id := range heard.Strays {
			d := disputes[id]
			d.strays = d.strays.With(n.ID)
			disputes[id] = d
		}
	}
	return disputes
}

// toKeep returns the copies that a partition goes on with, or none if it has nothing to give up.
func (c *Core) toKeep(p *metadata.Partition, d dispute, chosen ids.Node) (metadata.Nodes, *metadata.Error) {
	name := c.State.Name(p.ID)
	up := p.Replicas.That(func(id ids.Node) bool { return c.State.Node(id).Up })
	noElection := p.Unproven || len(c.State.Candidates(p)) == 0
	stuck := p.Leader == ids.NoNode && noElection
	choices := d.forked.With(d.strays...)
	switch {
	case !stuck && len(d.forked) == 0 && !d.strays.Has(chosen):
		return nil, nil
	case stuck:
		choices = up.With(choices...)
	case p.Leader != ids.NoNode:
		choices = metadata.Nodes{p.Leader}.With(choices...)
	}
	switch {
	case len(choices) == 0:
		return nil, metadata.Errorf(metadata.Conflict,
			"no node that is up has a copy of %s; start one, or give all its records up with `ebb node remove %d --accept-loss`",
			name, p.Replicas[0])
	case choices.Has(chosen):
		return metadata.Nodes{chosen}, nil
	case chosen != 0:
		return nil, metadata.Errorf(metadata.Conflict,
			"node %d has no copy of %s to keep: there is one on %s", chosen, name, problem.Nodes(choices))
	case stuck && len(d.strays) == 0:
		return up, nil
	}
	return nil, metadata.Errorf(metadata.Conflict,
		"say with --keep which copy of %s to keep: there is one on %s", name, problem.Nodes(choices))
}
