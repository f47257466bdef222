package drain

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/pulse"
	"github.com/ebb/ebb/internal/replica"
	"github.com/ebb/ebb/storage"
)

const (
	// workers is how many copies a node receives at once.
	workers = 4
	// ordersHold is how long a node goes on copying without word from a controller.
	ordersHold = 2 * time.Second
	// A pull is reported as slow after one time, and given up after the other.
	slowPull, deadPull = 2 * time.Second, 20 * time.Second
	// retryPull is the wait after a pull has failed.
	retryPull = 100 * time.Millisecond
)

// Copier carries out a node's orders to copy, and serves other nodes' pulls.
// It uses connections of its own, so that it never delays live replication.
type Copier struct {
	set       *replica.Set
	transport *peer.Transport
	wake      chan struct{}

	mu        sync.Mutex
	tasks     []*task // in the controller's order
	orderedAt time.Time
}

type task struct {
	pulse.Order
	left    int64
	trouble string
	// due means that a pull may bring something.
	due       bool
	notBefore time.Time
	// While a worker has the task: since when, and how to stop its pull.
	pullingSince time.Time
	abort        context.CancelFunc
}

// NewCopier returns a copier that serves pulls at once, and copies while Run runs.
func NewCopier(set *replica.Set, transport *peer.Transport) *Copier {
	c := &Copier{set: set, transport: transport, wake: make(chan struct{}, workers)}
	transport.Handle(peer.Copy, c.servePulls)
	return c
}

// Order replaces the node's orders.
func (c *Copier) Order(orders []pulse.Order) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := make(map[ids.Partition]*task, len(c.tasks))
	for _, t := range c.tasks {
		old[t.Partition] = t
	}
	c.tasks, c.orderedAt = nil, time.Now()
	for _, o := range orders {
		t := old[o.Partition]
		if t == nil {
			t = &task{left: -1}
		} else if t.abort != nil && t.Source != o.Source {
			t.abort()
		}
		t.Order, t.due = o, true
		c.tasks = append(c.tasks, t)
		delete(old, o.Partition)
	}
	for _, t := range old {
		if t.abort != nil && time.Since(t.pullingSince) > slowPull {
			t.abort() // it would keep a worker from the orders that stand
		}
	}
	for range min(len(orders), workers-len(c.wake)) {
		c.wake <- struct{}{}
	}
}

// Progress reports on each order.
func (c *Copier) Progress() []pulse.Copy {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.orderedAt) > ordersHold {
		c.tasks = nil
	}
	var copies []pulse.Copy
	for _, t := range c.tasks {
		progress := pulse.Copy{Partition: t.Partition, Left: t.left, Trouble: t.trouble}
		if t.abort != nil && time.Since(t.pullingSince) > slowPull {
			progress.Trouble = fmt.Sprintf("nothing comes from node %d, or the disk does not take it", t.Source)
		}
		copies = append(copies, progress)
	}
	return copies
}

// Run copies until ctx ends.
func (c *Copier) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for range workers {
		wg.Go(func() {
			w := &puller{transport: c.transport, conns: map[ids.Node]link{}}
			defer w.rest()
			for ctx.Err() == nil {
				if c.work(ctx, w) {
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
		})
	}
}

// work makes one pull for the first task that has use for it.
func (c *Copier) work(ctx context.Context, w *puller) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	i := slices.IndexFunc(c.tasks, func(t *task) bool { return t.due && t.abort == nil && now.After(t.notBefore) })
	if i < 0 || now.Sub(c.orderedAt) > ordersHold {
		return false
	}
	t := c.tasks[i]
	pullCtx, abort := context.WithTimeout(ctx, deadPull)
	defer abort()
	order := t.Order
	t.due, t.pullingSince, t.abort = false, now, abort

	c.mu.Unlock()
	left, more, err := c.pull(ctx, pullCtx, w, order)
	c.mu.Lock()

	t.abort, t.due, t.trouble = nil, t.due || more, ""
	if err != nil {
		t.trouble, t.notBefore = fmt.Sprintf("the copy from node %d fails: %v", order.Source, err), time.Now().Add(retryPull)
	} else {
		t.left = left
	}
	return true
}

func (c *Copier) pull(ctx, pullCtx context.Context, w *puller, o pulse.Order) (left int64, more bool, err error) {
	r := c.set.Replica(o.Partition)
	if r == nil {
		return -1, false, nil // the order has overtaken the metadata, and will come again
	}
	pull, filling := r.Pull(o.Leave)
	if !filling {
		return 0, false, nil
	}
	if err := r.Log().(*storage.Log).Admit(pullCtx); err != nil {
		return 0, false, err
	}
	answer, err := w.exchange(ctx, pullCtx, o.Source, pull)
	if err != nil {
		return 0, false, err
	}
	more, err = r.Fill(o.Source, pull, answer)
	return answer.Left, more, err
}
