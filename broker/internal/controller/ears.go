package controller

import (
	"context"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
)

// ears take heartbeats in without the controller's lock, which a step on a large
// state holds for long. Whoever takes that lock next puts them on the board.
// The ears have a lock of their own, which each of their methods takes.
type ears struct {
	mu        sync.Mutex
	listeners map[ids.Node]*listener
	unfiled   []arrival
	// index is how far each node last said that it has the metadata.
	index map[ids.Node]uint64
	// ran is when the process was last seen to run.
	ran time.Time
	// lapsed means that the process has stood still since the last step.
	lapsed bool
}

type arrival struct {
	at     time.Time
	report heartbeat.Report
}

// hear takes a report in. It never waits for a step: it takes the controller's lock only if that is free.
func (c *Controller) hear(report heartbeat.Report) {
	c.ears.mu.Lock()
	// An election or a release may be waiting for just this.
	awaited := c.ears.index[report.Node] != report.Index || len(report.Logs) > 0
	c.ears.index[report.Node] = report.Index
	c.ears.unfiled = append(c.ears.unfiled, arrival{at: time.Now(), report: report})
	c.ears.mu.Unlock()
	if awaited {
		c.wake.Wake()
	}
	locked := c.mu.TryLock()
	if locked {
		defer c.mu.Unlock()
		c.file()
	}
}

// lock takes the controller's lock, and brings the board up to date.
func (c *Controller) lock() {
	c.mu.Lock()
	c.file()
	c.ears.mu.Lock()
	defer c.ears.mu.Unlock()
	// A long report on a slow link is a sign of life while its bytes keep coming.
	for n, l := range c.ears.listeners {
		if partial, arriving := l.conn.Arriving(); arriving && partial.Latest.After(c.board.Node(n).At) {
			c.board.Node(n).At = partial.Latest
		}
	}
}

// file puts the reports that have come on the board. It needs the controller's lock.
func (c *Controller) file() {
	c.ears.mu.Lock()
	arrivals := c.ears.unfiled
	c.ears.unfiled = nil
	c.ears.mu.Unlock()
	for _, a := range arrivals {
		c.board.Hear(a.at, a.report)
	}
}

func (e *ears) listener(n ids.Node) *listener {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.listeners[n]
}

// attach makes a listener the one that a node's orders go to.
func (e *ears) attach(n ids.Node, l *listener) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners[n] = l
}

// detach ends a listener's orders. A later connection of the same node may have taken its place already.
func (e *ears) detach(n ids.Node, l *listener) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.listeners[n] == l {
		delete(e.listeners, n)
	}
	close(l.orders)
}

// offer passes orders on to a node, if it is connected.
func (e *ears) offer(n ids.Node, orders []heartbeat.Order) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if l := e.listeners[n]; l != nil {
		l.offer(orders)
	}
}

// attend tells a process that stood still from one whose steps are slow.
func (e *ears) attend(ctx context.Context) {
	for ctx.Err() == nil {
		e.mu.Lock()
		e.lapsed = e.lapsed || time.Since(e.ran) > warmUp
		e.ran = time.Now()
		e.mu.Unlock()
		await.Pause(ctx, calmPeriod)
	}
}

// listened reports whether the process has run without a break since the last call.
func (e *ears) listened() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	unbroken := !e.lapsed && time.Since(e.ran) <= warmUp
	e.lapsed = false
	return unbroken
}
