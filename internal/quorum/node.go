package quorum

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

const (
	// tick makes a silent leader's replacement take about a second.
	tick = 100 * time.Millisecond
	// inboxSize is how many inputs one turn of the loop takes in. Senders wait beyond it.
	inboxSize = 256
)

var errStopped = fmt.Errorf("%w: this node is stopping", ErrNoQuorum)

// view is what the loop has last published. It never changes.
type view struct {
	state    *metadata.State
	leader   ids.Node
	term     uint64 // 0 unless this node is Leading
	caughtUp []ids.Member
	changed  chan struct{}
}

// Node runs a Core on a Log and a Transport. Its methods are safe for concurrent use.
type Node struct {
	log       *Log
	transport *peer.Transport
	logger    *slog.Logger

	inbox   chan func()
	stopped chan struct{}
	view    atomic.Pointer[view]
	running sync.WaitGroup

	// These belong to the loop.
	core    *Core
	waiting map[RequestID]chan<- Outcome
	links   map[ids.Member]*link
	greeted map[ids.Member]ids.Node // from hellos, for members that the state here does not know yet
}

// New takes over the log and serves the transport's raft channel.
func New(log *Log, transport *peer.Transport, logger *slog.Logger) (*Node, error) {
	core, err := NewCore(log.Member(), log.stored, logger)
	if err != nil {
		return nil, err
	}
	log.stored, log.state, core.outlines = Stored{}, nil, outlines{}
	n := &Node{
		log: log, transport: transport, logger: logger, core: core,
		inbox: make(chan func(), inboxSize), stopped: make(chan struct{}),
		waiting: map[RequestID]chan<- Outcome{}, links: map[ids.Member]*link{}, greeted: map[ids.Member]ids.Node{},
	}
	n.view.Store(&view{state: core.State(), leader: ids.NoNode, changed: make(chan struct{})})
	transport.Handle(peer.Raft, n.receive)
	return n, nil
}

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
		n.carryOut(ctx, effects)
		if queued = append(queued, effects.Writes...); saving == nil && queued != nil {
			group := queued
			saving, queued = group, nil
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
			n.drainInbox() // a heartbeat that has arrived counts before the time that has passed
			n.core.Tick()
			n.closeIdleLinks()
		}
	}
}

// save runs beside the loop.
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

func (n *Node) drainInbox() {
	for range len(n.inbox) {
		(<-n.inbox)()
	}
}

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
	if next.state != last.state || next.leader != last.leader || next.term != last.term || !slices.Equal(next.caughtUp, last.caughtUp) {
		n.publish(next)
	}
	for _, outcome := range effects.Outcomes {
		if waiter, ok := n.waiting[outcome.ID]; ok {
			waiter <- outcome
			delete(n.waiting, outcome.ID)
		}
	}
}

func (n *Node) publish(next view) {
	next.changed = make(chan struct{})
	close(n.view.Swap(&next).changed)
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

func (n *Node) request(ctx context.Context, begin func(RequestID)) (metadata.Result, error) {
	id, done := ids.Random[RequestID](), make(chan Outcome, 1)
	err := n.post(ctx, func() {
		if ctx.Err() == nil {
			n.waiting[id] = done
			begin(id)
		}
	})
	if err != nil {
		return metadata.Result{}, err
	}
	select {
	case outcome := <-done:
		return outcome.Result, outcome.Err
	case <-n.stopped:
		return metadata.Result{}, errStopped
	case <-ctx.Done():
		n.tell(func() {
			delete(n.waiting, id)
			n.core.Abandon(id)
		})
		return metadata.Result{}, fmt.Errorf("%w: %w", ErrNoQuorum, ctx.Err())
	}
}

// Propose has the command applied at most once, from any node and across
// changes of leader, and returns when State shows it. A refusal is a
// *metadata.Error. After an ErrNoQuorum the outcome is unknown.
func (n *Node) Propose(ctx context.Context, command metadata.Command) (metadata.Result, error) {
	return n.request(ctx, func(id RequestID) { n.core.Propose(id, command) })
}

// Decide is Propose for a command that rests on what the leader of term knew.
// It is never forwarded, and ends with ErrNotLeader when the term does.
func (n *Node) Decide(ctx context.Context, term uint64, command metadata.Command) (metadata.Result, error) {
	return n.request(ctx, func(id RequestID) { n.core.Decide(id, term, command) })
}

// Sync returns when State shows everything that was committed before the call.
func (n *Node) Sync(ctx context.Context) error {
	_, err := n.request(ctx, n.core.Read)
	return err
}

// State is the metadata as applied here, which the caller must not change. It
// is nil only on a joiner that has received none yet.
func (n *Node) State() *metadata.State { return n.view.Load().state }

// Changed is closed at the next change of State, Leader, Leading or CaughtUp. Take it before reading them.
func (n *Node) Changed() <-chan struct{} { return n.view.Load().changed }

// Leader is the node that leads, as far as this one knows, or NoNode.
func (n *Node) Leader() ids.Node { return n.view.Load().leader }

// Leading reports whether this node leads and has applied all that earlier leaders committed.
func (n *Node) Leading() (term uint64, ok bool) {
	term = n.view.Load().term
	return term, term != 0
}

// CaughtUp reports, on the leader, whether a member has answered lately and is near the commit index.
func (n *Node) CaughtUp(member ids.Member) bool {
	return slices.Contains(n.view.Load().caughtUp, member)
}

// Transfer asks, on the leader, that another voter take over. Watch Leader, and ask again.
func (n *Node) Transfer(to ids.Member) { n.tell(func() { n.core.Transfer(to) }) }

// Suspect says that a node is plainly dead. If it leads, the election starts at once.
func (n *Node) Suspect(node ids.Node) {
	n.tell(func() {
		if leader := n.core.Leader(); n.nodeOf(leader) == node {
			n.core.Suspect(leader)
		}
	})
}
