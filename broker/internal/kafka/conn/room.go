package conn

import (
	"context"

	"github.com/ebb/ebb/internal/buffer"
)

// minChunk is the least memory that is taken at once for fetched records.
const minChunk = 64 << 10

// Room returns an empty slice to read n bytes of records into. A response's
// first call waits for memory; a later one returns nil if there is none. Any call returns nil while a quota allows no records.
func (o *Output) Room(ctx context.Context, n int) ([]byte, error) {
	if len(o.chunks) > 0 {
		if last := o.chunks[len(o.chunks)-1]; cap(last)-len(last) >= n {
			return last[len(last):], nil
		}
	}
	// A chunk has twice the need, so that many short reads share it.
	size := buffer.Coarse(max(2*n, minChunk))
	granted, err := o.reserve(ctx, size)
	if !granted {
		return nil, err
	}
	chunk := buffer.Get(size)
	o.chunks = append(o.chunks, chunk)
	return chunk, nil
}

// Keep marks records that were read into the latest Room as in use.
func (o *Output) Keep(records []byte) {
	last := o.chunks[len(o.chunks)-1]
	free := last[len(last):cap(last)]
	inChunk := len(free) > 0 && &free[0] == &records[0]
	if !inChunk {
		// A batch larger than the room was given memory of its own.
		o.lease.add(cap(records))
		return
	}
	o.chunks[len(o.chunks)-1] = last[:len(last)+len(records)]
}

// AwaitQuota reports whether the client may be given records now. Room and Reserve ask that too.
// It is for a caller that must not hold anything else through the wait.
func (o *Output) AwaitQuota(ctx context.Context) bool { return o.toll.awaitTurn(ctx) }

// Reserve pays for n more bytes of records that are read elsewhere. Only a response's first call waits for them.
func (o *Output) Reserve(ctx context.Context, n int) (granted bool, err error) {
	granted, err = o.reserve(ctx, n)
	o.toll.payAhead(n)
	return granted, err
}

func (o *Output) reserve(ctx context.Context, n int) (granted bool, err error) {
	if o.lease != nil {
		return o.lease.grow(n), nil
	}
	mayRead := o.toll.awaitTurn(ctx)
	if !mayRead {
		return false, ctx.Err()
	}
	o.lease, err = o.session.srv.cfg.Memory.Responses.take(ctx, n, o.session.evict)
	return err == nil, err
}

// Correct changes what Reserve has granted by n bytes, once the real size is known.
// Unlike the other methods, it may be called from several goroutines.
func (o *Output) Correct(n int) { o.lease.add(n) }

// DropRecords lets go of all records, and of their memory.
func (o *Output) DropRecords() {
	o.toll.endTurn()
	for _, chunk := range o.chunks {
		buffer.Put(chunk)
	}
	clear(o.chunks)
	o.chunks = o.chunks[:0]
	o.lease.Release()
	o.lease = nil
	clear(o.splices)
	o.splices = o.splices[:0]
	o.spliced = 0
}
