// Package transfer carries out the controller's orders to copy: it is the I/O beside the pure package drain.
//
// A receiver pulls a partition's history from a source, as a stream of chunks, and stops where its order says.
// The package owns the connections, the compression and the patience of those pulls. It decides neither what moves
// nor how fast, and it leaves what a chunk holds to package protocol.
package transfer

import (
	"errors"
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
// A method that says nothing of the lock has nothing to do with it.
type Copier struct {
	replicas  Replicas
	transport *peer.Transport
	wake      chan struct{}

	mu sync.Mutex
	// ordered are the tasks whose orders stand, as the controller listed them.
	ordered   []*task
	orderedAt time.Time
	// tasks also has those whose pull has outlasted their order. Orders lapse when heartbeats
	// are late, and come again; the chunk that is on its way must not be asked for twice.
	tasks map[ids.Partition]*task
	// patience is what the next pull gets.
	patience time.Duration
}

// task is one partition that the node is ordered to copy. Its fields need the Copier's lock.
type task struct {
	heartbeat.Order
	// stands means that the order is among the latest.
	stands bool
	// known is when the order first came.
	known time.Time
	// left is how many bytes remain at the source, or -1 before it has said.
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
		replicas:  replicas,
		transport: transport,
		wake:      make(chan struct{}, workers),
		tasks:     map[ids.Partition]*task{},
		patience:  firstPatience,
	}
	transport.Handle(peer.Copy, c.servePulls)
	return c
}

// Order replaces the node's orders. It takes the lock.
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
		t.Order = o
		t.stands = true
		t.due = true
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
		superseded := !t.stands || t.Source != p.order.Source
		worthReplacing := superseded && p.silent(now)
		if p.dead(now) || worthReplacing {
			c.patience = min(max(c.patience, 2*p.patience), lastPatience)
			p.giveUp(p.silence())
		}
	}
	if now.Sub(c.orderedAt) > lastPatience {
		c.patience = firstPatience
	}
}

// Progress reports on each order. It must be called regularly, since it also ends the pulls that bring nothing.
// It takes the lock.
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
			progress.Trouble = ""
			progress.Arriving = t.pull.arrived
		}
		copies = append(copies, progress)
	}
	return copies
}
