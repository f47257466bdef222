package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/klauspost/compress"
	"github.com/klauspost/compress/zstd"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/protocol"
)

// On a copy connection the receiver sends a Pull, and the source answers with
// one of these bytes followed by the rest. Every batch carries its checksum.
const (
	plainAnswer  = iota // a message
	packedAnswer        // a message in a zstd frame
	failedAnswer        // the text of an error
)

const (
	// A chunk is packed if a sample of this size from its middle looks at least so compressible.
	sampleBytes  = 4 << 10
	worthPacking = 0.15
)

var errBadAnswer = errors.New("malformed answer to a pull")

// packer is one connection's means to compress, made when it is first needed.
type packer struct {
	encoder       *zstd.Encoder
	whole, packed []byte
}

func (p *packer) pack(head, body []byte) ([][]byte, error) {
	middle := body[len(body)/2:]
	if len(middle) < sampleBytes || compress.Estimate(middle[:sampleBytes]) < worthPacking {
		return [][]byte{{plainAnswer}, head, body}, nil
	}
	if p.encoder == nil {
		var err error
		p.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		if err != nil {
			return nil, err
		}
	}
	p.whole = append(append(p.whole[:0], head...), body...)
	p.packed = p.encoder.EncodeAll(p.whole, p.packed[:0])
	return [][]byte{{packedAnswer}, p.packed}, nil
}

func (c *Copier) servePulls(_ context.Context, conn *peer.Conn) {
	var p packer
	var buf []byte
	for {
		frame, err := conn.Receive()
		if err != nil {
			return
		}
		pull, err := protocol.Decode(frame)
		if err != nil || pull.Kind != protocol.Pull {
			return
		}
		answer, err := protocol.Message{}, protocol.ErrNoSource
		if r, _ := c.replicas.Replica(pull.Partition); r != nil {
			answer, err = r.Serve(pull, buf)
		}
		var parts [][]byte
		if err == nil {
			parts, err = p.pack(answer.Encode(nil))
		}
		if err != nil {
			parts = [][]byte{{failedAnswer}, []byte(err.Error())}
		}
		if cap(answer.Chunk.Batches) > cap(buf) {
			buf = answer.Chunk.Batches
		}
		if conn.Send(parts...) != nil || conn.Flush() != nil {
			return
		}
	}
}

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
	w.decoder, w.unpacked = nil, nil
}

// exchange returns an answer that holds until the next. A connection lasts as
// long as ctx, and is closed if pullCtx ends during the exchange.
func (w *puller) exchange(ctx, pullCtx context.Context, p *pull, request protocol.Message) (protocol.Message, error) {
	conn, open := w.conns[p.source]
	if !open {
		ctx, conn.hangUp = context.WithCancel(ctx)
	}
	keep := context.AfterFunc(pullCtx, conn.hangUp)
	var frame []byte
	var err error
	if !open {
		conn.Conn, err = w.transport.Dial(ctx, p.source, peer.Copy)
	}
	if err == nil {
		p.conn.Store(conn.Conn)
		err = errors.Join(conn.Send(request.Encode(nil)), conn.Flush())
	}
	if err == nil {
		frame, err = conn.Receive()
	}
	if keep() && err == nil {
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
	var errno syscall.Errno
	switch {
	case errors.As(err, &errno):
		return errno
	case errors.Is(err, io.EOF):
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
