package broker

import (
	"container/list"
	"net"
	"sync"
)

// crowd bounds a set of connections. The one that has been quiet the longest
// makes room for a new one, so that idle sockets cannot shut the port.
type crowd struct {
	limit  int
	mu     sync.Mutex
	order  list.List // of net.Conn, the quietest in front
	places map[net.Conn]*list.Element
}

func newCrowd(limit int) *crowd { return &crowd{limit: limit, places: map[net.Conn]*list.Element{}} }

func (c *crowd) add(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.places[conn] = c.order.PushBack(conn); c.order.Len() > c.limit {
		quietest := c.order.Remove(c.order.Front()).(net.Conn)
		delete(c.places, quietest)
		go quietest.Close() // with TLS that writes, and may wait
	}
}

func (c *crowd) heard(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if place := c.places[conn]; place != nil {
		c.order.MoveToBack(place)
	}
}

func (c *crowd) remove(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if place := c.places[conn]; place != nil {
		c.order.Remove(place)
		delete(c.places, conn)
	}
}
