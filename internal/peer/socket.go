package peer

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// ErrStalled says that not one byte passed for as long as the connection's patience.
var ErrStalled = errors.New("the connection carries nothing")

// looks is how many times a socket is tried within its patience. One deadline
// would not do: it also passes while this process stands still, and the kernel
// wakes a writer only once much of the send buffer has come free.
const looks = 2

// socket is the bare connection, below TLS, where every byte can be seen. It
// judges the other end by whether bytes pass, never by how long a frame takes.
type socket struct {
	net.Conn
	// A patience of 0 leaves the deadline alone. Each belongs to the goroutine that reads, or writes.
	readPatience, writePatience time.Duration

	// arrivedAt is when a byte last came in.
	arrivedAt instant
}

func (s *socket) Read(p []byte) (n int, err error) {
	err = persist(s.readPatience, s.SetReadDeadline, func() (bool, error) {
		var err error
		n, err = s.Conn.Read(p)
		return n > 0, err
	})
	if n > 0 {
		s.arrivedAt.set()
	}
	return n, err
}

func (s *socket) Write(p []byte) (written int, err error) {
	err = persist(s.writePatience, s.SetWriteDeadline, func() (bool, error) {
		n, err := s.Conn.Write(p[written:])
		written += n
		return n > 0, err
	})
	return written, err
}

// writeAll writes several buffers with one system call, if the kernel has room for them.
func (s *socket) writeAll(vector net.Buffers) error {
	return persist(s.writePatience, s.SetWriteDeadline, func() (bool, error) {
		n, err := vector.WriteTo(s.Conn) // It drops what it has written from the vector.
		return n > 0, err
	})
}

// persist repeats an attempt that runs into its deadline, until a whole patience has brought no progress.
func persist(patience time.Duration, setDeadline func(time.Time) error, attempt func() (progress bool, err error)) error {
	if patience == 0 {
		_, err := attempt()
		return err
	}
	for fruitless := 0; fruitless < looks; {
		_ = setDeadline(time.Now().Add(patience / looks)) // It fails only on a closed socket, as the attempt then will.
		progress, err := attempt()
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case progress:
			fruitless = 0
		default:
			fruitless++
		}
	}
	return ErrStalled
}

// origin gives an instant the monotonic clock.
var origin = time.Now()

// instant is a time that one goroutine sets and others read.
type instant struct{ sinceOrigin atomic.Int64 }

func (i *instant) set()           { i.sinceOrigin.Store(int64(time.Since(origin))) }
func (i *instant) get() time.Time { return origin.Add(time.Duration(i.sinceOrigin.Load())) }
