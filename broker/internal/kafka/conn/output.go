package kafka

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/buffer"
)

// minSplice is the size from which records are sent from where they were read.
// Below it a copy is cheaper than another element for writev.
const minSplice = 4 << 10

// output collects responses for one write. Only a session's writer uses it.
type output struct {
	session *session
	bytes   []byte
	splices []splice
	spliced int // bytes in splices

	// The memory that fetched records lie in, until the next flush or dropRecords.
	chunks [][]byte
	lease  *lease
	// grown pays for bytes, once that is more than the connection's own buffer.
	grown *lease
}

// splice is records that go between bytes[:at] and bytes[at:].
type splice struct {
	at      int
	records []byte
}

func (o *output) size() int { return len(o.bytes) + o.spliced }

func (o *output) large() bool { return o.lease != nil || len(o.bytes) >= writeBufferSize/2 }

// account charges the node with what the output has grown to.
func (o *output) account() {
	if cap(o.bytes) <= writeBufferSize {
		return
	}
	if o.grown == nil {
		o.grown = o.session.responses.charge(0, o.session.evict)
	}
	o.grown.resize(cap(o.bytes))
}

// prepare waits for the memory to encode an answer of about n bytes, and allocates it.
func (o *output) prepare(ctx context.Context, n int) (err error) {
	if limit := o.session.limits.responseBytes; n > limit {
		return fmt.Errorf("%w: the answer would take %d MiB, and the limit is %d MiB; ask for less at once", errProtocol, n>>20, limit>>20)
	}
	if n <= writeBufferSize {
		return nil
	}
	o.grown.release()
	if o.grown, err = o.session.roomForAnswer(ctx, n); err != nil {
		return err
	}
	o.bytes = slices.Grow(o.bytes, n)
	return nil
}

// add appends a whole response frame.
func (o *output) add(h header, resp kmsg.Response) error {
	start := len(o.bytes)
	grown := resp.AppendTo(appendResponseHeader(o.bytes, h))
	if grown == nil {
		return fmt.Errorf("%w: a field of the %s response is too long for its type", errProtocol, h.key.Name())
	}
	o.bytes = grown
	setFrameSize(o.bytes[start:], len(o.bytes)-start)
	return nil
}

// addRecords appends records that stay valid until the flush.
func (o *output) addRecords(records []byte) {
	if len(records) < minSplice {
		o.bytes = append(o.bytes, records...)
		return
	}
	o.splices = append(o.splices, splice{len(o.bytes), records})
	o.spliced += len(records)
}

// room returns an empty slice to read n bytes of records into. A response's
// first call waits for memory; a later one returns nil if there is none.
func (o *output) room(ctx context.Context, n int) ([]byte, error) {
	if len(o.chunks) > 0 {
		if last := o.chunks[len(o.chunks)-1]; cap(last)-len(last) >= n {
			return last[len(last):], nil
		}
	}
	// Twice the need, so that many short reads share a chunk.
	size := buffer.Size(max(2*n, 64<<10))
	if granted, err := o.reserve(ctx, size); !granted {
		return nil, err
	}
	chunk := o.session.buffers.Get(size)
	o.chunks = append(o.chunks, chunk)
	return chunk, nil
}

// reserve adds n bytes to the lease for records. Only a response's first call waits for them.
func (o *output) reserve(ctx context.Context, n int) (granted bool, err error) {
	if o.lease != nil {
		return o.lease.grow(n), nil
	}
	o.lease, err = o.session.responses.take(ctx, n, o.session.evict)
	return err == nil, err
}

// keep marks records that were read into the latest room as in use.
func (o *output) keep(records []byte) {
	last := o.chunks[len(o.chunks)-1]
	if free := last[len(last):cap(last)]; len(free) > 0 && &free[0] == &records[0] {
		o.chunks[len(o.chunks)-1] = last[:len(last)+len(records)]
		return
	}
	// A batch larger than the room was given memory of its own.
	o.lease.add(cap(records))
}

func (o *output) dropRecords() {
	for _, chunk := range o.chunks {
		o.session.buffers.Put(chunk)
	}
	o.lease.release()
	clear(o.chunks)
	clear(o.splices)
	o.chunks, o.lease, o.splices, o.spliced = o.chunks[:0], nil, o.splices[:0], 0
}

func (o *output) flush(ctx context.Context) error {
	s := o.session
	defer func() {
		o.dropRecords()
		o.grown.release()
		o.grown, o.bytes = nil, o.bytes[:0]
		if cap(o.bytes) > writeBufferSize {
			o.bytes = nil
		}
	}()
	// After a failure the output may end in half a frame.
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.conn.SetWriteDeadline(time.Now().Add(s.limits.transfer)); err != nil {
		return err
	}
	if len(o.splices) == 0 {
		o.dropRecords()
		_, err := s.conn.Write(o.bytes)
		return err
	}
	pieces := o.pieces()
	_, err := pieces.WriteTo(s.conn)
	return err
}

func (o *output) pieces() net.Buffers {
	pieces, from := make(net.Buffers, 0, 2*len(o.splices)+1), 0
	for _, s := range o.splices {
		pieces, from = append(pieces, o.bytes[from:s.at], s.records), s.at
	}
	if from < len(o.bytes) {
		pieces = append(pieces, o.bytes[from:])
	}
	return pieces
}
