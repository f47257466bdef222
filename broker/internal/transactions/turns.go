package transactions

import (
	"context"
	"sync"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

// maxCalls bounds the calls of one kind that are under way to one node. Each takes a connection, and thousands may wait for a node that is slow.
const maxCalls = 128

// turns makes calls wait for their turn. The zero value is ready, and it is safe for concurrent use.
type turns struct {
	mu    sync.Mutex
	taken map[ids.Node]chan struct{}
}

// take returns a function that ends the turn. It takes the lock.
func (ts *turns) take(ctx context.Context, node ids.Node) (end func(), err error) {
	ts.mu.Lock()
	if ts.taken == nil {
		ts.taken = map[ids.Node]chan struct{}{}
	}
	if ts.taken[node] == nil {
		ts.taken[node] = make(chan struct{}, maxCalls)
	}
	taken := ts.taken[node]
	ts.mu.Unlock()
	select {
	case taken <- struct{}{}:
		return func() { <-taken }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func callInTurn[Q, A any](ctx context.Context, ts *turns, t *peer.Transport, method peer.Method[Q, A], node ids.Node, q Q) (a A, err error) {
	end, err := ts.take(ctx, node)
	if err != nil {
		return a, err
	}
	defer end()
	return method.Call(ctx, t, node, q)
}
