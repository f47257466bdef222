package storage

import (
	"sync"
	"sync/atomic"
)

// gate counts bytes, and is closed while they exceed a limit.
type gate struct {
	limit int64
	bytes atomic.Int64

	mu     sync.Mutex
	opened chan struct{} // It is nil unless somebody waits.
}

// add changes the count. It takes the lock only if that may open the gate.
func (g *gate) add(n int64) {
	bytes := g.bytes.Add(n)
	if bytes > g.limit || n >= 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

// closed returns nil if the gate is open, and otherwise what to wait for. It takes the lock.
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
