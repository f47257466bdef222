// Package buffer recycles the memory that holds requests, answers and appends. Bulk load would
// otherwise allocate its whole throughput, and the collector would let the heap
// grow to twice what is live. Sizes are mixed, so each has a class of its own.
package buffer

import (
	"math/bits"
	"sync"
)

const (
	// Below 2^minShift bytes the allocator is as quick as a pool, and above
	// 2^maxShift a buffer is too rare to keep.
	minShift, maxShift = 12, 24
	// stepShift gives 8 classes to each power of two: at most an eighth is wasted.
	stepShift = 3
)

// Pool is ready for use, and safe for concurrent use.
type Pool struct {
	classes [(maxShift - minShift) << stepShift]sync.Pool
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

// Coarse rounds a size that is pooled up to a power of two, for which Get returns exactly that capacity.
// It suits buffers that are held briefly. Every class in use keeps idle buffers of its own, and for
// requests and answers those outweigh what finer classes would save.
func Coarse(n int) int {
	if class, _ := classOf(n); class == unpooled {
		return n
	}
	return 1 << bits.Len(uint(n-1))
}

// Get returns an empty buffer with room for n bytes.
func (p *Pool) Get(n int) []byte {
	class, size := classOf(n)
	if class != unpooled {
		b, kept := p.classes[class].Get().(*[]byte)
		if kept {
			return (*b)[:0]
		}
	}
	return make([]byte, 0, size)
}

// Put takes back a buffer that nobody uses any more.
func (p *Pool) Put(b []byte) {
	if class, size := classOf(cap(b)); class != unpooled && size == cap(b) {
		kept := b // so that only a pooled buffer's header goes to the heap
		p.classes[class].Put(&kept)
	}
}
