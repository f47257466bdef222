package transactions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
)

// holdMarkersFor is the longest that a backup keeps markers back. Transactions are decided and acknowledged meanwhile.
const holdMarkersFor = 2 * time.Second

var errHoldBroken = errors.New("the markers of transactions could not be held back for long enough")

// HoldMarkers returns once every transaction of some partitions of the transactions topic has its marker everywhere or
// nowhere. That lasts until ReleaseMarkers is called with the same token, if that succeeds and no partition's epoch has risen.
func (c *Coordinator) HoldMarkers(ctx context.Context, token string, partitions []ids.Partition) error {
	since := c.gate.abandonedSoFar()
	// A shard that answers has dispatched the orders that it has inherited, which may be half carried out.
	for _, id := range partitions {
		s := c.shards.At(id)
		if s == nil {
			return fmt.Errorf("node %d does not know the transactions topic yet", c.cfg.Node)
		}
		loaded := func(*txn.Machine, time.Time) *kerr.Error { return nil }
		if refusal := shard.Ask(ctx, s, shard.AfterCommit, loaded, func(err *kerr.Error) *kerr.Error { return err })(); refusal != nil {
			return fmt.Errorf("%s: %w", s.Name(), refusal)
		}
	}
	return c.gate.hold(ctx, token, since, holdMarkersFor)
}

// AwaitMarkers returns once the markers that have begun are written. It holds none back.
func (c *Coordinator) AwaitMarkers(ctx context.Context) error { return c.gate.awaitEarlier(ctx) }

// ReleaseMarkers ends a hold, and fails if it had ended or was broken before.
func (c *Coordinator) ReleaseMarkers(token string) error { return c.gate.release(token) }

// gate keeps the orders for markers from beginning while a backup notes where the logs end. The zero value is open.
type gate struct {
	mu    sync.Mutex
	holds map[string]hold
	// passages has the orders that have not ended, and says whether each is admitted.
	passages map[*passage]bool
	// abandoned counts the orders that have ended before all their markers were written.
	abandoned uint64
}

type hold struct {
	abandoned uint64
	lapse     *time.Timer
}

// passage is one order's way through the gate.
type passage struct {
	gate *gate
	// admitted is closed when the order may begin, and ended when it is over.
	admitted, ended chan struct{}
}

// approach takes the lock.
func (g *gate) approach() *passage {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := &passage{gate: g, admitted: make(chan struct{}), ended: make(chan struct{})}
	if g.passages == nil {
		g.passages = map[*passage]bool{}
	}
	open := len(g.holds) == 0
	g.passages[p] = open
	if open {
		close(p.admitted)
	}
	return p
}

// await reports whether the order may begin.
func (p *passage) await(ctx context.Context) bool {
	select {
	case <-p.admitted:
		return true
	case <-ctx.Done():
		return false
	}
}

// end takes the lock.
func (p *passage) end(marked bool) {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if !marked {
		g.abandoned++
	}
	delete(g.passages, p)
	close(p.ended)
}

// abandonedSoFar takes the lock.
func (g *gate) abandonedSoFar() uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.abandoned
}

// awaitEarlier waits for the orders that there are, with the gate open. It takes the lock, and waits without it.
func (g *gate) awaitEarlier(ctx context.Context) error {
	g.mu.Lock()
	earlier := maps.Clone(g.passages)
	g.mu.Unlock()
	return awaitEnds(ctx, earlier)
}

// hold closes the gate only when the earlier orders have ended, so that one which is stuck holds up no other.
// It takes the lock, and waits without it.
func (g *gate) hold(ctx context.Context, token string, abandoned uint64, atMost time.Duration) error {
	if err := g.awaitEarlier(ctx); err != nil {
		return err
	}

	g.mu.Lock()
	if g.holds == nil {
		g.holds = map[string]hold{}
	}
	g.holds[token] = hold{abandoned: abandoned, lapse: time.AfterFunc(atMost, func() { _ = g.release(token) })}
	begun := maps.Clone(g.passages)
	g.mu.Unlock()
	maps.DeleteFunc(begun, func(_ *passage, admitted bool) bool { return !admitted })
	return awaitEnds(ctx, begun)
}

func awaitEnds(ctx context.Context, passages map[*passage]bool) error {
	for p := range passages {
		select {
		case <-p.ended:
		case <-ctx.Done():
			return fmt.Errorf("a transaction still waits for its markers: %w", ctx.Err())
		}
	}
	return nil
}

// release takes the lock.
func (g *gate) release(token string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	h, stands := g.holds[token]
	if !stands {
		return errHoldBroken
	}
	h.lapse.Stop()
	delete(g.holds, token)
	for p, admitted := range g.passages {
		if !admitted && len(g.holds) == 0 {
			g.passages[p] = true
			close(p.admitted)
		}
	}
	if h.abandoned != g.abandoned {
		return errHoldBroken
	}
	return nil
}
