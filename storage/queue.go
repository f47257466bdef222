package storage

import (
	"context"
	"sync"
	"sync/atomic"
)

// queue hands work to the store's goroutines and never blocks the giver. It
// needs no limit, because a log or a file is in it at most once.
type queue[T any] struct {
	mu    sync.Mutex
	items []T
	ready chan struct{} // holds a token if there may be items
}

func newQueue[T any]() *queue[T] { return &queue[T]{ready: make(chan struct{}, 1)} }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (q *queue[T]) push(item T) {
	q.mu.Lock()
	q.items = append(q.items, item)
	q.mu.Unlock()
	signal(q.ready)
}

func (q *queue[T]) pop() (item T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return item, false
	}
	item, q.items[0] = q.items[0], item
	q.items = q.items[1:]
	return item, true
}

func (q *queue[T]) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items)
}

// serve works items off until ctx ends. Several goroutines may serve one queue.
func (q *queue[T]) serve(ctx context.Context, work func(T)) {
	for ctx.Err() == nil {
		if item, ok := q.pop(); ok {
			if q.len() > 0 {
				signal(q.ready)
			}
			work(item)
			continue
		}
		select {
		case <-q.ready:
		case <-ctx.Done():
		}
	}
}

// gate counts bytes, and is closed while they exceed a limit.
type gate struct {
	limit  int64
	bytes  atomic.Int64
	mu     sync.Mutex
	opened chan struct{} // nil unless somebody waits
}

func (g *gate) add(n int64) {
	if g.bytes.Add(n) > g.limit || n >= 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

// closed returns nil if the gate is open, and otherwise what to wait for.
func (g *gate) closed() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.bytes.Load() <= g.limit {
		return nil
	}
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
	return g.opened
}
