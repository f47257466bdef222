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
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

const (
	// workers is how many copies a node receives at once.
	workers = 4
	// ordersHold is how long a node goes on copying without word from a controller.
	ordersHold = 2 * time.Second
	// retryPull is the wait after a pull has failed.
	retryPull = 100 * time.Millisecond
)

var (
	errDiskBehind = errors.New("its own disk does not take what was copied")
	errNoReplica  = errors.New("it has not learnt of the move from the metadata")
)

// Replicas are those of this node.
type Replicas interface {
	// Replica returns nil twice if the node has none of the partition.
	Replica(ids.Partition) (*protocol.Replica, *storage.Log)
}

// Copier carries out a node's orders to copy, and serves other nodes' pulls.
// It uses connections of its own, so that it never delays live replication.
type Copier struct {
	replicas  Replicas
	transport *peer.Transport
	wake      chan struct{}

	mu sync.Mutex
	// ordered are the tasks whose orders stand, in the controller's order.
	ordered   []*task
	orderedAt time.Time
	// tasks also has those whose pull has outlasted their order. Orders lapse when heartbeats
	// are late, and come again; the chunk that is on its way must not be asked for twice.
	tasks    map[ids.Partition]*task
	patience time.Duration // for the next pull
}

type task struct {
	heartbeat.Order
	// stands means that the order is among the latest.
	stands  bool
	known   time.Time // since when
	left    int64
	trouble string
	// due means that a pull may bring something.
	due       bool
	notBefore time.Time
	// pull is set while a worker has the task.
	pull *pull
}

// NewCopier returns a copier that serves pulls at once, and copies while Run runs.
func NewCopier(replicas Replicas, transport *peer.Transport) *Copier {
	c := &Copier{
		replicas: replicas, transport: transport, wake: make(chan struct{}, workers),
		tasks: map[ids.Partition]*task{}, patience: firstPatience,
	}
	transport.Handle(peer.Copy, c.servePulls)
	return c
}

// Order replaces the node's orders.
func (c *Copier) Order(orders []heartbeat.Order) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.withdrawOrders()
	c.orderedAt = time.Now()
	for _, o := range orders {
		t := c.tasks[o.Partition]
		if t == nil {
			t = &task{known: c.orderedAt, left: -1}
			c.tasks[o.Partition] = t
		}
		t.Order, t.stands, t.due = o, true, true
		c.ordered = append(c.ordered, t)
	}
	c.review(c.orderedAt)
	for range min(len(orders), workers-len(c.wake)) {
		c.wake <- struct{}{}
	}
}

// withdrawOrders needs the lock.
func (c *Copier) withdrawOrders() {
	for _, t := range c.ordered {
		t.stands = false
	}
	c.ordered = nil
}

// review forgets the tasks that are over, and gives up the pulls that bring
// nothing. One whose bytes keep coming is never given up. It needs the lock.
func (c *Copier) review(now time.Time) {
	for id, t := range c.tasks {
		p := t.pull
		if p == nil {
			if !t.stands {
				delete(c.tasks, id)
			}
			continue
		}
		p.observe()
		superseded := !t.stands || t.Source != p.source
		if p.dead(now) || (superseded && p.silent(now)) {
			c.patience = min(max(c.patience, 2*p.patience), lastPatience)
			p.giveUp(p.silence())
		}
	}
	if now.Sub(c.orderedAt) > lastPatience {
		c.patience = firstPatience
	}
}

// Progress reports on each order. It must be called regularly, since it also ends the pulls that bring nothing.
func (c *Copier) Progress() []heartbeat.Copy {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Sub(c.orderedAt) > ordersHold {
		c.withdrawOrders()
	}
	c.review(now)
	var copies []heartbeat.Copy
	for _, t := range c.ordered {
		progress := heartbeat.Copy{Partition: t.Partition, Left: t.left, Trouble: t.trouble}
		switch {
		case t.pull == nil:
		case t.pull.silent(now):
			progress.Trouble = t.pull.silence().Error()
		case t.pull.trickling(now):
			progress.Trouble, progress.Arriving = "", t.pull.arrived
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
	i := slices.IndexFunc(c.ordered, func(t *task) bool { return t.due && t.pull == nil && now.After(t.notBefore) })
	if i < 0 || now.Sub(c.orderedAt) > ordersHold {
		return false
	}
	t := c.ordered[i]
	pullCtx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	order, p := t.Order, &pull{source: t.Source, patience: c.patience, began: now, heardAt: now, giveUp: giveUp}
	t.due, t.pull = false, p

	c.mu.Unlock()
	left, more, err := c.fetch(ctx, pullCtx, w, p, order)
	c.mu.Lock()

	t.pull, t.due = nil, t.due || more
	switch {
	case err == nil:
		t.left, t.trouble = left, ""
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
