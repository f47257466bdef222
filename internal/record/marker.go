package record

import (
	"cmp"
	"encoding/binary"

	"github.com/ebb/ebb/internal/ids"
)

// Serial names a transaction to the partitions that it writes to. Of one producer's transactions, a later one has a higher serial.
// A coordinator that takes a transaction over gives it a new one. The zero value is none.
type Serial struct {
	// Coordinator is the first epoch of the coordinator's tenure.
	Coordinator ids.Epoch `json:"coordinator"`
	// Number rises within that tenure, from 1.
	Number int64 `json:"number"`
}

// After reports whether s is the higher.
func (s Serial) After(other Serial) bool {
	return cmp.Or(cmp.Compare(s.Coordinator, other.Coordinator), cmp.Compare(s.Number, other.Number)) > 0
}

// Marker ends a producer's transaction in one partition.
type Marker struct {
	Producer int64 `json:"producer"`
	Epoch    int16 `json:"epoch"`
	Commit   bool  `json:"commit"`
	// Serial is zero for an abort by an operator.
	Serial Serial `json:"serial"`
}

// A marker's key is a version and its type. Its value is a version and the coordinator's epoch, as in
// Kafka, and then the serial's number, which Kafka's readers pass over.
const (
	markerKeySize   = 4
	markerValueSize = 14
	commitType      = 1
)

// Batch encodes the marker as a control batch.
func (m Marker) Batch(timestamp int64) Batch {
	key := make([]byte, markerKeySize)
	if m.Commit {
		binary.BigEndian.PutUint16(key[2:], commitType)
	}
	value := make([]byte, markerValueSize)
	binary.BigEndian.PutUint32(value[2:], uint32(m.Serial.Coordinator))
	binary.BigEndian.PutUint64(value[6:], uint64(m.Serial.Number))
	b := BuildFrom(Producer{ID: m.Producer, Epoch: m.Epoch, Sequence: -1}, []Record{{Timestamp: timestamp, Key: key, Value: value}})
	b[atAttributes+1] |= transactionalBit | controlBit
	b.seal()
	return b
}

// Marker decodes a control batch. Only ebb writes those, and compaction leaves them whole.
func (b Batch) Marker() Marker {
	m := Marker{Producer: b.ProducerID(), Epoch: b.ProducerEpoch()}
	_ = b.walk(func(r parsed) error { // What cannot be read counts as an abort.
		if len(r.Key) == markerKeySize && len(r.Value) == markerValueSize {
			m.Commit = binary.BigEndian.Uint16(r.Key[2:]) == commitType
			m.Serial.Coordinator = ids.Epoch(binary.BigEndian.Uint32(r.Value[2:]))
			m.Serial.Number = int64(binary.BigEndian.Uint64(r.Value[6:]))
		}
		return nil
	})
	return m
}
