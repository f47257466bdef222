package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Dial opens a connection to a node. It closes when ctx ends.
func (t *Transport) Dial(ctx context.Context, node ids.Node, channel Channel) (*Conn, error) {
	hello := t.Self()
	hello.Channel = channel
	hello.To = node
	var failure error
	for _, address := range t.book.candidates(node) {
		c, err := t.dial(ctx, address, hello)
		if err == nil {
			t.book.hear(node, address)
			return c, nil
		}
		// Nodes can return at each other's addresses, so whoever is here instead is worth noting.
		if refused, ok := errors.AsType[*RefusedError](err); ok && t.self.fellow(refused.Remote) {
			t.book.hear(refused.Remote.Node, address)
		}
		if failure == nil {
			failure = fmt.Errorf("node %d at %s: %w", node, address, err)
		}
	}
	if failure == nil {
		failure = fmt.Errorf("node %d: %w", node, ErrNoAddress)
	}
	return nil, failure
}

// Identify asks who is at an address, of whatever cluster, without claiming
// to be any node itself.
func (t *Transport) Identify(ctx context.Context, address string) (Hello, error) {
	hello := t.Self()
	hello.Channel = Calls
	hello.Node = ids.NoNode
	hello.To = ids.NoNode
	c, err := t.dial(ctx, address, hello)
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Remote, nil
	}
	if err != nil {
		return Hello{}, err
	}
	defer c.Close()
	return c.remote, nil
}

// dial opens a connection to an address. A node in transition tries again with less, for as long as the other end hangs up.
func (t *Transport) dial(ctx context.Context, address string, hello Hello) (c *Conn, err error) {
	for _, omitted := range t.security.omissions() {
		c, err = t.dialWithout(ctx, address, hello, omitted)
		if !hungUp(err) {
			break
		}
	}
	return c, err
}

// dialWithout connects, and goes through the proof and the hellos.
func (t *Transport) dialWithout(ctx context.Context, address string, hello Hello, omitted Demands) (*Conn, error) {
	if t.open.Err() != nil {
		return nil, net.ErrClosed
	}
	conn, err := connect(ctx, address)
	if err != nil {
		return nil, err
	}
	c, err := t.wrap(ctx, conn, address, omitted)
	if err != nil {
		return nil, err
	}
	if err := t.greet(c, hello); err != nil {
		c.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return c, nil
}

func connect(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: handshakeTimeout}).DialContext(ctx, "tcp", address)
}

// greet is the dialler's part of the hellos.
func (t *Transport) greet(c *Conn, hello Hello) error {
	if err := c.sendHello(hello); err != nil {
		return err
	}
	if err := c.receiveHello(); err != nil {
		return err
	}
	if c.remote.Cluster == hello.Cluster {
		t.security.heed(c.remote.Demands)
	}
	if c.remote.Cluster == hello.Cluster && c.remote.Generation != hello.Generation {
		t.onForeign(c.remote)
	}
	reason := cmp.Or(c.remote.Refusal, objection(hello, c.remote))
	if reason != "" {
		return &RefusedError{Remote: c.remote, Reason: reason}
	}
	return c.bare.SetDeadline(time.Time{})
}
