// Package shape tells what a request will cost before it is decoded.
//
// A request's memory depends on how many items it lists, and an item may take
// one byte on the wire and a thousand in memory. Decoding would allocate before
// it counts. So each request is first walked along its shape, which allocates nothing.
// A test holds the shape of every API in the table to kmsg's layout.
package shape

import (
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The memory that an item takes from its decoding until its answer is written.
const (
	// PerName is for a topic, group, member or the like, whose answer may carry a message.
	PerName = 1024
	// PerSetting is less, since a setting has no answer of its own. A mirror alters thirty of each topic in one request.
	PerSetting = 128
	// PerPartition is for a partition in any request but Produce and Fetch.
	PerPartition = 512
	// PerReplica is for a number that has no answer of its own.
	PerReplica = 32

	// The first unknown tag of a structure makes a map.
	perTag = 512
	// Text is copied, echoed in the answer and quoted in messages.
	perTextByte = 4
	// A request without lists is charged this for each byte. All of it may be tags.
	perPlainByte = 32
)

// Shape reads one field, or several in a row. A request without lists has the nil Shape.
type Shape func(*Tally)

// Tally adds up what a request will take. One can be used for request after request.
type Tally struct {
	in       kbin.Reader
	version  int16
	flexible bool
	cost     int
	// lastText is the length of the latest string.
	lastText int
}

// Walk returns the memory that serving a request takes, apart from its frame, and how many bytes of its body are left over.
func (t *Tally) Walk(s Shape, body []byte, version int16, flexible bool) (cost, unread int, err error) {
	if s == nil {
		return perPlainByte * len(body), 0, nil
	}
	*t = Tally{in: kbin.Reader{Src: body}, version: version, flexible: flexible}
	s(t)
	unread = len(t.in.Src)
	t.in.Src = nil // so that the tally does not keep the frame alive
	return t.cost, unread, t.in.Complete()
}

// Struct is fields that, in flexible versions, end with tags.
func Struct(fields ...Shape) Shape {
	return func(t *Tally) {
		for _, field := range fields {
			field(t)
		}
		if !t.flexible {
			return
		}
		for n := t.in.Uvarint(); n > 0 && t.in.Ok(); n-- {
			t.in.Uvarint() // the tag's number
			value := t.in.Span(int(t.in.Uvarint()))
			t.cost += perTag + perPlainByte*len(value)
		}
	}
}

// Values is a list of items that each take so much memory.
func Values(each int, item Shape) Shape {
	return func(t *Tally) {
		var n int32
		if t.flexible {
			n = t.in.CompactArrayLen()
		} else {
			n = t.in.ArrayLen()
		}
		for ; n > 0 && t.in.Ok(); n-- {
			t.cost += each
			item(t)
		}
	}
}

// List is Values for structures.
func List(each int, fields ...Shape) Shape { return Values(each, Struct(fields...)) }

// Both is two fields that are no structure.
func Both(first, second Shape) Shape {
	return func(t *Tally) {
		first(t)
		second(t)
	}
}

// Nullable is a struct that may be left out.
func Nullable(fields Shape) Shape {
	return func(t *Tally) {
		if t.in.Int8() != -1 {
			fields(t)
		}
	}
}

// Between is a field that only the versions from first to last have.
func Between(first, last int16, field Shape) Shape {
	return func(t *Tally) {
		if t.version >= first && t.version <= last {
			field(t)
		}
	}
}

// Since is a field that came with a version.
func Since(first int16, field Shape) Shape { return Between(first, math.MaxInt16, field) }

// Until is a field that went after a version.
func Until(last int16, field Shape) Shape { return Between(0, last, field) }

// Besides reads nothing, and adds memory that the request takes whatever it lists.
func Besides(cost int) Shape { return func(t *Tally) { t.cost += cost } }

// OrAll is a list that asks for everything if it is empty. The request then takes at least so much memory.
func OrAll(cost int, list Shape) Shape {
	return func(t *Tally) {
		before := t.cost
		list(t)
		if t.cost == before {
			t.cost = max(t.cost, cost)
		}
	}
}
