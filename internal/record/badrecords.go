package record

import "fmt"

// maxNamed bounds BadRecords.Named: a few compressed KiB can hold millions of
// records. It is librdkafka's default for the records of a batch.
const maxNamed = 10_000

// Flaw is why a topic does not take a record.
type Flaw int8

const (
	noKey Flaw = iota
	tooLate
	tooEarly
)

func (f Flaw) String() string {
	return [...]string{
		noKey:    "has no key, which a compacted topic needs",
		tooLate:  "is dated further ahead than message.timestamp.after.max.ms allows",
		tooEarly: "is dated further back than message.timestamp.before.max.ms allows",
	}[f]
}

// BadRecord is a record by its place in the batch.
type BadRecord struct {
	Index int32
	Flaw  Flaw
}

// BadRecords is the error for a well-formed batch of which some records break
// the topic's rules. Clients fail those, and tell the others apart from them.
type BadRecords struct {
	// Named are the first of them.
	Named []BadRecord

	count    int
	misdated bool
}

func (e *BadRecords) add(index int32, flaw Flaw) {
	e.count++
	e.misdated = e.misdated || flaw != noKey
	if len(e.Named) < maxNamed {
		e.Named = append(e.Named, BadRecord{index, flaw})
	}
}

// Unwrap gives ErrTimestamp if any record has a bad date, as Kafka does, and else ErrInvalid.
func (e *BadRecords) Unwrap() error {
	if e.misdated {
		return ErrTimestamp
	}
	return ErrInvalid
}

func (e *BadRecords) Error() string {
	first := e.Named[0]
	text := fmt.Sprintf("%v: record %d %v", e.Unwrap(), first.Index, first.Flaw)
	if e.count > 1 {
		text += fmt.Sprintf("; %d records are refused in all", e.count)
	}
	return text
}
