package record

import (
	"encoding/binary"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
)

// Record is one record of a batch. A nil Value is a tombstone.
type Record struct {
	Offset     ids.Offset
	Timestamp  int64
	Key, Value []byte
	Headers    []Header
}

// Header is one of a record's headers.
type Header struct {
	Key   string
	Value []byte
}

// Each calls visit for every record, until it returns an error. A record's
// bytes are valid only during the call.
func (b Batch) Each(visit func(Record) error) error {
	var headers []Header
	return b.walk(func(r parsed) error {
		headers = headers[:0]
		for c := (cursor{rest: r.headers}); len(c.rest) > 0; {
			key := c.bytes()
			value := c.bytes()
			headers = append(headers, Header{Key: string(key), Value: value})
		}
		if len(headers) > 0 {
			r.Headers = headers
		}
		return visit(r.Record)
	})
}

// parsed is a record whose headers are checked but not decoded.
type parsed struct {
	Record
	headers []byte
	encoded []byte // It is the whole record, with its length.
}

// walk parses the records without allocating. They must fill the batch exactly.
func (b Batch) walk(visit func(parsed) error) error {
	c := cursor{rest: b[HeaderSize:]}
	if b.Codec() != None {
		in := inflaters.Get().(*inflater)
		defer in.release()
		var err error
		c.rest, err = in.inflate(b.Codec(), c.rest)
		if err != nil {
			return err
		}
	}
	base := b.BaseOffset()
	first := b.int64At(atFirstTimestamp)
	appendTime := b.has(logAppendTimeBit)
	for i := range b.Count() {
		encoded := c.rest
		body := cursor{rest: c.bytes()}
		r := parsed{encoded: encoded[:len(encoded)-len(c.rest)]}
		body.take(1) // No version uses a record's attributes.
		r.Timestamp = first + body.varint()
		if appendTime {
			r.Timestamp = b.MaxTimestamp()
		}
		r.Offset = base + ids.Offset(body.varint())
		r.Key = body.bytes()
		r.Value = body.bytes()
		n := body.varint()
		r.headers = body.rest
		for ; n > 0 && !body.bad; n-- {
			body.take(body.varint()) // A header's key cannot be null.
			body.bytes()
		}
		if body.bad || n != 0 || len(body.rest) > 0 {
			return fmt.Errorf("%w: record %d of %d is malformed or missing", ErrInvalid, i, b.Count())
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	if len(c.rest) > 0 {
		return fmt.Errorf("%w: %d bytes follow its %d records", ErrInvalid, len(c.rest), b.Count())
	}
	return nil
}

// cursor reads fields, and remembers whether any of them was cut short.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) varint() int64 {
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		c.bad = true
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

func (c *cursor) take(n int64) []byte {
	if n < 0 || n > int64(len(c.rest)) {
		c.bad = true
		return nil
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) bytes() []byte {
	n := c.varint()
	if n == -1 {
		return nil
	}
	return c.take(n)
}
