package peer

import (
	"cmp"
	"context"
	"net"
	"sync"

	"github.com/ebb/ebb/internal/ids"
)

// maxIdleCallers is how many connections to one node outlast a burst of calls. Each transaction makes a few.
const maxIdleCallers = 32

// caller is a connection for calls. It is read even while idle, so that one
// whose other end has gone is found out before a call is lost on it.
type caller struct {
	conn    *Conn
	replies chan []byte
	alive   context.Context
	hangUp  context.CancelFunc
}

// newCaller opens a connection for calls. It takes the lock of the idle callers.
func (t *Transport) newCaller(ctx context.Context, node ids.Node) (*caller, error) {
	c := &caller{replies: make(chan []byte)}
	c.alive, c.hangUp = context.WithCancel(t.open)
	// The connection outlives ctx, but the dial does not.
	release := context.AfterFunc(ctx, c.hangUp)
	defer release()
	var err error
	c.conn, err = t.Dial(c.alive, node, Calls)
	if err != nil {
		c.hangUp()
		return nil, cmp.Or(ctx.Err(), err)
	}
	t.callers.mu.Lock()
	defer t.callers.mu.Unlock()
	if t.callers.closed {
		return nil, net.ErrClosed
	}
	t.callers.reading.Go(func() {
		pump(c.alive, c.conn, c.replies)
		c.hangUp()
		c.conn.Close()
	})
	return c, nil
}

func (c *caller) exchange(name string, body []byte) ([]byte, error) {
	if err := c.conn.Send([]byte(name+separator), body); err != nil {
		return nil, err
	}
	if err := c.conn.Flush(); err != nil {
		return nil, err
	}
	reply, ok := <-c.replies
	if !ok {
		return nil, errHungUp
	}
	return reply, nil
}

// callers are the connections for calls that are idle. Every method takes the lock.
type callers struct {
	reading sync.WaitGroup

	mu     sync.Mutex
	idle   map[ids.Node][]*caller
	closed bool
}

func (p *callers) take(node ids.Node) *caller {
	p.mu.Lock()
	defer p.mu.Unlock()
	for last := len(p.idle[node]) - 1; last >= 0; last-- {
		c := p.idle[node][last]
		p.idle[node] = p.idle[node][:last]
		if c.alive.Err() == nil {
			return c
		}
	}
	return nil
}

func (p *callers) put(node ids.Node, c *caller) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle[node]) == maxIdleCallers {
		c.hangUp()
		return
	}
	p.idle[node] = append(p.idle[node], c)
}

// close waits for the readers, whose connections end with the transport.
func (p *callers) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.reading.Wait()
}
