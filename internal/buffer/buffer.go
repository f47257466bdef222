// Package buffer recycles the memory that holds requests, answers and appends. Bulk load would
// otherwise allocate its whole throughput, and the collector would let the heap
// grow to twice what is live. Sizes are mixed, so each has a class of its own.
package buffer

import (
	"math/bits"
	"sync"
	"time"
)

const (
	// Below 2^minShift bytes the allocator is as quick as a pool, and above
	// 2^maxShift a buffer is too rare to keep.
	minShift, maxShift = 12, 24
	// stepShift gives 8 classes to each power of two: at most an eighth of a new buffer is wasted.
	stepShift = 3
	classes   = (maxShift - minShift) << stepShift

	// MaxIdle is the most that is kept for later.
	MaxIdle = 32 << 20
	// A class that nobody has used for this long, or for up to twice as long, is given to the collector.
	idleFor = 5 * time.Second
)

// process is the one pool. A buffer that a connection has filled may end in a log, so the bound must hold for all together.
var process pool

// Get returns an empty buffer with room for n bytes.
func Get(n int) []byte { return process.get(n) }

// Put takes back a buffer that nobody uses any more.
func Put(b []byte) { process.put(b) }

// pool holds the buffers that are idle.
type pool struct {
	mu      sync.Mutex
	classes [classes]class
	idle    int
	// uses counts the buffers that came and went, and is the clock by which classes age.
	uses uint64
	// sweeping is set while a sweep is due, and sweptAt is what uses was at the last one.
	sweeping bool
	sweptAt  uint64
}

// class holds the idle buffers of one capacity.
type class struct {
	buffers [][]byte
	usedAt  uint64
}

// unpooled is the class of the sizes that are not kept.
const unpooled = -1

// classOf returns the class for n bytes, and the capacity of its buffers.
func classOf(n int) (class, size int) {
	if n <= 1<<minShift || n > 1<<maxShift {
		return unpooled, n
	}
	power := bits.Len(uint(n-1)) - 1
	step := (n - 1 - 1<<power) >> (power - stepShift)
	return (power-minShift)<<stepShift + step, 1<<power + (step+1)<<(power-stepShift)
}

// Coarse rounds a size that is pooled up to a power of two. No buffer that Get returns for n bytes is larger.
func Coarse(n int) int {
	if class, _ := classOf(n); class == unpooled {
		return n
	}
	return 1 << bits.Len(uint(n-1))
}

// get takes the lock.
func (p *pool) get(n int) []byte {
	least, size := classOf(n)
	if least == unpooled {
		return make([]byte, 0, n)
	}
	most, _ := classOf(Coarse(n))
	if b := p.take(least, most); b != nil {
		return b
	}
	return make([]byte, 0, size)
}

// take returns the smallest idle buffer of some classes, or nil. It takes the lock.
func (p *pool) take(least, most int) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := least; i <= most; i++ {
		if c := &p.classes[i]; len(c.buffers) > 0 {
			p.touch(c)
			return p.pop(c)
		}
	}
	return nil
}

// put takes the lock.
func (p *pool) put(b []byte) {
	i, size := classOf(cap(b))
	if i == unpooled || size != cap(b) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.idle+size > MaxIdle {
		p.pop(p.stalest())
	}
	c := &p.classes[i]
	c.buffers = append(c.buffers, b[:0])
	p.idle += size
	p.touch(c)
	p.sweepLater()
}

// touch needs the lock.
func (p *pool) touch(c *class) {
	p.uses++
	c.usedAt = p.uses
}

// pop needs the lock.
func (p *pool) pop(c *class) []byte {
	last := len(c.buffers) - 1
	b := c.buffers[last]
	c.buffers[last] = nil
	c.buffers = c.buffers[:last]
	p.idle -= cap(b)
	return b
}

// stalest returns the class with idle buffers that was used longest ago. It needs the lock.
func (p *pool) stalest() (stalest *class) {
	for i := range p.classes {
		c := &p.classes[i]
		if len(c.buffers) > 0 && (stalest == nil || c.usedAt < stalest.usedAt) {
			stalest = c
		}
	}
	return stalest
}

// sweepLater needs the lock.
func (p *pool) sweepLater() {
	if p.idle > 0 && !p.sweeping {
		p.sweeping = true
		time.AfterFunc(idleFor, p.sweep)
	}
}

// sweep drops the classes that were not used since the last sweep. It takes the lock.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.classes {
		c := &p.classes[i]
		for len(c.buffers) > 0 && c.usedAt <= p.sweptAt {
			p.pop(c)
		}
	}
	p.sweptAt = p.uses
	p.sweeping = false
	p.sweepLater()
}
