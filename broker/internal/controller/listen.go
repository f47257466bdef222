package controller

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/peer"
)

// listener is a voter's end of a stream.
type listener struct {
	conn   *peer.Conn
	orders chan []heartbeat.Order
}

// offer replaces the orders that have not left yet. It is called under the lock of the ears.
func (l *listener) offer(orders []heartbeat.Order) {
	select {
	case <-l.orders:
	default:
	}
	l.orders <- orders
}

func (c *Controller) listen(_ context.Context, conn *peer.Conn) {
	conn.SetReadPatience(deaf)
	conn.SetWritePatience(deaf)
	node, l := conn.Remote().Node, &listener{conn: conn, orders: make(chan []heartbeat.Order, 1)}
	c.ears.mu.Lock()
	c.ears.listeners[node] = l
	c.ears.mu.Unlock()
	var ordering sync.WaitGroup
	ordering.Go(func() {
		for orders := range l.orders {
			if sendJSON(conn, orders) != nil {
				conn.Close()
			}
		}
	})
	for {
		var report heartbeat.Report
		if frame, err := conn.Receive(); err != nil || json.Unmarshal(frame, &report) != nil || report.Node != node {
			break
		}
		c.hear(report)
	}
	conn.Close()
	c.ears.mu.Lock()
	if c.ears.listeners[node] == l {
		delete(c.ears.listeners, node)
	}
	close(l.orders)
	c.ears.mu.Unlock()
	ordering.Wait()
}
