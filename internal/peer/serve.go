package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
)

const (
	// maxInbound is some forty connections from each of a hundred nodes.
	maxInbound = 4096
	// The pause after a failed accept lets file descriptors come free. It doubles while accepts fail.
	firstAcceptPause = 10 * time.Millisecond
	lastAcceptPause  = 500 * time.Millisecond
	// remindEvery is how often a port that turns connections away says so.
	remindEvery = time.Minute
)

// Serve answers on the listener, which it closes, until ctx ends or the
// transport is closed. It returns when all handlers have, and then with nil.
func (t *Transport) Serve(ctx context.Context, listener net.Listener) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	release := context.AfterFunc(t.open, cancel)
	defer release()
	running.Go(func() {
		<-ctx.Done()
		listener.Close()
	})

	inbound := make(chan struct{}, maxInbound)
	var greeting lobby
	crowded := rate.Sometimes{Interval: remindEvery}
	failing := rate.Sometimes{Interval: remindEvery}
	for {
		conn, err := t.accept(ctx, listener, &failing)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return nil
		default:
			return fmt.Errorf("peer port: %w", err)
		}
		greeting.enter(conn)
		greeted := func() { greeting.leave(conn) }
		select {
		case inbound <- struct{}{}:
			running.Go(func() {
				t.answer(ctx, conn, greeted)
				greeted()
				<-inbound
			})
		default:
			crowded.Do(func() { t.logger.Warn("too many peer connections", "limit", maxInbound, "from", conn.RemoteAddr()) })
			conn.Close()
			greeted()
		}
	}
}

// accept waits out every failure but the end of the listener, or of ctx.
func (t *Transport) accept(ctx context.Context, listener net.Listener, failing *rate.Sometimes) (net.Conn, error) {
	for pause := firstAcceptPause; ; pause = min(2*pause, lastAcceptPause) {
		conn, err := listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		failing.Do(func() { t.logger.Warn("cannot accept a peer connection", "error", err) })
		if !await.Pause(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

// answer serves one connection. It calls greeted once the other end has said who it is. It takes the lock to find the
// handler.
func (t *Transport) answer(ctx context.Context, conn net.Conn, greeted func()) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := t.wrap(ctx, conn, "", Demands{})
	if err != nil {
		return
	}
	defer c.Close()
	if err := c.receiveHello(); err != nil {
		t.logger.Debug("dropped a peer connection", "from", conn.RemoteAddr(), "error", err)
		return
	}
	greeted()
	t.mu.Lock()
	handler := t.handlers[c.remote.Channel]
	t.mu.Unlock()

	reply := t.Self()
	reply.Channel = c.remote.Channel
	reply.To = c.remote.Node
	reply.Refusal = objection(c.remote, t.Self())
	// A node that expected another one here has still shown where it is itself.
	if reply.Refusal == "" || t.self.fellow(c.remote) {
		t.book.hear(c.remote.Node, c.remote.Address)
	}
	if reply.Refusal == "" && handler == nil {
		reply.Refusal = fmt.Sprintf("node %d does not serve the %s channel yet", t.self.Node, c.remote.Channel)
	}
	err = c.sendHello(reply)
	foreign := c.remote.Cluster != t.self.Cluster || c.remote.Generation != t.self.Generation
	if foreign && c.remote.Node != ids.NoNode {
		t.onForeign(c.remote)
	}
	if err != nil || reply.Refusal != "" {
		return
	}
	if err := c.bare.SetDeadline(time.Time{}); err != nil {
		return
	}
	handler(ctx, c)
}
