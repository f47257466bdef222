// Package ids holds the identifiers that every layer shares. Each is a type
// of its own, so that an offset cannot be passed where an epoch is meant.
package ids

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
)

// Node is the id that operators and Kafka clients know a broker by.
type Node int32

// NoNode stands where a partition has no leader, as in Kafka's protocol.
const NoNode Node = -1

// Offset is the position of a record in its partition.
type Offset int64

// NoOffset is an offset that is not known.
const NoOffset Offset = -1

// Epoch is a partition's leader epoch. One epoch has at most one leader.
type Epoch int32

// NoEpoch is the epoch of an empty log, and of a request that asks for no check.
const NoEpoch Epoch = -1

// Incarnation tells the runs of one node apart; Kafka calls it the broker
// epoch. It is the index of the metadata entry that registered the run.
type Incarnation uint64

// Member identifies one copy of the metadata log to raft. It is never reused:
// a node that loses its copy comes back as a new member.
type Member uint64

// Disk identifies one store of records. A node that shows a new one has lost
// whatever it held.
type Disk uint64

// Random returns a non-zero id that no one else will draw.
func Random[T ~uint64]() T {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails, by its documentation
	return T(binary.BigEndian.Uint64(b[:]) | 1)
}

// Topic identifies a topic for life. A topic that is created again under the
// same name gets a new one, and so inherits no records.
type Topic [16]byte

// NewTopic draws a topic id.
func NewTopic() Topic {
	var t Topic
	_, _ = rand.Read(t[:]) // never fails, by its documentation
	t[0] &= 0x7f           // Kafka's tools would take a text that starts with a dash for a flag
	return t
}

// String is the form that Kafka's tools print.
func (t Topic) String() string { return base64.RawURLEncoding.EncodeToString(t[:]) }

// MarshalText implements encoding.TextMarshaler.
func (t Topic) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Topic) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(t) {
		return fmt.Errorf("%q is not a topic id", text)
	}
	*t = Topic(raw)
	return nil
}

// Partition identifies one log.
type Partition struct {
	Topic Topic `json:"topic"`
	Index int32 `json:"index"`
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Compare orders partitions by topic id, then by index.
func (p Partition) Compare(q Partition) int {
	return cmp.Or(bytes.Compare(p.Topic[:], q.Topic[:]), cmp.Compare(p.Index, q.Index))
}
