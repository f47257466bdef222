// Package record reads, checks and builds Kafka's record batches (magic 2).
// Batches stay in their wire form everywhere in ebb, so the types here are
// views of bytes. The package does no I/O and has no clock.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math"

	"github.com/ebb/ebb/internal/ids"
)

// These say why a batch is refused. Each is returned wrapped, with the cause.
var (
	ErrCorrupt   = errors.New("corrupt record batch")
	ErrInvalid   = errors.New("invalid record batch")
	ErrTooLarge  = errors.New("record batch too large")
	ErrTimestamp = errors.New("record timestamp out of range")
	ErrOldFormat = errors.New("message format older than Kafka 0.11")
)

// These are the positions of the header's fields. The CRC covers all from the attributes on,
// so a leader can stamp offset and epoch without reading the records.
const (
	atLength         = 8
	atEpoch          = 12
	atMagic          = 16
	atCRC            = 17
	atAttributes     = 21
	atLastDelta      = 23
	atFirstTimestamp = 27
	atMaxTimestamp   = 35
	atProducerID     = 43
	atProducerEpoch  = 51
	atBaseSequence   = 53
	atCount          = 57

	// HeaderSize is the size of a batch without records.
	HeaderSize = 61
)

const (
	magic = 2

	// These are bits of the attributes' low byte.
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

// NoTimestamp is the timestamp of a record that has none.
const NoTimestamp int64 = -1

// Batch is exactly one record batch. Its methods trust the header to be whole.
type Batch []byte

func (b Batch) int32At(at int) int32     { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64     { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
func (b Batch) has(bit byte) bool        { return b[atAttributes+1]&bit != 0 }

// BaseOffset is the first offset that the batch covers.
func (b Batch) BaseOffset() ids.Offset { return ids.Offset(b.int64At(0)) }

// NextOffset is the offset after the last that the batch covers. Compaction keeps it.
func (b Batch) NextOffset() ids.Offset {
	return b.BaseOffset() + ids.Offset(b.int32At(atLastDelta)) + 1
}

// Epoch is the leader epoch in which the batch was appended.
func (b Batch) Epoch() ids.Epoch { return ids.Epoch(b.int32At(atEpoch)) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(atProducerID) }

// ProducerEpoch rises when a producer starts its sequence afresh.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[atProducerEpoch:])) }

// BaseSequence is the producer's number for the first record.
func (b Batch) BaseSequence() int32 { return b.int32At(atBaseSequence) }

// LastSequence is the producer's number for the last record; after 2^31-1 comes 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.int32At(atLastDelta)) & math.MaxInt32
}

// Count is the number of records, which compaction can lower to zero.
func (b Batch) Count() int32 { return b.int32At(atCount) }

// MaxTimestamp is the latest timestamp of any record, in Unix milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64At(atMaxTimestamp) }

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b[atAttributes+1] & codecBits) }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.has(transactionalBit) }

// Control reports whether the batch holds transaction markers.
func (b Batch) Control() bool { return b.has(controlBit) }

// Stamp gives the batch its place in a log.
func (b Batch) Stamp(base ids.Offset, epoch ids.Epoch) {
	b.putInt64(0, int64(base))
	b.putInt32(atEpoch, int32(epoch))
}

// restoredProducer is a bit that no id has which a cluster gives out.
const restoredProducer = 1 << 62

// RetireProducer moves the batch's producer id out of the range that clusters give out. It is for a batch from a
// backup, which must not hold a living producer to its sequence, its epoch or its markers.
func (b Batch) RetireProducer() {
	if id := b.ProducerID(); id >= 0 {
		b.putInt64(atProducerID, id|restoredProducer)
		b.seal()
	}
}

// Whole reports whether the batch has a record at each of its offsets, as it does until it is compacted.
func (b Batch) Whole() bool { return ids.Offset(b.Count()) == b.NextOffset()-b.BaseOffset() }

// CRC is the checksum in the batch's header.
func (b Batch) CRC() uint32 { return uint32(b.int32At(atCRC)) }

// SetLogAppendTime makes ms the timestamp of every record.
func (b Batch) SetLogAppendTime(ms int64) {
	b[atAttributes+1] |= logAppendTimeBit
	b.putInt64(atMaxTimestamp, ms)
	b.seal()
}

func (b Batch) checksum() int32 {
	return int32(crc32.Checksum(b[atAttributes:], crc32.MakeTable(crc32.Castagnoli)))
}

// seal makes length and CRC agree with the bytes.
func (b Batch) seal() {
	b.putInt32(atLength, int32(len(b)-atEpoch))
	b.putInt32(atCRC, b.checksum())
}

// Batches is zero or more whole batches, one after another.
type Batches []byte

// First returns the first batch of trusted bytes that are not empty.
func (bs Batches) First() Batch {
	n := atEpoch + int(Batch(bs).int32At(atLength))
	return Batch(bs[:n:n])
}

// All yields the batches of trusted bytes.
func (bs Batches) All() iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		for rest := bs; len(rest) > 0; {
			b := rest.First()
			if !yield(b) {
				return
			}
			rest = rest[len(b):]
		}
	}
}

// Verify checks bytes from a peer: framing, CRCs and ascending offsets.
func (bs Batches) Verify() error {
	var next ids.Offset
	for len(bs) > 0 {
		b, err := frame(bs)
		if err != nil {
			return err
		}
		if b.BaseOffset() < next || b.NextOffset() <= b.BaseOffset() {
			return fmt.Errorf("%w: offsets [%d, %d) follow offset %d", ErrCorrupt, b.BaseOffset(), b.NextOffset(), next)
		}
		next = b.NextOffset()
		bs = bs[len(b):]
	}
	return nil
}

// Framed reports whether bytes are exactly one batch, as far as its header tells. It is for those that another checksum covers.
func Framed(raw []byte) bool {
	return len(raw) >= HeaderSize && raw[atMagic] == magic && int64(Batch(raw).int32At(atLength)) == int64(len(raw)-atEpoch)
}

// frame returns the batch at the start of untrusted bytes, once its length and CRC hold.
func frame(raw []byte) (Batch, error) {
	if len(raw) > atMagic && raw[atMagic] < magic {
		return nil, fmt.Errorf("%w: magic %d", ErrOldFormat, raw[atMagic])
	}
	if len(raw) < HeaderSize {
		return nil, fmt.Errorf("%w: %d bytes are less than a header", ErrCorrupt, len(raw))
	}
	if raw[atMagic] != magic {
		return nil, fmt.Errorf("%w: unknown magic %d", ErrCorrupt, raw[atMagic])
	}
	if n := atEpoch + int64(Batch(raw).int32At(atLength)); n < HeaderSize || n > int64(len(raw)) {
		return nil, fmt.Errorf("%w: it claims %d bytes of %d", ErrCorrupt, n, len(raw))
	}
	b := Batches(raw).First()
	if b.checksum() != b.int32At(atCRC) {
		return nil, fmt.Errorf("%w: the CRC does not match", ErrCorrupt)
	}
	return b, nil
}
