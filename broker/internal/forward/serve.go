package forward

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/peer"
)

const (
	// maxServedBytes bounds the requests of other nodes that are being served. It is a budget of its own. If clients'
	// requests could use it up, two nodes that forward to each other would each wait for the other.
	maxServedBytes = 128 << 20
	// perServed is what a request takes besides its bytes, which is mostly its goroutine.
	perServed = 16 << 10
)

// Serve answers the requests of other nodes from now on. A request of another kind, or an error of its handler,
// closes the connection.
func (f *Forwarder) Serve(handlers map[Kind]Handler) {
	f.cfg.Transport.Handle(peer.Forward, func(ctx context.Context, c *peer.Conn) { f.serve(ctx, newWire(c), handlers) })
}

func (f *Forwarder) serve(ctx context.Context, w *wire, handlers map[Kind]Handler) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		request, err := w.receive()
		handler := handlers[Kind(request.tag)]
		if err != nil || handler == nil {
			return
		}
		cost := int64(min(len(request.body)+perServed, maxServedBytes))
		if err := f.memory.Acquire(ctx, cost); err != nil {
			return
		}
		request.body = bytes.Clone(request.body)
		f.count(1)
		running.Go(func() {
			defer f.memory.Release(cost)
			defer f.count(-1)
			answer(ctx, w, handler, request)
		})
	}
}

func answer(ctx context.Context, w *wire, handler Handler, request message) {
	ctx, cancel := context.WithTimeout(ctx, maxTrip)
	defer cancel()
	body, err := handler(ctx, request.body)
	switch {
	case err != nil:
		w.Close()
	case body == nil:
		w.send(message{number: request.number, tag: turnedAway})
	default:
		w.send(message{number: request.number, tag: served, body: body})
	}
}

// count notes that a request has come, or has been answered. It takes the lock.
func (f *Forwarder) count(change int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serving += change
	f.lastServed = time.Now()
}

// Unused reports whether no request of another node has been served for so long. It takes the lock.
func (f *Forwarder) Unused(d time.Duration) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.serving == 0 && time.Since(f.lastServed) >= d
}
