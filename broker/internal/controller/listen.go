package controller

import (
	"context"
	"sync"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/peer"
)

// listener is a voter's end of a stream.
type listener struct {
	conn   *peer.Conn
	orders chan []heartbeat.Order
}

// offer replaces the orders that have not left yet. It needs the lock of the ears.
func (l *listener) offer(orders []heartbeat.Order) {
	select {
	case <-l.orders:
	default:
	}
	l.orders <- orders
}

// listen hears one node's reports and sends it its orders, until the connection ends.
func (c *Controller) listen(_ context.Context, conn *peer.Conn) {
	conn.SetReadPatience(deaf)
	conn.SetWritePatience(deaf)
	node := conn.Remote().Node
	l := &listener{conn: conn, orders: make(chan []heartbeat.Order, 1)}
	c.ears.attach(node, l)
	var ordering sync.WaitGroup
	ordering.Go(func() {
		for orders := range l.orders {
			if err := sendJSON(conn, orders); err != nil {
				conn.Close()
			}
		}
	})
	for {
		report, err := receiveJSON[heartbeat.Report](conn)
		if err != nil || report.Node != node {
			break
		}
		c.hear(report)
	}
	conn.Close()
	c.ears.detach(node, l)
	ordering.Wait()
}
