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
	"github.com/ebb/ebb/internal/release"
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

func (v *view) equal(other *view) bool {
	return v.state == other.state && v.leader == other.leader && v.term == other.term && slices.Equal(v.caughtUp, other.caughtUp)
}

// Node runs a Core on a Log and a Transport. Its methods are safe for concurrent use.
type Node struct {
	log       *Log
	transport *peer.Transport
	logger    *slog.Logger
	onLevel   func(release.Level) error

	inbox   chan func()
	stopped chan struct{}
	view    atomic.Pointer[view]
	running sync.WaitGroup

	// These belong to the loop.
	core    *Core
	level   release.Level // as onLevel was last told
	waiting map[RequestID]chan<- Outcome
	links   map[ids.Member]*link
	greeted map[ids.Member]ids.Node // from hellos, for members that the state here does not know yet
}

// New takes over the log and serves the transport's raft channel. It calls onLevel with the cluster's
// level, now and whenever that changes, before State shows it. An error from that is final.
func New(log *Log, transport *peer.Transport, onLevel func(release.Level) error, logger *slog.Logger) (*Node, error) {
	core, err := NewCore(log.Member(), log.stored, logger)
	if err != nil {
		return nil, err
	}
	// The core has the log's content, which would otherwise stay in memory for ever.
	log.stored = Stored{}
	log.state = nil
	core.outlines = outlines{}
	n := &Node{
		log:       log,
		transport: transport,
		logger:    logger,
		onLevel:   onLevel,
		inbox:     make(chan func(), inboxSize),
		stopped:   make(chan struct{}),
		core:      core,
		waiting:   map[RequestID]chan<- Outcome{},
		links:     map[ids.Member]*link{},
		greeted:   map[ids.Member]ids.Node{},
	}
	if err := n.noteLevel(core.State()); err != nil {
		return nil, err
	}
	n.view.Store(&view{state: core.State(), leader: ids.NoNode, changed: make(chan struct{})})
	transport.Handle(peer.Raft, n.receive)
	return n, nil
}

// request has the loop begin a request, and waits for its outcome.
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
