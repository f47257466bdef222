package protocol

import (
	"encoding/binary"
	"errors"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// Kind tells messages apart.
type Kind uint8

// A follower subscribes with Follow and reports with Ack; a receiver asks for
// one chunk with Pull. The other three are the answers.
const (
	Follow Kind = iota + 1
	Ack
	Pull
	Data
	Diverged // cut the log back, and ask again
	Restart  // wipe the log, install the checkpoint, and ask again
)

// Message is what replicas of one partition say to each other. Losing,
// repeating or reordering messages is safe; after a loss, progress needs the
// link to be connected anew.
type Message struct {
	Kind      Kind
	Partition ids.Partition
	Session

	// Follow and Pull: the sender's log. Diverged: the latest epoch that the
	// logs may share, in LastEpoch and End. Data: the sender's Purged.
	Position
	// Index is how far the sender of a Follow has applied the metadata.
	Index uint64

	// Follow and Ack.
	Durable ids.Offset
	Full    bool // the follower's disk is
	// Start is the log start: as synced in an Ack, as it should be in Data.
	Start ids.Offset

	// Data.
	Chunk     logstate.Chunk
	Committed ids.Offset
	Floor     ids.Offset // every assigned replica has the log up to here
	Handover  bool       // the follower is about to be made leader

	// Left is the backlog in bytes: in a Pull what is to be left for later, in
	// the answer what is.
	Left int64

	Checkpoint logstate.Checkpoint // Restart
}

// Session names one subscription of one follower.
type Session struct {
	Epoch       ids.Epoch
	Incarnation ids.Incarnation
	Token       uint64 // rises within an incarnation, and is never 0
}

func (s Session) after(other Session) bool {
	return s.Incarnation > other.Incarnation || s.Incarnation == other.Incarnation && s.Token > other.Token
}

// Position is enough of a log to tell whether it is a prefix of another.
type Position struct {
	End       ids.Offset
	LastEpoch ids.Epoch
	Digest    uint64 // of the epoch history
	Purged    ids.Offset
}

// ErrMalformed means that bytes from a peer are not a message.
var ErrMalformed = errors.New("malformed replication message")

// coder walks the fields of a message, in one order for both directions. Every
// number is a varint, so a field that a kind does not use costs a byte.
type coder struct {
	buf     []byte
	reading bool
	failed  bool
}

func number[T ~int32 | ~int64 | ~uint8 | ~uint64](c *coder, field *T) {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, int64(*field))
		return
	}
	value, n := binary.Varint(c.buf)
	c.failed = c.failed || n <= 0
	*field, c.buf = T(value), c.buf[max(n, 0):]
}

func (c *coder) flag(field *bool) {
	var n uint8
	if *field {
		n = 1
	}
	number(c, &n)
	*field = n != 0
}

func (c *coder) epochs(field *logstate.Epochs) {
	count := int64(len(*field))
	if number(c, &count); c.reading && count != 0 {
		if count < 0 || count > int64(len(c.buf)/2) {
			c.failed = true
			return
		}
		*field = make(logstate.Epochs, count)
	}
	for i, e := range *field {
		number(c, &e.Epoch)
		number(c, &e.Start)
		if c.reading {
			(*field)[i] = e
			c.failed = c.failed || i > 0 && (e.Epoch <= (*field)[i-1].Epoch || e.Start <= (*field)[i-1].Start)
		}
	}
}

func (m *Message) code(c *coder) {
	number(c, &m.Kind)
	number(c, &m.Partition.Index)
	number(c, &m.Epoch)
	number(c, &m.Incarnation)
	number(c, &m.Token)
	// Data has no use for Durable, so its place carries the chunk's arrival. An older node sends zero there, and ignores it.
	durable := &m.Durable
	if m.Kind == Data {
		durable = (*ids.Offset)(&m.Chunk.Arrived)
	}
	for _, offset := range [...]*ids.Offset{
		&m.End, &m.Purged, durable, &m.Start, &m.Chunk.From, &m.Chunk.Next, &m.Committed, &m.Floor,
		&m.Checkpoint.Start, &m.Checkpoint.Purged, &m.Checkpoint.ProducersAt,
	} {
		number(c, offset)
	}
	number(c, &m.LastEpoch)
	number(c, &m.Digest)
	number(c, &m.Index)
	number(c, &m.Left)
	c.flag(&m.Full)
	c.flag(&m.Handover)
	c.epochs(&m.Chunk.Epochs)
	c.epochs(&m.Checkpoint.Epochs)
}

// Encode appends the message's head to dst. The body, which follows it on the
// wire, is returned apart so that it need not be copied.
func (m *Message) Encode(dst []byte) (head, body []byte) {
	c := coder{buf: append(dst, m.Partition.Topic[:]...)}
	if m.code(&c); m.Kind == Restart {
		return c.buf, m.Checkpoint.Producers
	}
	return c.buf, m.Chunk.Batches
}

// Decode reads a message and checks its batches. The result points into frame.
func Decode(frame []byte) (Message, error) {
	var m Message
	c := coder{buf: frame[copy(m.Partition.Topic[:], frame):], reading: true}
	if m.code(&c); c.failed || m.Kind < Follow || m.Kind > Restart || m.Chunk.Next < m.Chunk.From {
		return m, ErrMalformed
	}
	if m.Kind == Restart {
		m.Checkpoint.Producers = c.buf
		return m, nil
	}
	m.Chunk.Batches = c.buf
	if err := m.Chunk.Batches.Verify(); err != nil {
		return m, errors.Join(ErrMalformed, err)
	}
	return m, nil
}
