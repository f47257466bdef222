package transfer

import (
	"context"
	"errors"

	"github.com/klauspost/compress"
	"github.com/klauspost/compress/zstd"

	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/protocol"
)

// On a copy connection the receiver sends a Pull, and the source answers, again and again if the Pull asks for that.
// Nothing but the connection's own window holds it back. An answer is one of these bytes followed by the rest.
const (
	plainAnswer  = iota // The rest is a message.
	packedAnswer        // The rest is a message in a zstd frame.
	failedAnswer        // The rest is the text of an error.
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

// pack returns the parts of an answer, which hold until the next call.
func (p *packer) pack(head, body []byte) ([][]byte, error) {
	middle := body[len(body)/2:]
	if len(middle) < sampleBytes || compress.Estimate(middle[:sampleBytes]) < worthPacking {
		return [][]byte{{plainAnswer}, head, body}, nil
	}
	if p.encoder == nil {
		var err error
		p.encoder, err = zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		if err != nil {
			return nil, err
		}
	}
	p.whole = append(append(p.whole[:0], head...), body...)
	p.packed = p.encoder.EncodeAll(p.whole, p.packed[:0])
	return [][]byte{{packedAnswer}, p.packed}, nil
}

// servePulls is the source's end of a copy connection.
func (c *Copier) servePulls(_ context.Context, conn *peer.Conn) {
	var p packer
	for {
		frame, err := conn.Receive()
		if err != nil {
			return
		}
		pull, err := protocol.Decode(frame)
		if err != nil || pull.Kind != protocol.Pull {
			return
		}
		if err := c.stream(conn, &p, pull); err != nil {
			return
		}
	}
}

// stream sends the answers to one Pull. It returns only errors of the connection.
func (c *Copier) stream(conn *peer.Conn, p *packer, pull protocol.Message) error {
	for {
		answer, failure := protocol.Message{}, protocol.ErrNoSource
		if r, _ := c.replicas.Replica(pull.Partition); r != nil {
			answer, failure = r.Serve(pull)
		}
		var parts [][]byte
		if failure == nil {
			parts, failure = p.pack(answer.Encode(nil))
		}
		if failure != nil {
			parts = [][]byte{{failedAnswer}, []byte(failure.Error())}
		}
		err := conn.Send(parts...)
		answer.Chunk.Memory.Release()
		err = errors.Join(err, conn.Flush())
		if err != nil || failure != nil || !answer.More {
			return err
		}
		pull = pull.After(&answer)
	}
}
