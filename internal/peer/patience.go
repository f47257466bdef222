package peer

import (
	"context"
	"sync"
	"time"
)

// Arrival is a message of which a part has come in.
type Arrival struct {
	// Bytes is how much of it is here.
	Bytes int64
	// Began is when its first bytes came, and Latest when the latest did.
	Began, Latest time.Time
}

// Arriving describes the message that Receive is in the middle of, if any. Any goroutine may call it.
func (c *Conn) Arriving() (Arrival, bool) {
	if !c.midMessage.Load() {
		return Arrival{}, false
	}
	return Arrival{Bytes: c.taken.Load(), Began: c.began.get(), Latest: c.bare.arrivedAt.get()}, true
}

// SetReadPatience makes Receive fail with ErrStalled once it has waited so long
// for the next byte. A message may take any time while its bytes keep coming.
// It must not be called during a Receive.
func (c *Conn) SetReadPatience(patience time.Duration) { c.bare.readPatience = patience }

// SetWritePatience makes Send and Flush fail with ErrStalled once the other end
// has taken no byte for so long. It must not be called during either.
func (c *Conn) SetWritePatience(patience time.Duration) { c.bare.writePatience = patience }

// WithPatience is context.WithTimeout for calls whose replies may be long. When
// the time is up, the context lasts for as long as a reply keeps coming in.
func WithPatience(ctx context.Context, patience time.Duration) (context.Context, context.CancelFunc) {
	w := &watch{patience: patience, conns: map[*Conn]bool{}}
	ctx, w.end = context.WithCancelCause(context.WithValue(ctx, watchKey{}, w))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(patience, w.expire)
	return ctx, w.stop
}

type watchKey struct{}

// watch knows the connections on which the calls of one context await replies. Every method takes the lock.
type watch struct {
	patience time.Duration
	end      context.CancelCauseFunc

	mu    sync.Mutex
	timer *time.Timer
	conns map[*Conn]bool
}

// watchReply shows a connection to the context's watch, if it has one, until done is called. It takes the watch's lock, and
// so does done.
func watchReply(ctx context.Context, c *Conn) (done func()) {
	w, ok := ctx.Value(watchKey{}).(*watch)
	if !ok {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.conns[c] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.conns, c)
	}
}

// expire ends the context, unless a reply is still coming in.
func (w *watch) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	var left time.Duration
	for c := range w.conns {
		if arrival, ok := c.Arriving(); ok {
			left = max(left, w.patience-time.Since(arrival.Latest))
		}
	}
	if left > 0 {
		w.timer.Reset(left)
	} else {
		w.end(context.DeadlineExceeded)
	}
}

func (w *watch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.end(context.Canceled)
}
