package record

import (
	"encoding/binary"

	"github.com/ebb/ebb/internal/ids"
)

// Producer identifies a batch of an idempotent producer.
type Producer struct {
	ID       int64
	Epoch    int16
	Sequence int32
}

// Build encodes one or more records as an uncompressed batch without a
// producer id. It numbers them from 0, whatever their Offset says.
func Build(records []Record) Batch {
	return BuildFrom(Producer{ID: -1, Epoch: -1, Sequence: -1}, records)
}

// BuildFrom is Build for an idempotent producer.
func BuildFrom(p Producer, records []Record) Batch {
	size := HeaderSize
	for _, r := range records {
		size += len(r.Key) + len(r.Value) + 16
	}
	b := make(Batch, HeaderSize, size)
	first, latest := records[0].Timestamp, NoTimestamp
	var body []byte
	for i, r := range records {
		latest = max(latest, r.Timestamp)
		body = append(body[:0], 0) // No version uses a record's attributes.
		body = binary.AppendVarint(body, r.Timestamp-first)
		body = binary.AppendVarint(body, int64(i))
		body = appendBytes(body, r.Key)
		body = appendBytes(body, r.Value)
		body = binary.AppendVarint(body, int64(len(r.Headers)))
		for _, h := range r.Headers {
			body = binary.AppendVarint(body, int64(len(h.Key)))
			body = append(body, h.Key...)
			body = appendBytes(body, h.Value)
		}
		b = appendBytes(b, body)
	}
	b.Stamp(0, ids.NoEpoch)
	b[atMagic] = magic
	b.putInt32(atLastDelta, int32(len(records)-1))
	b.putInt64(atFirstTimestamp, first)
	b.putInt64(atMaxTimestamp, latest)
	b.putInt64(atProducerID, p.ID)
	binary.BigEndian.PutUint16(b[atProducerEpoch:], uint16(p.Epoch))
	b.putInt32(atBaseSequence, p.Sequence)
	b.putInt32(atCount, int32(len(records)))
	b.seal()
	return b
}

// BuildInTransaction is BuildFrom for a batch that is part of a transaction.
func BuildInTransaction(p Producer, records []Record) Batch {
	b := BuildFrom(p, records)
	b[atAttributes+1] |= transactionalBit
	b.seal()
	return b
}

func appendBytes(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

// Compress returns a copy of an uncompressed batch in the given codec.
func (b Batch) Compress(codec Codec) (Batch, error) {
	return b.withRecords(codec, b[HeaderSize:])
}

// withRecords returns a batch with b's header and the given encoded records.
func (b Batch) withRecords(codec Codec, records []byte) (Batch, error) {
	header := append(make([]byte, 0, len(b)), b[:HeaderSize]...)
	out, err := deflate(header, codec, records)
	if err != nil {
		return nil, err
	}
	out[atAttributes+1] = out[atAttributes+1]&^codecBits | byte(codec)
	Batch(out).seal()
	return out, nil
}

// Filter returns the batch with only the records that keep accepts, which it
// is shown without their headers: b itself if that is all of them. Offsets,
// sequences and the codec stay, but a batch left empty is a bare header.
func (b Batch) Filter(keep func(Record) bool) (Batch, error) {
	kept := buffers.Get()
	defer buffers.Put(kept)
	count, latest := int32(0), NoTimestamp
	err := b.walk(func(r parsed) error {
		if keep(r.Record) {
			kept.B = append(kept.B, r.encoded...)
			count++
			latest = max(latest, r.Timestamp)
		}
		return nil
	})
	if err != nil || count == b.Count() {
		return b, err
	}
	codec := b.Codec()
	if count == 0 {
		codec = None
		latest = b.MaxTimestamp()
	}
	out, err := b.withRecords(codec, kept.B)
	if err != nil {
		return nil, err
	}
	out.putInt32(atCount, count)
	out.putInt64(atMaxTimestamp, latest)
	out.seal()
	return out, nil
}
