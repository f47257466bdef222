package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/protocol"
)

// puller is one worker's connections to its sources.
type puller struct {
	transport *peer.Transport
	conns     map[ids.Node]link
	decoder   func() (*zstd.Decoder, error)
}

type link struct {
	*peer.Conn
	hangUp context.CancelFunc
}

// rest lets go of all that an idle worker does not need.
func (w *puller) rest() {
	for _, conn := range w.conns {
		conn.hangUp()
	}
	clear(w.conns)
	w.decoder = nil
}

// exchange sends a request, and shows take its answers until the last, or until take has had enough. An answer holds only during
// the call. A connection lasts as long as ctx. It is closed if pullCtx ends during the exchange, or if answers are still to come.
func (w *puller) exchange(ctx, pullCtx context.Context, p *pull, request protocol.Message, take taker) error {
	conn, open := w.conns[p.order.Source]
	if !open {
		ctx, conn.hangUp = context.WithCancel(ctx)
	}
	disarm := context.AfterFunc(pullCtx, conn.hangUp)
	var err error
	if !open {
		conn.Conn, err = w.transport.Dial(ctx, p.order.Source, peer.Copy)
	}
	if err == nil {
		p.conn.Store(conn.Conn)
		err = conn.Send(request.Encode(nil))
		err = errors.Join(err, conn.Flush())
	}
	complete := false
	if err == nil {
		complete, err = w.receive(conn.Conn, take)
	} else {
		err = brief(err)
	}
	stillOpen := disarm()
	if stillOpen && complete {
		w.conns[p.order.Source] = conn
	} else {
		conn.hangUp()
		delete(w.conns, p.order.Source)
	}
	return err
}

// taker stores an answer, and reports whether it has use for another.
type taker func(answer *protocol.Message) (goOn bool, err error)

// receive reports whether it has read the last answer.
func (w *puller) receive(conn *peer.Conn, take taker) (complete bool, err error) {
	for {
		frame, err := conn.Receive()
		if err != nil {
			return false, brief(err)
		}
		answer, err := w.unpack(frame, conn.Memory())
		if err != nil {
			return !errors.Is(err, errBadAnswer), err // The source ends its answers with a failure.
		}
		goOn, err := take(&answer)
		answer.Chunk.Memory.Release()
		if !answer.More || !goOn || err != nil {
			return !answer.More, err
		}
	}
}

// brief leaves out the ports, so that copies with one cause show as one problem.
func brief(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// unpack takes a frame and the buffer that it lies in, if any. The caller releases the Memory of the result.
func (w *puller) unpack(frame []byte, memory *buffer.Shared) (protocol.Message, error) {
	if len(frame) == 0 {
		return protocol.Message{}, errBadAnswer
	}
	switch rest := frame[1:]; frame[0] {
	case plainAnswer:
		return decode(rest, memory.Hold())
	case failedAnswer:
		return protocol.Message{}, fmt.Errorf("%.200q", rest)
	case packedAnswer:
		memory, err := w.decompress(rest)
		if err != nil {
			return protocol.Message{}, fmt.Errorf("%w: %w", errBadAnswer, err)
		}
		return decode(memory.Bytes, memory)
	}
	return protocol.Message{}, errBadAnswer
}

func (w *puller) decompress(packed []byte) (*buffer.Shared, error) {
	if w.decoder == nil {
		w.decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
			return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(peer.MaxFrame))
		})
	}
	decoder, err := w.decoder()
	if err != nil {
		return nil, err
	}
	var header zstd.Header
	if err := header.Decode(packed); err != nil {
		return nil, err
	}
	memory := buffer.Share(int(min(header.FrameContentSize, peer.MaxFrame)))
	memory.Bytes, err = decoder.DecodeAll(packed, memory.Bytes)
	return memory, err
}

// decode keeps its error to one line, since it ends up in a job's status.
func decode(message []byte, memory *buffer.Shared) (protocol.Message, error) {
	m, err := protocol.Decode(message)
	if err != nil {
		return m, fmt.Errorf("%w: %.200q", errBadAnswer, err.Error())
	}
	m.Chunk.Memory = memory
	return m, nil
}
