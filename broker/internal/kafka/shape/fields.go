package shape

import (
	"github.com/ebb/ebb/broker/internal/kafka/codes"
)

// Int8 is a number of one byte, or a boolean.
func Int8(t *Tally) { t.in.Span(1) }

// Int16 is a number of two bytes.
func Int16(t *Tally) { t.in.Span(2) }

// Int32 is a number of four bytes.
func Int32(t *Tally) { t.in.Span(4) }

// Int64 is a number of eight bytes.
func Int64(t *Tally) { t.in.Span(8) }

// UUID is a topic's id.
func UUID(t *Tally) { t.in.Span(16) }

// Text is a string, which may be null.
func Text(t *Tally) {
	var n int
	if t.flexible {
		n = int(t.in.Uvarint()) - 1
	} else {
		n = int(t.in.Int16())
	}
	t.lastText = len(t.in.Span(max(n, 0)))
	t.cost += perTextByte * t.lastText
}

// Blob is bytes that are copied.
func Blob(t *Tally) { t.cost += 2 * len(t.bytes()) }

// Batch is bytes that stay in the frame.
func Batch(t *Tally) { t.bytes() }

func (t *Tally) bytes() []byte {
	if t.flexible {
		return t.in.CompactNullableBytes()
	}
	return t.in.NullableBytes()
}

// KeptError reads nothing. It is for a partition whose error may quote its topic's name, and is kept until the answer.
func KeptError(t *Tally) { t.cost += t.quote() }

// SentError is KeptError where the answer has a message, so that the error is also encoded, into a buffer that grows.
func SentError(t *Tally) { t.cost += 4 * t.quote() }

func (t *Tally) quote() int { return min(perTextByte*t.lastText, codes.MaxMessage) }

// Names is a list of names.
func Names() Shape { return Values(PerName, Text) }

// Replicas is a list of node ids.
func Replicas() Shape { return Values(PerReplica, Int32) }

// Topics is a list of topics' names, each with the indexes of some partitions.
func Topics() Shape { return List(PerName, Text, Values(PerPartition, Int32)) }
