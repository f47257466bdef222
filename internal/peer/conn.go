package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"sync/atomic"

	"github.com/ebb/ebb/internal/buffer"
)

const (
	// MaxFrame is the largest frame: room for a whole segment and its headers.
	MaxFrame = 80 << 20
	// maxMessage bounds a message that travels in several frames. It is also protobuf's limit.
	maxMessage = math.MaxInt32
	// moreFollows is set in the prefix of every frame of a message but the last.
	moreFollows = 1 << 31

	// bufferSize is all that an idle connection holds, once for each direction.
	bufferSize = 32 << 10
	// largePart is the size from which a system call is cheaper than a copy.
	largePart  = 16 << 10
	prefixSize = 4
	// trustedSize is the most memory that a frame gets on its word. It has room for a table.
	trustedSize = 2 << 20
)

// ErrFrameTooLarge is returned for a message over the limit, sent or received.
var ErrFrameTooLarge = errors.New("frame too large")

// Conn carries messages. A message is one frame, which is a 4-byte big-endian
// length and that many bytes, or several frames if it is over MaxFrame.
// One goroutine may send while another receives; any may close it.
type Conn struct {
	// stream is the bare socket, or TLS on top of it.
	stream net.Conn
	bare   *socket
	remote Hello
	// close also stops the contexts that would close this connection from holding on to it.
	close func() error

	unsent []byte

	in *bufio.Reader
	// large backs the last message, if that did not fit into the reader's buffer.
	large *buffer.Shared

	// These describe a message for which Receive is waiting, once its first bytes are here.
	midMessage atomic.Bool
	began      instant
	taken      atomic.Int64
}

func newConn(stream net.Conn, bare *socket) *Conn {
	return &Conn{stream: stream, bare: bare, close: bare.Close, in: bufio.NewReaderSize(stream, bufferSize)}
}

// Remote is what the other end said of itself.
func (c *Conn) Remote() Hello { return c.remote }

// Send queues one message made of parts, which it does not keep. Only Flush
// makes sure that it leaves. After ErrFrameTooLarge nothing of the message has
// been queued, and the connection can still be used.
func (c *Conn) Send(parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	switch {
	case size <= MaxFrame:
		return c.sendFrame(uint32(size), parts)
	case size > maxMessage:
		return fmt.Errorf("%w: %d bytes to send, and the limit is %d", ErrFrameTooLarge, size, maxMessage)
	case ofLevel1(c.remote):
		return tooLargeForLevel1(size, c.remote)
	}
	for _, part := range parts {
		for piece := range slices.Chunk(part, MaxFrame) {
			if err := c.sendFrame(moreFollows|uint32(len(piece)), [][]byte{piece}); err != nil {
				return err
			}
		}
	}
	return c.sendFrame(0, nil)
}

func (c *Conn) sendFrame(prefix uint32, parts [][]byte) error {
	var encoded [prefixSize]byte
	binary.BigEndian.PutUint32(encoded[:], prefix)
	if err := c.queue(encoded[:]); err != nil {
		return err
	}
	for _, part := range parts {
		write := c.queue
		if len(part) >= largePart {
			write = c.writeThrough
		}
		if err := write(part); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) queue(part []byte) error {
	if len(c.unsent)+len(part) > bufferSize {
		if err := c.Flush(); err != nil {
			return err
		}
	}
	c.unsent = append(c.unsent, part...)
	return nil
}

func (c *Conn) writeThrough(part []byte) error {
	vector := net.Buffers{c.unsent, part}
	c.unsent = c.unsent[:0]
	if plain, ok := c.stream.(*socket); ok {
		return plain.writeAll(vector)
	}
	_, err := vector.WriteTo(c.stream)
	return err
}

// Flush writes what Send has queued.
func (c *Conn) Flush() error {
	if len(c.unsent) == 0 {
		return nil
	}
	_, err := c.stream.Write(c.unsent)
	c.unsent = c.unsent[:0]
	return err
}

// Receive returns the next message, which is valid until the next Receive. The
// error is io.EOF only if the other end closed between messages. After any
// error, a timeout too, the connection is of no further use.
func (c *Conn) Receive() ([]byte, error) { return c.receive(MaxFrame) }

// Memory returns the buffer of the last message, or nil if it has none of its own. Whoever holds that keeps the message valid.
func (c *Conn) Memory() *buffer.Shared { return c.large }

// receive takes frames of up to limit bytes each.
func (c *Conn) receive(limit uint32) ([]byte, error) {
	c.large.Release()
	c.large = nil
	if _, err := c.in.Peek(1); err != nil {
		return nil, err
	}
	size, more, err := c.takePrefix(limit)
	if err != nil {
		return nil, err
	}
	if more && limit < MaxFrame {
		return nil, fmt.Errorf("%w: several frames announced, and the limit is %d bytes", ErrFrameTooLarge, limit)
	}
	if !more && size <= c.in.Buffered() {
		return c.takeBuffered(size)
	}

	c.began.set()
	c.taken.Store(0)
	c.midMessage.Store(true)
	defer c.midMessage.Store(false)
	if !more && size <= bufferSize {
		return c.takeBuffered(size)
	}
	c.large = buffer.Share(min(size, trustedSize))
	for {
		if err := c.takeLarge(size); err != nil {
			return nil, err
		}
		if !more {
			return slices.Clip(c.large.Bytes), nil
		}
		size, more, err = c.takePrefix(min(limit, uint32(maxMessage-len(c.large.Bytes))))
		if err != nil {
			return nil, err
		}
	}
}

func (c *Conn) takePrefix(limit uint32) (size int, more bool, err error) {
	encoded, err := c.takeBuffered(prefixSize)
	if err != nil {
		return 0, false, err
	}
	prefix := binary.BigEndian.Uint32(encoded)
	more = prefix&moreFollows != 0
	prefix &^= moreFollows
	if prefix > limit {
		return 0, false, fmt.Errorf("%w: %d bytes announced, and the limit is %d", ErrFrameTooLarge, prefix, limit)
	}
	return int(prefix), more, nil
}

func (c *Conn) takeBuffered(size int) ([]byte, error) {
	data, err := c.in.Peek(size)
	if err != nil {
		return nil, midFrame(err)
	}
	_, _ = c.in.Discard(size) // It cannot fail after Peek.
	return slices.Clip(data), nil
}

// takeLarge adds a frame to c.large. It trusts the announced size only in proportion to what has arrived.
func (c *Conn) takeLarge(size int) error {
	for end := len(c.large.Bytes) + size; len(c.large.Bytes) < end; {
		if held := len(c.large.Bytes); held == c.large.Size() {
			grown := buffer.Share(min(end, max(4*held, trustedSize)))
			grown.Bytes = append(grown.Bytes, c.large.Bytes...)
			c.large.Release()
			c.large = grown
		}
		message := c.large.Bytes
		n, err := c.in.Read(message[len(message):min(end, cap(message))])
		c.large.Bytes = message[:len(message)+n]
		if err != nil && len(c.large.Bytes) < end {
			return midFrame(err)
		}
		c.taken.Store(int64(len(c.large.Bytes)))
	}
	return nil
}

func midFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Close drops what was not flushed, and ends a Send or Receive in progress.
func (c *Conn) Close() error { return c.close() }
