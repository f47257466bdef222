package listener

import (
	"container/list"
	"crypto/tls"
	"net"
	"sync"
)

// crowd bounds a set of connections. The one that has been quiet the longest
// makes room for a new one, so that idle sockets cannot shut the port. Every method takes the lock.
type crowd struct {
	mu     sync.Mutex
	queue  list.List // It holds each net.Conn, with the quietest in front.
	places map[net.Conn]*list.Element
}

func newCrowd() *crowd { return &crowd{places: map[net.Conn]*list.Element{}} }

func (c *crowd) add(conn net.Conn, limit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.places[conn] = c.queue.PushBack(conn)
	for c.queue.Len() > limit {
		quietest := c.queue.Remove(c.queue.Front()).(net.Conn)
		delete(c.places, quietest)
		socketOf(quietest).Close()
	}
}

// socketOf returns what carries a connection. Closing TLS itself would write, and may wait.
func socketOf(conn net.Conn) net.Conn {
	for {
		switch wrapper := conn.(type) {
		case *peeked:
			conn = wrapper.Conn
		case *tls.Conn:
			conn = wrapper.NetConn()
		default:
			return conn
		}
	}
}

func (c *crowd) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queue.Len()
}

func (c *crowd) heard(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if place := c.places[conn]; place != nil {
		c.queue.MoveToBack(place)
	}
}

func (c *crowd) remove(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if place := c.places[conn]; place != nil {
		c.queue.Remove(place)
		delete(c.places, conn)
	}
}
