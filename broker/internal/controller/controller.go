package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/drain/transfer"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

const (
	// Heartbeats and the controller's steps come at one period while copies are
	// paced, and at the other otherwise. Changes to the metadata bring both forward.
	busyPeriod, calmPeriod = 40 * time.Millisecond, 250 * time.Millisecond
	// breather is the least time between two of them.
	breather = 2 * time.Millisecond
	// decideFor bounds the wait for one command.
	decideFor = 5 * time.Second
)

// Replicas are those of this node, as its heartbeats need them.
type Replicas interface {
	// CatchUp has them take in the node's metadata, and returns it.
	CatchUp() *metadata.State
	NewReporter() *protocol.Reporter
	SetUnreached(metadata.Nodes)
}

// Config is what a Controller works with.
type Config struct {
	Process   metadata.Process
	Metadata  *quorum.Node
	Transport *peer.Transport
	Storage   *storage.Engine
	Ledger    *custody.Ledger
	Replicas  Replicas
	Copier    *transfer.Copier
	// P99 is the latency of this node's produce requests lately.
	P99 func() time.Duration
	// StoreTrouble is why this node cannot use the shared store, or nil.
	StoreTrouble func() error
	// Oldest is the transaction that has been open longest in the partitions that this node leads.
	Oldest  func() heartbeat.Transaction
	Notices *problem.Notices
	Logger  *slog.Logger
}

// Controller is one node's part in the control plane. A method that says nothing of the lock has nothing to do with it.
type Controller struct {
	cfg  Config
	wake await.Signal

	ears  ears
	reach reach

	// mu guards the board, the core and the newcomers. It is taken through the method lock, and before that of the ears.
	mu        sync.Mutex
	board     heartbeat.Board
	core      *Core
	newcomers drain.Newcomers
}

// New returns a controller that answers other nodes at once, and works while Run runs.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg, wake: await.NewSignal()}
	c.ears.listeners = map[ids.Node]*listener{}
	c.ears.index = map[ids.Node]uint64{}
	c.reach.nodes = map[ids.Node]*dialled{}
	c.core = NewCore(&c.board)
	cfg.Transport.Handle(peer.Heartbeat, c.listen)
	c.handleQuestions()
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.beat(ctx) })
	wg.Go(func() { c.probe(ctx) })
	wg.Go(func() { c.narrate(ctx) })
	wg.Go(func() { c.report(ctx) })
	wg.Go(func() { c.sound(ctx) })
	wg.Go(func() { c.ears.attend(ctx) })
	ordered := map[ids.Node]bool{}
	c.pace(ctx, c.wake, func() bool { return c.reconcile(ctx, ordered) })
}

// reconcile takes one step and carries it out, if this node leads the quorum. It takes the lock for the step.
// ordered holds the nodes that have orders from this controller.
func (c *Controller) reconcile(ctx context.Context, ordered map[ids.Node]bool) (busy bool) {
	term, leading := c.cfg.Metadata.Leading()
	if !leading {
		return false
	}
	c.lock()
	began := time.Now()
	d := c.step(term)
	if d.Orders != nil {
		c.dispatch(d.Orders, ordered)
	}
	c.mu.Unlock()
	held := time.Since(began)
	c.carryOut(ctx, term, d)
	await.Pause(ctx, respite(held))
	return len(ordered) > 0 || d.Pacing
}

// respite is the rest that a step needs besides the one that pace gives it, so
// that however slow steps are, questions find the lock free half of the time.
func respite(held time.Duration) time.Duration { return max(held-busyPeriod, 0) }

// pace calls do in a loop: soon while it is busy, and at once when something has changed.
// It rests for twice as long as do has worked, but no longer than a period, so that heartbeats stay frequent.
func (c *Controller) pace(ctx context.Context, wake <-chan struct{}, do func() (busy bool)) {
	for ctx.Err() == nil {
		changed := c.cfg.Metadata.Changed()
		began := time.Now()
		busy := do()
		period := calmPeriod
		if busy {
			period = busyPeriod
		}
		rest := min(max(2*time.Since(began), breather), period)
		await.Pause(ctx, rest)
		select {
		case <-changed:
		case <-wake:
		case <-time.After(period - rest):
		case <-ctx.Done():
		}
	}
}

// step needs the lock.
func (c *Controller) step(term uint64) Decision {
	listened := c.ears.listened()
	seat := Seat{Node: c.cfg.Process.Node, Term: term, CaughtUp: c.cfg.Metadata.CaughtUp, Listened: listened}
	return c.core.Step(time.Now(), c.cfg.Metadata.State(), seat)
}

func (c *Controller) carryOut(ctx context.Context, term uint64, d Decision) {
	ctx, cancel := context.WithTimeout(ctx, decideFor)
	defer cancel()
	for _, command := range d.Commands {
		if _, err := c.cfg.Metadata.Decide(ctx, term, command); err != nil {
			c.cfg.Logger.Debug("a decision had no effect", "error", err)
		}
	}
	if d.Transfer != 0 {
		c.cfg.Metadata.Transfer(d.Transfer)
	}
}

// dispatch sends orders, and an empty list once to each node whose orders have ended. It needs the lock.
func (c *Controller) dispatch(orders map[ids.Node][]heartbeat.Order, ordered map[ids.Node]bool) {
	for n := range orders {
		ordered[n] = true
	}
	for n := range ordered {
		if n == c.cfg.Process.Node {
			c.cfg.Copier.Order(orders[n])
		} else {
			c.ears.offer(n, orders[n])
		}
		if len(orders[n]) == 0 {
			delete(ordered, n)
		}
	}
}
