package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication/protocol"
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
	pullCtx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	p := &pull{order: t.Order, patience: c.patience, began: now, heardAt: now, giveUp: giveUp}
	t.due = false
	t.pull = p

	c.mu.Unlock()
	err := c.fetch(ctx, pullCtx, w, t, p)
	c.mu.Lock()

	t.pull = nil
	switch {
	case err == nil:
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
		t.trouble = fmt.Sprintf("the copy from node %d fails: %v", p.order.Source, err)
	}
	t.notBefore = time.Now().Add(retryPull)
	return true
}

// fetch brings in what an order allows, for as long as it stands. It takes the lock after each chunk.
func (c *Copier) fetch(ctx, pullCtx context.Context, w *puller, t *task, p *pull) error {
	o := p.order
	r, log := c.replicas.Replica(o.Partition)
	if r == nil {
		return errNoReplica
	}
	request, filling := r.Pull(o.Leave, o.Grain)
	if !filling {
		c.noteChunk(t, p, 0, false)
		return nil
	}
	if err := p.admit(pullCtx, log); err != nil {
		return err
	}
	return w.exchange(ctx, pullCtx, p, request, func(answer *protocol.Message) (goOn bool, err error) {
		more, err := r.Fill(o.Source, request, *answer)
		if err != nil {
			return false, err
		}
		stands := c.noteChunk(t, p, answer.Left, more)
		if !stands || !more || !answer.More {
			return false, nil
		}
		request = request.After(answer)
		return true, p.admit(pullCtx, log)
	})
}

// noteChunk takes how much is left at the source, and whether there is more to ask for at once.
// It reports whether the pull may go on as it was asked for. It takes the lock.
func (c *Copier) noteChunk(t *task, p *pull, left int64, more bool) (stands bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.left = left
	t.trouble = ""
	t.due = t.due || more
	now := time.Now()
	p.beginChunk(now)
	// The pace raises Leave by a little whenever a table has taken the copy past it, which is no reason to stop short.
	allowed := t.Leave <= p.order.Leave+t.Grain
	return t.stands && t.Source == p.order.Source && allowed && now.Sub(c.orderedAt) <= ordersHold
}
