package conn

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// MinSplice is the size from which records are sent from where they were read.
// Below it a copy is cheaper than another element for writev.
const MinSplice = 4 << 10

// Output collects responses for one write. Only a connection's writer uses it.
type Output struct {
	// Bytes is all of the output but the splices. A reply that encodes its own response appends to it.
	Bytes []byte

	session *session
	// toll is that of the request that is being answered.
	toll    *toll
	splices []splice
	spliced int // bytes in splices
	// grown pays for Bytes, once that is more than the connection's own buffer.
	grown *Lease

	// Fetched records lie in chunks, and lease pays for them, until the next flush or DropRecords.
	chunks [][]byte
	lease  *Lease
}

// splice is records that go between Bytes[:at] and Bytes[at:].
type splice struct {
	at      int
	records []byte
}

// Size counts the splices too.
func (o *Output) Size() int { return len(o.Bytes) + o.spliced }

// Add appends a whole response frame.
func (o *Output) Add(h Header, resp kmsg.Response) error {
	if produced, ok := resp.(*kmsg.ProduceResponse); ok && o.toll != nil {
		produced.ThrottleMillis = o.toll.tell()
	}
	start := len(o.Bytes)
	grown := resp.AppendTo(AppendResponseHeader(o.Bytes, h))
	if grown == nil {
		return fmt.Errorf("%w: a field of the %s response is too long for its type", ErrProtocol, h.Key.Name())
	}
	o.Bytes = grown
	SetFrameSize(o.Bytes[start:], len(o.Bytes)-start)
	return nil
}

// AddRecords appends records that stay valid until the flush.
func (o *Output) AddRecords(records []byte) {
	if o.toll != nil {
		o.toll.fetch.owed += len(records)
	}
	if len(records) < MinSplice {
		o.Bytes = append(o.Bytes, records...)
		return
	}
	o.splices = append(o.splices, splice{at: len(o.Bytes), records: records})
	o.spliced += len(records)
}

// Pieces returns what the next write will send.
func (o *Output) Pieces() net.Buffers {
	pieces := make(net.Buffers, 0, 2*len(o.splices)+1)
	from := 0
	for _, s := range o.splices {
		pieces = append(pieces, o.Bytes[from:s.at], s.records)
		from = s.at
	}
	if from < len(o.Bytes) {
		pieces = append(pieces, o.Bytes[from:])
	}
	return pieces
}

// large reports whether the output should be sent without waiting for more.
func (o *Output) large() bool { return o.lease != nil || len(o.Bytes) >= writeBufferSize/2 }

// chargeGrowth charges the node with what the output has grown to.
func (o *Output) chargeGrowth() {
	if cap(o.Bytes) <= writeBufferSize {
		return
	}
	if o.grown == nil {
		o.grown = o.session.srv.cfg.Memory.Responses.charge(0, o.session.evict)
	}
	o.grown.resize(cap(o.Bytes))
}

// prepare waits for the memory to encode an answer of about n bytes, and allocates it.
func (o *Output) prepare(ctx context.Context, n int) (err error) {
	if limit := o.session.srv.cfg.Limits.ResponseBytes; n > limit {
		return fmt.Errorf("%w: the answer would take %d MiB, and the limit is %d MiB; ask for less at once", ErrProtocol, n>>20, limit>>20)
	}
	if n <= writeBufferSize {
		return nil
	}
	o.grown.Release()
	o.grown, err = o.session.roomForAnswer(ctx, n)
	if err != nil {
		return err
	}
	o.Bytes = slices.Grow(o.Bytes, n)
	return nil
}

func (o *Output) flush(ctx context.Context) error {
	defer o.reset()
	// After a failure the output may end in half a frame.
	if err := ctx.Err(); err != nil {
		return err
	}
	s := o.session
	if err := s.socket.SetWriteDeadline(time.Now().Add(s.srv.cfg.Limits.Transfer)); err != nil {
		return err
	}
	if len(o.splices) == 0 {
		o.DropRecords() // they were all copied, and the write may take long
		_, err := s.socket.Write(o.Bytes)
		return err
	}
	pieces := o.Pieces()
	_, err := pieces.WriteTo(s.socket)
	return err
}

// reset empties the output, and keeps no more memory than the connection's own.
func (o *Output) reset() {
	o.DropRecords()
	o.grown.Release()
	o.grown = nil
	o.Bytes = o.Bytes[:0]
	if cap(o.Bytes) > writeBufferSize {
		o.Bytes = nil
	}
}
