package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/protocol"
)

// puller is one worker's connections to its sources.
type puller struct {
	transport *peer.Transport
	conns     map[ids.Node]link
	decoder   func() (*zstd.Decoder, error)
	unpacked  []byte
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
	w.unpacked = nil
}

// exchange returns an answer that holds until the next. A connection lasts as
// long as ctx, and is closed if pullCtx ends during the exchange.
func (w *puller) exchange(ctx, pullCtx context.Context, p *pull, request protocol.Message) (protocol.Message, error) {
	conn, open := w.conns[p.source]
	if !open {
		ctx, conn.hangUp = context.WithCancel(ctx)
	}
	disarm := context.AfterFunc(pullCtx, conn.hangUp)
	var frame []byte
	var err error
	if !open {
		conn.Conn, err = w.transport.Dial(ctx, p.source, peer.Copy)
	}
	if err == nil {
		p.conn.Store(conn.Conn)
		err = conn.Send(request.Encode(nil))
		err = errors.Join(err, conn.Flush())
	}
	if err == nil {
		frame, err = conn.Receive()
	}
	stillOpen := disarm()
	if stillOpen && err == nil {
		w.conns[p.source] = conn
	} else {
		conn.hangUp()
		delete(w.conns, p.source)
	}
	if err != nil {
		return protocol.Message{}, brief(err)
	}
	return w.unpack(frame)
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

func (w *puller) unpack(frame []byte) (protocol.Message, error) {
	if len(frame) == 0 {
		return protocol.Message{}, errBadAnswer
	}
	switch rest := frame[1:]; frame[0] {
	case plainAnswer:
		return decode(rest)
	case failedAnswer:
		return protocol.Message{}, fmt.Errorf("%.200q", rest)
	case packedAnswer:
		if w.decoder == nil {
			w.decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
				return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(peer.MaxFrame))
			})
		}
		decoder, err := w.decoder()
		if err == nil {
			w.unpacked, err = decoder.DecodeAll(rest, w.unpacked[:0])
		}
		if err != nil {
			return protocol.Message{}, fmt.Errorf("%w: %w", errBadAnswer, err)
		}
		return decode(w.unpacked)
	}
	return protocol.Message{}, errBadAnswer
}

// decode keeps its error to one line, since it ends up in a job's status.
func decode(message []byte) (protocol.Message, error) {
	m, err := protocol.Decode(message)
	if err != nil {
		return m, fmt.Errorf("%w: %.200q", errBadAnswer, err.Error())
	}
	return m, nil
}
