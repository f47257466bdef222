package forward

import (
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/peer"
)

// A message is a number that the sender of a request chooses, a tag, and a body. The tag of a request is its Kind.
const (
	numberSize = 8
	headSize   = numberSize + 1
)

// These are the tags of answers.
const (
	served     = 1
	turnedAway = 2
)

// writePatience is how long the other end may take no byte.
const writePatience = 10 * time.Second

var errShort = errors.New("a message is too short")

type message struct {
	number uint64
	tag    uint8
	body   []byte
}

// wire is a connection that carries many requests at once, or their answers.
type wire struct {
	*peer.Conn
	// senders counts those that hold mu or wait for it. Only the last of them flushes.
	senders atomic.Int64
	mu      sync.Mutex
}

func newWire(c *peer.Conn) *wire {
	c.SetWritePatience(writePatience)
	return &wire{Conn: c}
}

// send closes the connection if it fails, which is how the ends learn of that. It takes the lock.
func (w *wire) send(m message) {
	head := append(binary.BigEndian.AppendUint64(nil, m.number), m.tag)
	w.senders.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.Send(head, m.body)
	last := w.senders.Add(-1) == 0
	if err == nil && last {
		err = w.Flush()
	}
	if err != nil {
		w.Close()
	}
}

// receive returns a message whose body is valid until the next call. Only one goroutine may call it.
func (w *wire) receive() (message, error) {
	frame, err := w.Receive()
	if err != nil {
		return message{}, err
	}
	if len(frame) < headSize {
		return message{}, errShort
	}
	return message{number: binary.BigEndian.Uint64(frame), tag: frame[numberSize], body: frame[headSize:]}, nil
}
