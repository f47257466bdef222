package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
)

// askFor is how long a question looks for a controller. It covers an election.
const askFor = 3 * time.Second

// answer is a result or a refusal.
type answer[T any] struct {
	Value   T               `json:"value"`
	Refusal *metadata.Error `json:"refusal,omitempty"`
}

type jobRef struct {
	Kind metadata.JobKind `json:"kind"`
	Node ids.Node         `json:"node"`
}

// What only the controller can answer, since it takes the heartbeats.
const (
	askStatus peer.Method[struct{}, answer[api.Status]]     = "status"
	askJob    peer.Method[jobRef, answer[api.Job]]          = "job"
	askSilent peer.Method[struct{}, answer[metadata.Nodes]] = "silent"
	askSubmit peer.Method[Request, answer[[]api.Job]]       = "submit"
)

func (c *Controller) handleQuestions() {
	handle(c, askStatus, func(ctx context.Context, _ struct{}) (s api.Status, err error) {
		err = c.withFreshState(ctx, func() error {
			s = c.core.Status(c.cfg.Process.Node)
			return nil
		})
		return s, err
	})
	handle(c, askSilent, func(ctx context.Context, _ struct{}) (silent metadata.Nodes, err error) {
		err = c.withFreshState(ctx, func() error {
			for _, n := range c.core.State.Nodes {
				if n.Up && !c.board.Alive(c.core.Now, n) {
					silent = append(silent, n.ID)
				}
			}
			return nil
		})
		return silent, err
	})
	askPing.Handle(c.cfg.Transport, func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil })
	handle(c, askJob, c.describe)
	handle(c, askSubmit, c.submit)
	handle(c, askLoss, c.acceptLoss)
}

func handle[Q, A any](c *Controller, method peer.Method[Q, answer[A]], do func(context.Context, Q) (A, error)) {
	method.Handle(c.cfg.Transport, func(ctx context.Context, question Q) (a answer[A], err error) {
		if a.Value, err = do(ctx, question); errors.As(err, &a.Refusal) {
			err = nil
		}
		return a, err
	})
}

// ask puts a question to the controller, whichever node that is by now. The
// error is a *metadata.Error, or else quorum.ErrNoQuorum.
func ask[Q, A any](ctx context.Context, c *Controller, method peer.Method[Q, answer[A]], question Q) (A, error) {
	ctx, cancel := peer.WithPatience(ctx, askFor)
	defer cancel()
	failure := errors.New("no controller answers")
	for {
		leader := c.cfg.Metadata.Leader()
		a, err := answer[A]{}, quorum.ErrNoQuorum
		if leader != ids.NoNode {
			call, hangUp := c.while(ctx, leader)
			a, err = method.Call(call, c.cfg.Transport, leader, question)
			hangUp()
		}
		switch {
		case err == nil && a.Refusal != nil:
			return a.Value, a.Refusal
		case err == nil:
			return a.Value, nil
		case ctx.Err() != nil:
			return a.Value, fmt.Errorf("%w: %w", quorum.ErrNoQuorum, failure)
		case peer.NotServed(err):
			failure = err
		}
		await.Pause(ctx, redial)
	}
}

// while returns a context that ends when a node stops being the controller.
func (c *Controller) while(ctx context.Context, leader ids.Node) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		for changed := c.cfg.Metadata.Changed(); ctx.Err() == nil && c.cfg.Metadata.Leader() == leader; changed = c.cfg.Metadata.Changed() {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(); <-done }
}

// withFreshState calls do, under the lock, once the core has taken a step on a state
// that a linearizable read has vouched for.
func (c *Controller) withFreshState(ctx context.Context, do func() error) error {
	if err := c.cfg.Metadata.Sync(ctx); err != nil {
		return err
	}
	index := c.cfg.Metadata.State().Index
	for ctx.Err() == nil {
		term, leading := c.cfg.Metadata.Leading()
		if !leading {
			return quorum.ErrNotLeader
		}
		c.lock()
		if c.core.term == term && c.core.settled >= index {
			defer c.mu.Unlock()
			c.core.Now = time.Now()
			return do()
		}
		c.mu.Unlock()
		c.wake.Wake()
		await.Pause(ctx, breather)
	}
	return ctx.Err()
}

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

// Status describes the cluster. Without a quorum it says so, and gives what this node knows.
func (c *Controller) Status(ctx context.Context) api.Status {
	if s, err := ask(ctx, c, askStatus, struct{}{}); err == nil {
		return s
	}
	roll := c.rollCall(ctx, c.cfg.Metadata.State())
	c.lock()
	defer c.mu.Unlock()
	return statusWithoutQuorum(c.local(), roll)
}

func (c *Controller) local() drain.View {
	return drain.View{Now: time.Now(), State: c.cfg.Metadata.State(), Board: &c.board}
}

// Job describes the latest job of a kind for a node. Without a quorum nothing is safe to stop.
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
	job.SafeToStop, job.Blockers = false, []api.Problem{problem.NoQuorum(v.State, problem.RollCall{}).Problem()}
	if job.State == api.JobRunning || job.State == api.JobQueued {
		job.State, job.ETASeconds = api.JobBlocked, nil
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
