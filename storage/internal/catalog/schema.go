package catalog

import (
	"encoding/binary"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/storage/internal/segment"
)

// A key is a kind, a partition, and then big-endian numbers.
const (
	kindDisk      = 'd' // alone
	kindEpochs    = 'e'
	kindTable     = 'i' // segment id, position
	kindLog       = 'l'
	kindNote      = 'n' // alone
	kindProducers = 'p'
	kindSegment   = 's' // segment id
	kindTail      = 't' // first offset

	prefixSize = 1 + len(ids.Topic{}) + 4
)

func appendKey(dst []byte, kind byte, p ids.Partition, numbers ...uint64) []byte {
	dst = binary.BigEndian.AppendUint32(append(append(dst, kind), p.Topic[:]...), uint32(p.Index))
	for _, n := range numbers {
		dst = binary.BigEndian.AppendUint64(dst, n)
	}
	return dst
}

func key(kind byte, p ids.Partition, numbers ...uint64) []byte {
	return appendKey(make([]byte, 0, prefixSize+8*len(numbers)), kind, p, numbers...)
}

// last is above every offset and position.
const last = ^uint64(0)

func partitionOf(key []byte) ids.Partition {
	return ids.Partition{Topic: ids.Topic(key[1:]), Index: int32(binary.BigEndian.Uint32(key[prefixSize-4:]))}
}

// Head is where a log stands. Times are Unix milliseconds.
type Head struct {
	Start, Committed, Purged ids.Offset
	Tail                     segment.Extent // its Next is the log's end
	TailSince                int64
	// The producer snapshot holds for ProducersAt, and no batch above
	// ProducersEnd has a producer id: a restart replays what lies between.
	ProducersAt, ProducersEnd ids.Offset
	Damaged                   bool
	Cleaning                  Cleaning
}

// Cleaning is how far compaction has come.
type Cleaning struct {
	Marks []Mark // ascending
	// Tombstone is the first that was kept, plus one; 0 if there is none.
	Tombstone ids.Offset
}

// Mark says that all below Offset had been compacted at Time.
type Mark struct {
	Offset ids.Offset
	Time   int64
}

// Segment is one file of a log.
type Segment struct {
	segment.Extent
	ID              segment.ID
	Size            int64 // of the file
	Created         int64 // when its first records came
	Closed, Damaged bool
}

// A value is a row of varints. Each type lists its fields once, for both directions.
type row struct {
	buf          []byte
	reading, bad bool
}

func field[T ~int64 | ~int32 | ~uint32 | ~uint64 | ~int](r *row, v *T) {
	if !r.reading {
		r.buf = binary.AppendVarint(r.buf, int64(*v))
		return
	}
	x, n := binary.Varint(r.buf)
	if n <= 0 {
		r.bad = true
		return
	}
	*v, r.buf = T(x), r.buf[n:]
}

func (r *row) flag(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	if field(r, &n); r.reading {
		*b = n != 0
	}
}

func list[T any](r *row, items *[]T, each func(*T)) {
	n := len(*items)
	if field(r, &n); r.reading {
		if n < 0 || n > len(r.buf) {
			r.bad = true
			return
		}
		*items = append([]T(nil), make([]T, n)...)
	}
	for i := range *items {
		each(&(*items)[i])
	}
}

func (r *row) extent(e *segment.Extent) {
	field(r, &e.From)
	field(r, &e.Next)
	field(r, &e.Bytes)
	field(r, &e.MaxTime)
}

func (r *row) head(h *Head) {
	field(r, &h.Start)
	field(r, &h.Committed)
	field(r, &h.Purged)
	r.extent(&h.Tail)
	field(r, &h.TailSince)
	field(r, &h.Tail.Arrived)
	field(r, &h.ProducersAt)
	field(r, &h.ProducersEnd)
	r.flag(&h.Damaged)
	field(r, &h.Cleaning.Tombstone)
	list(r, &h.Cleaning.Marks, func(m *Mark) {
		field(r, &m.Offset)
		field(r, &m.Time)
	})
}

func (r *row) segment(s *Segment) {
	r.extent(&s.Extent)
	field(r, &s.ID)
	field(r, &s.Size)
	field(r, &s.Created)
	field(r, &s.Arrived)
	r.flag(&s.Closed)
	r.flag(&s.Damaged)
}

func (r *row) table(t *segment.Table) {
	r.extent(&t.Extent)
	field(r, &t.Pos)
	field(r, &t.Size)
	field(r, &t.FooterSum)
}

func (r *row) epochs(es *logstate.Epochs) {
	list(r, (*[]logstate.EpochStart)(es), func(e *logstate.EpochStart) {
		field(r, &e.Epoch)
		field(r, &e.Start)
	})
}

func decode[T any](key, value []byte, fields func(*row, *T), into *T) error {
	r := row{buf: value, reading: true}
	if fields(&r, into); r.bad || len(r.buf) > 0 {
		return fmt.Errorf("%w: catalogue entry %x is malformed", segment.ErrDamaged, key)
	}
	return nil
}
