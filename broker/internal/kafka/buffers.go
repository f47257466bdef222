package kafka

import (
	"math/bits"

	"github.com/valyala/bytebufferpool"
)

// buffers is a pool for each power of two, so that a small frame never pins a
// large buffer and the budgets count what is really held.
type buffers [32]bytebufferpool.Pool

// bufferSize is the capacity of the buffer that get(n) returns.
func bufferSize(n int) int { return 1 << bits.Len(uint(n-1)) }

// get returns an empty buffer with room for n bytes.
func (p *buffers) get(n int) *bytebufferpool.ByteBuffer {
	b := p[bits.Len(uint(n-1))].Get()
	if cap(b.B) < n {
		b.B = make([]byte, 0, bufferSize(n))
	}
	return b
}

func (p *buffers) put(b *bytebufferpool.ByteBuffer) {
	if b == nil {
		return
	}
	b.B = b.B[:cap(b.B)] // a pool learns from lengths which capacities to keep
	p[bits.Len(uint(cap(b.B)))-1].Put(b)
}
