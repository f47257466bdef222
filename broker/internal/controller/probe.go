package controller

import (
	"context"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// probeFor bounds one look at a node that may be gone. A process that is gone refuses at once.
const probeFor = 500 * time.Millisecond

// probe finds the nodes that are plainly gone: their heartbeat connection has
// closed, and their peer port refuses.
func (c *Controller) probe(ctx context.Context) {
	for ctx.Err() == nil {
		changed := c.cfg.Metadata.Changed()
		if _, leading := c.cfg.Metadata.Leading(); !leading {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		var looks sync.WaitGroup
		for _, n := range c.cfg.Metadata.State().Nodes {
			if n.Up && n.ID != c.cfg.Process.Node && c.ears.listener(n.ID) == nil {
				looks.Go(func() { c.look(ctx, n) })
			}
		}
		looks.Wait()
		await.Pause(ctx, redial)
	}
}

// look notes on the board that a node's process has ended, if its peer port refuses. It takes the lock.
func (c *Controller) look(ctx context.Context, n *metadata.Node) {
	gone := c.refuses(ctx, n.ID)
	if !gone {
		return
	}
	c.lock()
	defer c.mu.Unlock()
	c.board.Node(n.ID).Gone = n.Incarnation
	c.wake.Wake()
}

func (c *Controller) refuses(ctx context.Context, n ids.Node) bool {
	ctx, cancel := context.WithTimeout(ctx, probeFor)
	defer cancel()
	return c.cfg.Transport.Refuses(ctx, n)
}
