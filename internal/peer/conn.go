package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/valyala/bytebufferpool"
)

const (
	// MaxFrame is the largest frame: room for a whole segment and its headers.
	MaxFrame = 80 << 20

	// bufferSize is all that an idle connection holds, once for each direction.
	bufferSize = 32 << 10
	// largePart is the size from which a system call is cheaper than a copy.
	largePart  = 16 << 10
	prefixSize = 4
)

// ErrFrameTooLarge is returned for a frame over the limit, sent or received.
var ErrFrameTooLarge = errors.New("frame too large")

// Conn carries frames, each a 4-byte big-endian length and that many bytes.
// One goroutine may send while another receives; any may close it.
type Conn struct {
	socket net.Conn
	remote Hello
	// close also stops the contexts that would close this connection from holding on to it.
	close func() error

	unsent []byte

	in      *bufio.Reader
	buffers *bytebufferpool.Pool
	large   *bytebufferpool.ByteBuffer // backs the last frame, if that did not fit into in
}

func newConn(socket net.Conn, buffers *bytebufferpool.Pool) *Conn {
	return &Conn{socket: socket, close: socket.Close, in: bufio.NewReaderSize(socket, bufferSize), buffers: buffers}
}

// Remote is what the other end said of itself.
func (c *Conn) Remote() Hello { return c.remote }

// Send queues one frame made of parts, which it does not keep. Only Flush
// makes sure that the frame leaves.
func (c *Conn) Send(parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > MaxFrame {
		return fmt.Errorf("%w: %d bytes to send, and the limit is %d", ErrFrameTooLarge, size, MaxFrame)
	}
	var prefix [prefixSize]byte
	binary.BigEndian.PutUint32(prefix[:], uint32(size))
	if err := c.queue(prefix[:]); err != nil {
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
	_, err := vector.WriteTo(c.socket)
	return err
}

// Flush writes what Send has queued.
func (c *Conn) Flush() error {
	if len(c.unsent) == 0 {
		return nil
	}
	_, err := c.socket.Write(c.unsent)
	c.unsent = c.unsent[:0]
	return err
}

// Receive returns the next frame, which is valid until the next Receive. The
// error is io.EOF only if the other end closed between frames. After any
// error, a timeout too, the connection is of no further use.
func (c *Conn) Receive() ([]byte, error) { return c.receive(MaxFrame) }

func (c *Conn) receive(limit uint32) ([]byte, error) {
	if c.large != nil {
		c.buffers.Put(c.large)
		c.large = nil
	}
	if _, err := c.in.Peek(1); err != nil {
		return nil, err
	}
	prefix, err := c.takeBuffered(prefixSize)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > limit {
		return nil, fmt.Errorf("%w: %d bytes announced, and the limit is %d", ErrFrameTooLarge, size, limit)
	}
	if size <= bufferSize {
		return c.takeBuffered(int(size))
	}
	return c.takeLarge(int(size))
}

func (c *Conn) takeBuffered(size int) ([]byte, error) {
	data, err := c.in.Peek(size)
	if err != nil {
		return nil, midFrame(err)
	}
	_, _ = c.in.Discard(size) // cannot fail after Peek
	return slices.Clip(data), nil
}

// takeLarge trusts the announced size only in proportion to what has arrived.
func (c *Conn) takeLarge(size int) ([]byte, error) {
	c.large = c.buffers.Get()
	frame := c.large.B[:0]
	for len(frame) < size {
		if len(frame) == cap(frame) {
			frame = slices.Grow(frame, min(size-len(frame), max(3*len(frame), 4*bufferSize)))
		}
		end := min(size, cap(frame))
		if _, err := io.ReadFull(c.in, frame[len(frame):end]); err != nil {
			return nil, midFrame(err)
		}
		frame = frame[:end]
	}
	c.large.B = frame
	return slices.Clip(frame), nil
}

func midFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Buffered reports whether more input has already been read from the socket.
func (c *Conn) Buffered() bool { return c.in.Buffered() > 0 }

// SetDeadline is as for a net.Conn.
func (c *Conn) SetDeadline(t time.Time) error { return c.socket.SetDeadline(t) }

// SetReadDeadline is as for a net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.socket.SetReadDeadline(t) }

// SetWriteDeadline is as for a net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.socket.SetWriteDeadline(t) }

// Close drops what was not flushed, and ends a Send or Receive in progress.
func (c *Conn) Close() error { return c.close() }
