package storage

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/release"
)

// crowdWindow is the time in which the appends must come that make a crowd. It then counts for twice as long.
const crowdWindow = time.Second

// crowd tells whether many logs are taking appends of a middle size: too small for a sync each, and together too much to write twice.
// Only then are packs worth the second sync that an append waits for. It is safe for concurrent use.
type crowd struct {
	engine *Engine
	// Times are nanoseconds since the engine was opened. until is when the crowd has gone.
	until atomic.Int64

	mu sync.Mutex
	// These describe the present window. It is named by when it began.
	window      int64
	logs, bytes int64
}

// note counts an append. It takes the lock.
func (c *crowd) note(l *Log, bytes int64) {
	lim := &c.engine.limits.pack
	if bytes < lim.least || bytes >= lim.alone || !c.engine.mayWrite(release.Packs) {
		return
	}
	now := int64(time.Since(c.engine.opened))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.window == 0 || time.Duration(now-c.window) > crowdWindow {
		c.window = now
		c.logs = 0
		c.bytes = 0
	}
	if l.crowdedIn.Swap(c.window) != c.window {
		c.logs++
	}
	c.bytes += bytes
	if c.logs >= lim.logs && c.bytes >= lim.rate {
		c.until.Store(now + int64(2*crowdWindow))
	}
}

func (c *crowd) present() bool { return int64(time.Since(c.engine.opened)) < c.until.Load() }
