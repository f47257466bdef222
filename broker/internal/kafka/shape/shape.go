package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A request's memory depends on how many items it lists, and an item may take
// one byte on the wire and a thousand in memory. Decoding would allocate before
// it counts. So each request is first walked along its shape, which allocates nothing.

// The memory that an item takes from its decoding until its answer is written.
const (
	// A topic, group, member, setting or the like, whose answer may carry a message.
	perName = 1024
	// A setting has no answer of its own. A mirror alters thirty of each topic in one request.
	perSetting = 128
	// A partition, and one whose answer may carry a message or that is fetched.
	perPartition, perProduced, perFetched = 512, 1024, 384
	// A new topic is answered with all its settings.
	perNewTopic = 12 << 10
	perReplica  = 32
	// The first unknown tag of a structure makes a map.
	perTag = 512
	// Text is copied, echoed in the answer and quoted in messages.
	perTextByte = 4
	// What a request without lists is charged for each byte. All of it may be tags.
	perPlainByte = 32
)

// tally adds up what a request will take.
type tally struct {
	kbin.Reader
	version  int16
	flexible bool
	cost     int
	// lastText is the length of the latest string.
	lastText int
}

// shape reads one field, or a run of them.
type shape func(*tally)

// costOf returns the memory that serving a request takes, apart from its frame.
func (t *tally) costOf(r request, s shape) (int, error) {
	if s == nil {
		return perPlainByte * len(r.body), nil
	}
	*t = tally{Reader: kbin.Reader{Src: r.body}, version: r.version, flexible: r.flexible}
	s(t)
	if err := t.Complete(); err != nil {
		return 0, r.malformed(err)
	}
	t.Src = nil
	return t.cost, nil
}

func (h header) tooCostly(cost, limit int) error {
	return fmt.Errorf("%w: a %s request lists so much that it would take %d MiB, and the limit is %d MiB; split it",
		errProtocol, h.key.Name(), cost>>20, limit>>20)
}

func fixed(n int) shape { return func(t *tally) { t.Span(n) } }

// text is a string, which may be null.
func text(t *tally) {
	var n int
	if t.flexible {
		n = int(t.Uvarint()) - 1
	} else {
		n = int(t.Int16())
	}
	t.lastText = len(t.Span(max(n, 0)))
	t.cost += perTextByte * t.lastText
}

// quoting reads nothing. It is for a partition, whose error may quote its topic's name and be copied so many times.
func quoting(copies int) shape {
	return func(t *tally) { t.cost += copies * min(perTextByte*t.lastText, maxErrorMessage) }
}

func (t *tally) bytes() []byte {
	if t.flexible {
		return t.CompactNullableBytes()
	}
	return t.NullableBytes()
}

// blob is bytes that are copied, and batch bytes that stay in the frame.
func blob(t *tally)  { t.cost += 2 * len(t.bytes()) }
func batch(t *tally) { t.bytes() }

// structure is fields that, in flexible versions, end with tags.
func structure(fields ...shape) shape {
	return func(t *tally) {
		for _, field := range fields {
			field(t)
		}
		if !t.flexible {
			return
		}
		for n := t.Uvarint(); n > 0 && t.Ok(); n-- {
			t.Uvarint()
			t.cost += perTag + perPlainByte*len(t.Span(int(t.Uvarint())))
		}
	}
}

// values is a list of items that each take so much memory.
func values(each int, item shape) shape {
	return func(t *tally) {
		var n int32
		if t.flexible {
			n = t.CompactArrayLen()
		} else {
			n = t.ArrayLen()
		}
		for ; n > 0 && t.Ok(); n-- {
			t.cost += each
			item(t)
		}
	}
}

// list is values for structures.
func list(each int, fields ...shape) shape { return values(each, structure(fields...)) }

// both is two fields that are no structure.
func both(first, second shape) shape {
	return func(t *tally) {
		first(t)
		second(t)
	}
}

// between is a field that only some versions have.
func between(first, last int16, field shape) shape {
	return func(t *tally) {
		if t.version >= first && t.version <= last {
			field(t)
		}
	}
}

func since(first int16, field shape) shape { return between(first, 1<<15-1, field) }
func until(last int16, field shape) shape  { return between(0, last, field) }

// besides reads nothing, and adds memory that the request takes whatever it lists.
func besides(cost int) shape { return func(t *tally) { t.cost += cost } }
