package clock

import (
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Clock is a Core that reads the machine's monotonic clock. It is safe for concurrent use.
// Each of its exported methods takes the lock, and the others have nothing to do with it.
type Clock struct {
	wall  func() time.Time
	began time.Time

	mu   sync.RWMutex
	core *Core
}

// New returns a Clock for a wall clock, which is time.Now except in tests.
func New(wall func() time.Time, past Memory) *Clock {
	return &Clock{wall: wall, began: time.Now(), core: NewCore(wall(), past)}
}

func (c *Clock) mono() time.Duration { return time.Since(c.began) }

// Stamp is Core.Stamp. It has no monotonic reading, so it must not time a wait.
func (c *Clock) Stamp() time.Time {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.core.Stamp(c.mono())
}

// Reached is Core.Reached.
func (c *Clock) Reached(age time.Duration) time.Time {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.core.Reached(c.mono(), age)
}

// Read is Core.Read.
func (c *Clock) Read() Reading {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.core.Read(c.mono())
}

// Memory is Core.Memory.
func (c *Clock) Memory() Memory {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.core.Memory(c.mono())
}

// Ask times a question to a witness and hears its answer. It does not hold the lock while it asks.
func (c *Clock) Ask(node ids.Node, question func() (Reading, error)) error {
	asked := c.mono()
	reading, err := question()
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.core.Hear(node, reading, asked, c.mono())
	return nil
}

// Tick is Core.Tick, and returns the verdict on the wall clock.
func (c *Clock) Tick(witnesses []ids.Node) Skew {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.mono()
	wall := c.wall()
	// A process that stood still between the two readings would see a jump.
	if stoodStill := c.mono()-before > slack/10; !stoodStill {
		c.core.Tick(before, wall, witnesses)
	}
	return c.core.Skew()
}
