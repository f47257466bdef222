package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
)

// Run copies until ctx ends.
func (c *Copier) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for range workers {
		wg.Go(func() { c.work(ctx) })
	}
}

// work is one worker. It makes one pull after another, and lets its connections go when it has been idle for a while.
func (c *Copier) work(ctx context.Context) {
	w := &puller{transport: c.transport, conns: map[ids.Node]link{}}
	defer w.rest()
	for ctx.Err() == nil {
		pulled := c.pullOnce(ctx, w)
		if pulled {
			continue
		}
		var idle <-chan time.Time
		if len(w.conns) > 0 {
			idle = time.After(ordersHold)
		}
		select {
		case <-c.wake:
		case <-idle:
			w.rest()
		case <-ctx.Done():
		}
	}
}

// pullOnce makes one pull for the first task that has use for it, and reports whether there was such a task.
// It takes the lock, and releases it during the pull.
func (c *Copier) pullOnce(ctx context.Context, w *puller) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	i := slices.IndexFunc(c.ordered, func(t *task) bool { return t.due && t.pull == nil && now.After(t.notBefore) })
	if i < 0 || now.Sub(c.orderedAt) > ordersHold {
		return false
	}
	t := c.ordered[i]
	order := t.Order
	pullCtx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	p := &pull{source: t.Source, patience: c.patience, began: now, heardAt: now, giveUp: giveUp}
	t.due = false
	t.pull = p

	c.mu.Unlock()
	left, more, err := c.fetch(ctx, pullCtx, w, p, order)
	c.mu.Lock()

	t.pull = nil
	t.due = t.due || more
	switch {
	case err == nil:
		t.left = left
		t.trouble = ""
		return true
	case errors.Is(err, errNoReplica):
		// An order often overtakes the metadata by a moment, and comes again.
		if now.Sub(t.known) > firstPatience {
			t.trouble = err.Error()
		}
		return true
	case pullCtx.Err() != nil:
		t.trouble = context.Cause(pullCtx).Error()
	default:
		t.trouble = fmt.Sprintf("the copy from node %d fails: %v", order.Source, err)
	}
	t.notBefore = time.Now().Add(retryPull)
	return true
}

// fetch brings one chunk in, and returns how much is left at the source.
func (c *Copier) fetch(ctx, pullCtx context.Context, w *puller, p *pull, o heartbeat.Order) (left int64, more bool, err error) {
	r, log := c.replicas.Replica(o.Partition)
	if r == nil {
		return 0, false, errNoReplica
	}
	request, filling := r.Pull(o.Leave)
	if !filling {
		return 0, false, nil
	}
	if err := log.Admit(pullCtx); err != nil {
		return 0, false, err
	}
	p.admitted.Store(true)
	answer, err := w.exchange(ctx, pullCtx, p, request)
	if err != nil {
		return 0, false, err
	}
	more, err = r.Fill(o.Source, request, answer)
	return answer.Left, more, err
}
