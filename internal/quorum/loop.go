package quorum

import (
	"context"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Run takes part in the quorum until ctx ends, and then returns nil. An error
// means that this member cannot go on. The log stays open.
func (n *Node) Run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		close(n.stopped)
		n.publish(view{state: n.State(), leader: ids.NoNode})
		n.running.Wait()
	}()
	defer catchBrokenInvariant(&err)

	// One group of writes is on the disk at a time, while the next one gathers.
	var queued, saving []Write
	saved := make(chan error, 1)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		effects, err := n.core.Effects()
		if err != nil {
			return err
		}
		if err := n.noteLevel(n.core.State()); err != nil {
			return err
		}
		n.carryOut(ctx, effects)
		queued = append(queued, effects.Writes...)
		if saving == nil && queued != nil {
			group := queued
			saving = group
			queued = nil
			n.running.Go(func() { saved <- n.save(group) })
		}

		select {
		case <-ctx.Done():
			return nil
		case err := <-saved:
			if err != nil {
				return fmt.Errorf("cannot write the metadata log: %w", err)
			}
			for _, w := range saving {
				n.core.Written(w)
			}
			saving = nil
		case input := <-n.inbox:
			input()
			n.drainInbox()
		case <-ticker.C:
			n.drainInbox() // A heartbeat that has arrived counts before the time that has passed.
			n.core.Tick()
			n.closeIdleLinks()
		}
	}
}

// save stores a group of writes. It runs beside the loop.
func (n *Node) save(group []Write) error {
	for _, w := range group {
		if w.source == nil {
			continue
		}
		if err := w.source.fill(w.Snapshot); err != nil {
			return err
		}
	}
	return n.log.save(group)
}

// drainInbox takes the inputs that are waiting at this moment. It belongs to the loop.
func (n *Node) drainInbox() {
	for range len(n.inbox) {
		input := <-n.inbox
		input()
	}
}

// carryOut sends the messages, publishes the view and then answers the requests, so that State shows what they did. It
// belongs to the loop.
func (n *Node) carryOut(ctx context.Context, effects Effects) {
	for _, m := range effects.Messages {
		n.send(ctx, parcel{Message: m, source: n.core.outlines.source(m.GetSnapshot())})
	}
	clear(n.core.outlines)
	next := view{state: n.core.State(), leader: n.nodeOf(n.core.Leader()), caughtUp: n.core.CaughtUp()}
	next.term, _ = n.core.Leading()
	last := n.view.Load()
	if next.leader != last.leader && next.leader != ids.NoNode {
		n.logger.Info("the metadata quorum has a leader", "leader", next.leader)
	}
	if !next.equal(last) {
		n.publish(next)
	}
	for _, outcome := range effects.Outcomes {
		if waiter, ok := n.waiting[outcome.ID]; ok {
			waiter <- outcome
			delete(n.waiting, outcome.ID)
		}
	}
}

// publish replaces the view, and wakes those who wait for a change.
func (n *Node) publish(next view) {
	next.changed = make(chan struct{})
	last := n.view.Swap(&next)
	close(last.changed)
}

// post hands an input to the loop.
func (n *Node) post(ctx context.Context, input func()) error {
	select {
	case n.inbox <- input:
		return nil
	case <-n.stopped:
		return errStopped
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrNoQuorum, ctx.Err())
	}
}

// tell posts an input that has no answer, and that a stopped node does not need.
func (n *Node) tell(input func()) { _ = n.post(context.Background(), input) }
