package protocol

import (
	"errors"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/varint"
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

// fields goes through a message, in one order for both directions. A field that a kind does not use costs a byte.
func (m *Message) fields(row *varint.Row) {
	varint.Number(row, &m.Kind)
	varint.Number(row, &m.Partition.Index)
	varint.Number(row, &m.Epoch)
	varint.Number(row, &m.Incarnation)
	varint.Number(row, &m.Token)
	// Data has no use for Durable, so its place carries the chunk's arrival. An older node sends zero there, and ignores it.
	durable := &m.Durable
	if m.Kind == Data {
		durable = (*ids.Offset)(&m.Chunk.Arrived)
	}
	for _, offset := range [...]*ids.Offset{
		&m.End, &m.Purged, durable, &m.Start, &m.Chunk.From, &m.Chunk.Next, &m.Committed, &m.Floor,
		&m.Checkpoint.Start, &m.Checkpoint.Purged, &m.Checkpoint.ProducersAt,
	} {
		varint.Number(row, offset)
	}
	varint.Number(row, &m.LastEpoch)
	varint.Number(row, &m.Digest)
	varint.Number(row, &m.Index)
	varint.Number(row, &m.Left)
	varint.Flag(row, &m.Full)
	varint.Flag(row, &m.Handover)
	m.Chunk.Epochs.Fields(row)
	m.Checkpoint.Epochs.Fields(row)
}

// Encode appends the message's head to dst. The body, which follows it on the
// wire, is returned apart so that it need not be copied.
func (m *Message) Encode(dst []byte) (head, body []byte) {
	row := varint.Row{Bytes: append(dst, m.Partition.Topic[:]...)}
	m.fields(&row)
	if m.Kind == Restart {
		return row.Bytes, m.Checkpoint.Producers
	}
	return row.Bytes, m.Chunk.Batches
}

func (m *Message) wellFormed() bool {
	knownKind := m.Kind >= Follow && m.Kind <= Restart
	return knownKind && m.Chunk.Next >= m.Chunk.From && m.Chunk.Epochs.Rising() && m.Checkpoint.Epochs.Rising()
}

// Decode reads a message and checks its batches. The result points into frame.
func Decode(frame []byte) (Message, error) {
	var m Message
	topicSize := copy(m.Partition.Topic[:], frame)
	row := varint.Row{Bytes: frame[topicSize:], Reading: true}
	m.fields(&row)
	if row.Malformed || !m.wellFormed() {
		return m, ErrMalformed
	}
	if m.Kind == Restart {
		m.Checkpoint.Producers = row.Bytes
		return m, nil
	}
	m.Chunk.Batches = row.Bytes
	if err := m.Chunk.Batches.Verify(); err != nil {
		return m, errors.Join(ErrMalformed, err)
	}
	return m, nil
}
