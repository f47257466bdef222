package broker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/auth/inspect"
	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/listener"
	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

var errClosed = errors.New("closed")

// incarnation is a node from one registration to its end, with all its parts.
type incarnation struct {
	cfg Config
	fs  vfs.FS
	log *slog.Logger
	// notices are what this node has to say in `ebb status`.
	notices *problem.Notices
	// clock dates arrivals, and says what has come of age.
	clock *clock.Clock

	process metadata.Process
	storage *storage.Engine
	ledger  *custody.Ledger
	member  *membership.Membership
	// joined is member, for the watch on the files, which begins before the node has joined.
	joined atomic.Pointer[membership.Membership]
	// replicas is atomic because the storage engine, which is opened first, calls back from its own goroutines.
	replicas  atomic.Pointer[replication.Manager]
	trail     *audit.Trail
	port      *listener.Port
	kafka     *kafka.Server
	stopper   *membership.Stopper
	inspector *inspect.Inspector

	// life ends when the node should. Its cause is errClosed, or what went wrong.
	life context.Context
	end  context.CancelCauseFunc
	// undo holds what is then to be done, from the last to the first.
	undo []func() error
	// done is closed after that, and err is then set.
	done chan struct{}
	err  error
}

// incarnate starts an incarnation. It tries again for as long as the node is told to rejoin.
func incarnate(ctx context.Context, fs vfs.FS, cfg Config) (*incarnation, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	for {
		n := &incarnation{cfg: cfg, fs: fs, log: cfg.Logger, notices: problem.NewNotices(cfg.Logger), done: make(chan struct{})}
		n.life, n.end = context.WithCancelCause(context.Background())
		err := n.start(ctx)
		if err == nil {
			go n.watch()
			return n, nil
		}
		n.end(err)
		err = errors.Join(err, n.tearDown())
		if !errors.Is(err, membership.ErrRejoin) || ctx.Err() != nil {
			return nil, err
		}
		n.log.Warn("joining again", "reason", err)
	}
}

// stop does all that Node.Stop does before it closes the node.
func (n *incarnation) stop(ctx context.Context) error {
	if await.IsClosed(n.life.Done()) {
		return nil
	}
	n.noteStop()
	n.trail.SumUp()
	n.trail.Flush(ctx)
	err := n.stopper.Stop(ctx, n.life)
	n.port.Refuse()
	n.kafka.Close(ctx)
	n.rememberHandovers()
	return err
}

// rememberHandovers lets the next incarnation forward too. The stop is clean without that.
func (n *incarnation) rememberHandovers() {
	handed := n.replicas.Load().AllHanded()
	if len(handed) == 0 || !n.member.Quorum.State().Level.Has(release.Forwarding) {
		return
	}
	if err := forward.Remember(n.fs, n.cfg.DataDir, handed); err != nil {
		n.log.Warn("cannot note what this node has handed over; after its next start, clients that come for that are refused", "error", err)
	}
}

// watch takes the incarnation apart once its life or its membership has ended.
func (n *incarnation) watch() {
	defer close(n.done)
	select {
	case <-n.member.Done():
		n.end(n.member.Err())
	case <-n.life.Done():
	}
	n.err = n.tearDown()
	if cause := context.Cause(n.life); !errors.Is(cause, errClosed) {
		n.err = cause
	}
}

// atEnd adds a step that cannot fail to undo.
func (n *incarnation) atEnd(step func()) {
	n.undo = append(n.undo, func() error {
		step()
		return nil
	})
}

func (n *incarnation) tearDown() (err error) {
	for _, undo := range slices.Backward(n.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
