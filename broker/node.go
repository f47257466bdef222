// Package broker runs one ebb node inside a Go program, as `ebb serve` does.
//
//	node, err := broker.Start(ctx, broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0"})
//	...
//	defer node.Close()
//
// Any Kafka client can then use node.Addr().
package broker

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/internal/await"
)

// Node is a running broker.
type Node struct {
	// latest is replaced when the node must fetch the metadata afresh: after
	// the quorum was rebuilt elsewhere, or when its own copy is damaged.
	latest atomic.Pointer[incarnation]
	// retire forbids any further incarnation.
	retire context.CancelFunc
	done   chan struct{}
	err    error
}

// Start returns once the node has joined its cluster, or founded one, and
// serves. While there is no quorum it waits. The context bounds only the start.
func Start(ctx context.Context, cfg Config) (*Node, error) { return startOn(ctx, vfs.Default, cfg) }

func startOn(ctx context.Context, fs vfs.FS, cfg Config) (*Node, error) {
	if err := cfg.openKeyring(); err != nil {
		return nil, err
	}
	first, err := incarnate(ctx, fs, cfg)
	if err != nil {
		return nil, err
	}
	wanted, retire := context.WithCancel(context.Background())
	n := &Node{retire: retire, done: make(chan struct{})}
	n.latest.Store(first)
	go func() {
		defer close(n.done)
		n.err = n.outlive(wanted, first)
	}()
	return n, nil
}

// outlive follows one incarnation with the next, and returns why the last one ended.
func (n *Node) outlive(wanted context.Context, last *incarnation) error {
	for {
		<-last.done
		if !errors.Is(last.err, membership.ErrRejoin) {
			return last.err
		}
		last.log.Warn("joining again", "reason", last.err)
		// What the operator asked to be done once has been done.
		cfg := last.cfg
		cfg.RecoverQuorum = false
		cfg.Security.ResetAdmin = false
		cfg.Security.Reopen = false
		next, err := incarnate(wanted, last.fs, cfg)
		switch {
		case err != nil && errors.Is(err, wanted.Err()):
			return nil
		case err != nil:
			return err
		}
		n.latest.Store(next)
		if wanted.Err() != nil {
			next.end(errClosed)
		}
		last = next
	}
}

// ID is the node's id in its cluster.
func (n *Node) ID() int32 { return int32(n.latest.Load().process.Node) }

// Addr is the address that clients should use.
func (n *Node) Addr() string { return n.latest.Load().cfg.Advertise }

// Reload reads the files that Security and the listeners name, without waiting for the node to notice a change.
// Its error names each file that is refused. The node then goes on with what it had in the place of that one.
func (n *Node) Reload() error { return n.latest.Load().reload() }

// Done is closed when the node has ended, for whatever reason.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err says why the node ended by itself. It is nil until Done is closed.
func (n *Node) Err() error {
	if !await.IsClosed(n.done) {
		return nil
	}
	return n.err
}

// Stop ends the node so that nothing is stranded. It hands over its
// leaderships, its groups and the controller's role, and has a partition whose
// only current copy it holds moved elsewhere; with DrainOnStop it is emptied.
// Where there is no receiver or no quorum it just ends. If ctx ends first, the
// node logs what stays behind and ends, and Stop returns an error.
func (n *Node) Stop(ctx context.Context) error {
	n.retire()
	err := n.latest.Load().stop(ctx)
	return errors.Join(err, n.Close())
}

// Close ends the node at once and returns Err. Nothing that was acknowledged is
// lost, but to the other nodes it looks like a crash: see Stop.
func (n *Node) Close() error {
	n.retire()
	n.latest.Load().end(errClosed)
	<-n.done
	return n.err
}
