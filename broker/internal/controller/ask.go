package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/quorum"
)

// askFor is how long a question looks for a controller. It covers an election.
const askFor = 3 * time.Second

// answer is a result or a refusal.
type answer[T any] struct {
	Value   T               `json:"value"`
	Refusal *metadata.Error `json:"refusal,omitempty"`
}

// handle serves a question. A refusal travels in the answer, so that the asker can tell it from a call that failed.
func handle[Q, A any](c *Controller, method peer.Method[Q, answer[A]], do func(context.Context, Q) (A, error)) {
	method.Handle(c.cfg.Transport, func(ctx context.Context, question Q) (answer[A], error) {
		value, err := do(ctx, question)
		if refusal, refused := errors.AsType[*metadata.Error](err); refused {
			return answer[A]{Value: value, Refusal: refusal}, nil
		}
		return answer[A]{Value: value}, err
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
		var a answer[A]
		err := quorum.ErrNoQuorum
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
		for ctx.Err() == nil {
			changed := c.cfg.Metadata.Changed()
			if c.cfg.Metadata.Leader() != leader {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() {
		cancel()
		<-done
	}
}

// withFreshState takes the lock and calls do, once the core has taken a step on a state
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
