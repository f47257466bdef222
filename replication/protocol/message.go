package protocol

import (
	"errors"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/table"
	"github.com/ebb/ebb/internal/varint"
)

// Kind tells messages apart.
type Kind uint8

// The kinds of message. Their numbers travel between nodes.
const (
	Follow   Kind = iota + 1 // A follower subscribes, and describes its log.
	Ack                      // A follower reports what it has synced.
	Pull                     // A receiver asks a source for history.
	Data                     // A leader or a source sends records, or only news.
	Diverged                 // The follower is to cut its log back, and ask again.
	Restart                  // The follower or receiver is to wipe its log, install the checkpoint, and ask again.
)

// Message is what replicas of one partition say to each other. Losing,
// repeating or reordering messages is safe; after a loss, progress needs the
// link to be connected anew.
//
// Each field's comment names the kinds that use it. In other kinds it is zero.
type Message struct {
	// Kind and Partition are in every message.
	Kind      Kind
	Partition ids.Partition
	// Session is in every message but a Pull and its answer, which belong to no subscription.
	Session

	// Position describes the sender's log in Follow and Pull. Diverged uses only LastEpoch and End,
	// for the latest epoch that the logs may share and its end in the leader's log. Data uses only Purged, unless it has More.
	Position
	// Index, in Follow, is how far the sender has applied the metadata.
	Index uint64

	// Durable, in Follow and Ack, is the offset below which the follower has synced its log.
	Durable ids.Offset
	// Full, in Follow and Ack, says that the follower's disk is too full for producers' writes.
	Full bool
	// HasReaders, in Follow and Ack, says that clients read from the follower. It needs release.FollowerReads.
	HasReaders bool
	// Start, in Follow and Ack, is the log start that the follower has synced. In Data it is the one that it should have.
	Start ids.Offset

	// Chunk, in Data, holds the records. It is empty if the message only brings news.
	Chunk logstate.Chunk
	// Committed, in Data, is the high watermark. In the answer to a Pull it is where pulling ends.
	Committed ids.Offset
	// Floor, in Data from a leader, is the offset up to which every assigned replica has the log.
	Floor ids.Offset
	// Handover, in Data from a leader, says that the follower is about to be made leader.
	Handover bool

	// Left, in Pull, is how many bytes are to be left for later. In the answer to a Pull it is how many are left.
	Left int64

	// Grain, in Pull, is 0 unless the cluster has release.Streams. It then asks for one answer after another until only Left remains.
	// A stored table of up to so many bytes comes whole, even if that leaves less.
	Grain int64
	// More, in the answer to such a Pull, says that another answer follows. Position is then the receiver's once it has taken this one,
	// but for Purged.
	More bool

	// Checkpoint, in Restart, is where the log is to start.
	Checkpoint logstate.Checkpoint
}

// Session names one subscription of one follower.
type Session struct {
	Epoch       ids.Epoch
	Incarnation ids.Incarnation
	// Token rises within an incarnation, and is never 0.
	Token uint64
}

// after reports whether the follower opened this session later than another.
func (s Session) after(other Session) bool {
	if s.Incarnation != other.Incarnation {
		return s.Incarnation > other.Incarnation
	}
	return s.Token > other.Token
}

// Position is enough of a log to tell whether it is a prefix of another.
type Position struct {
	End       ids.Offset
	LastEpoch ids.Epoch
	// Digest sums up the log's epochs.
	Digest uint64
	// Purged is the offset below which the log may lack tombstones. See purged.go.
	Purged ids.Offset
}

// ErrMalformed means that bytes from a peer are not a message.
var ErrMalformed = errors.New("malformed replication message")

// form says how Data carries its chunk. Any of its bits needs release.Streams.
type form uint8

const (
	asTable form = 1 << iota
	endsSegment
	moreFollows
)

func (m *Message) form() (f form) {
	if m.Chunk.Table != nil {
		f |= asTable
	}
	if m.Chunk.EndsSegment {
		f |= endsSegment
	}
	if m.More {
		f |= moreFollows
	}
	return f
}

// fields goes through a message's fields, in the same sequence for writing and for reading. A field that a kind does not use
// costs a byte.
func (m *Message) fields(row *varint.Row, form *form) {
	varint.Number(row, &m.Kind)
	varint.Number(row, &m.Partition.Index)
	varint.Number(row, &m.Epoch)
	varint.Number(row, &m.Incarnation)
	varint.Number(row, &m.Token)
	// Data and Pull have no use for Durable, so its place carries the chunk's arrival, or the grain.
	durable := &m.Durable
	switch m.Kind {
	case Data:
		durable = (*ids.Offset)(&m.Chunk.Arrived)
	case Pull:
		durable = (*ids.Offset)(&m.Grain)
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
	// Data has no use for Full, so its place carries the form.
	if m.Kind == Data {
		varint.Number(row, form)
	} else {
		varint.Flag(row, &m.Full)
	}
	// Only Data has a use for Handover, so in other kinds its place carries HasReaders.
	flag := &m.HasReaders
	if m.Kind == Data {
		flag = &m.Handover
	}
	varint.Flag(row, flag)
	m.Chunk.Epochs.Fields(row)
	m.Checkpoint.Epochs.Fields(row)
}

// Encode appends the message's head to dst. The body, which follows it on the
// wire, is returned apart so that it need not be copied.
func (m *Message) Encode(dst []byte) (head, body []byte) {
	row := varint.Row{Bytes: append(dst, m.Partition.Topic[:]...)}
	m.fields(&row, new(m.form()))
	if m.Kind == Restart {
		return row.Bytes, m.Checkpoint.Producers
	}
	return row.Bytes, m.Chunk.Body()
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
	var f form
	m.fields(&row, &f)
	if row.Malformed || !m.wellFormed() {
		return m, ErrMalformed
	}
	if m.Kind == Restart {
		m.Checkpoint.Producers = row.Bytes
		return m, nil
	}
	m.More = f&moreFollows != 0
	m.Chunk.EndsSegment = f&endsSegment != 0
	if err := m.takeBody(row.Bytes, f); err != nil {
		return m, errors.Join(ErrMalformed, err)
	}
	return m, nil
}

// takeBody checks each byte of a chunk once: by the sums of a table's blocks, or else by those of the batches.
func (m *Message) takeBody(body []byte, f form) error {
	if f&asTable == 0 {
		m.Chunk.Batches = body
		return m.Chunk.Batches.Verify()
	}
	whole, err := table.Check(body)
	m.Chunk.Table = &whole
	return err
}
