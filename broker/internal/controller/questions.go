package controller

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
)

type jobRef struct {
	Kind metadata.JobKind `json:"kind"`
	Node ids.Node         `json:"node"`
}

// Only the controller can answer these questions, since it takes the heartbeats.
const (
	askStatus peer.Method[struct{}, answer[api.Status]]     = "status"
	askJob    peer.Method[jobRef, answer[api.Job]]          = "job"
	askSilent peer.Method[struct{}, answer[metadata.Nodes]] = "silent"
	askSubmit peer.Method[Request, answer[[]api.Job]]       = "submit"
)

func (c *Controller) handleQuestions() {
	askPing.Handle(c.cfg.Transport, func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil })
	handle(c, askStatus, c.status)
	handle(c, askSilent, c.silent)
	handle(c, askJob, c.describe)
	handle(c, askSubmit, c.submit)
	handle(c, askPlace, c.place)
	handle(c, askLoss, c.acceptLoss)
}

// status answers Status on the controller. It takes the lock.
func (c *Controller) status(ctx context.Context, _ struct{}) (s api.Status, err error) {
	err = c.withFreshState(ctx, func() error {
		s = c.core.Status(c.cfg.Process.Node)
		return nil
	})
	return s, err
}

// silent answers Silent on the controller. It takes the lock.
func (c *Controller) silent(ctx context.Context, _ struct{}) (silent metadata.Nodes, err error) {
	err = c.withFreshState(ctx, func() error {
		for _, n := range c.core.State.Nodes {
			if n.Up && !c.board.Alive(c.core.Now, n) {
				silent = append(silent, n.ID)
			}
		}
		return nil
	})
	return silent, err
}

// describe answers Job on the controller. It takes the lock.
func (c *Controller) describe(ctx context.Context, ref jobRef) (job api.Job, err error) {
	err = c.withFreshState(ctx, func() error {
		if ref.Node != ids.NoNode {
			if _, missing := c.core.State.Member(ref.Node); missing != nil {
				return missing
			}
		}
		job = c.core.Describe(ref.Kind, ref.Node)
		return nil
	})
	return job, err
}

// Status describes the cluster. Without a quorum it says so, and takes the lock to give what this node knows.
func (c *Controller) Status(ctx context.Context) api.Status {
	s, err := ask(ctx, c, askStatus, struct{}{})
	if err == nil {
		return s
	}
	roll := c.rollCall(ctx, c.cfg.Metadata.State())
	c.lock()
	defer c.mu.Unlock()
	return statusWithoutQuorum(c.local(), roll)
}

// local is this node's own view, for when no controller answers. It needs the lock.
func (c *Controller) local() drain.View {
	return drain.View{Now: time.Now(), State: c.cfg.Metadata.State(), Board: &c.board}
}

// Job describes the latest job of a kind for a node. Without a quorum it takes
// the lock to give what this node knows, and then nothing is safe to stop.
func (c *Controller) Job(ctx context.Context, kind metadata.JobKind, node ids.Node) (api.Job, error) {
	job, err := ask(ctx, c, askJob, jobRef{kind, node})
	if !errors.Is(err, quorum.ErrNoQuorum) {
		return job, err
	}
	c.lock()
	defer c.mu.Unlock()
	v := c.local()
	if _, missing := v.State.Member(node); missing != nil && node != ids.NoNode {
		return job, missing
	}
	job = new(drain.Mover).Describe(v, kind, node)
	job.SafeToStop = false
	job.Blockers = []api.Problem{problem.NoQuorum(v.State, problem.RollCall{}).Problem()}
	if job.State == api.JobRunning || job.State == api.JobQueued {
		job.State = api.JobBlocked
		job.ETASeconds = nil
	}
	return job, nil
}

// Silent lists the nodes that do not answer, but are not fenced yet.
func (c *Controller) Silent(ctx context.Context) (metadata.Nodes, error) {
	return ask(ctx, c, askSilent, struct{}{})
}

// Submit starts or steers jobs, and describes each. A refusal for want of
// nodes or space is no error: the jobs say "refused", and why.
func (c *Controller) Submit(ctx context.Context, r Request) ([]api.Job, error) {
	return ask(ctx, c, askSubmit, r)
}
