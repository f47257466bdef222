package catalog

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/varint"
	"github.com/ebb/ebb/storage/internal/segment"
)

// A key is a kind, a partition, and then big-endian numbers.
const (
	kindAbort   = 'a' // Its number is the offset of a marker.
	kindDisk    = 'd' // Nothing follows it.
	kindEpochs  = 'e'
	kindTable   = 'i' // Its numbers are a segment id and a position.
	kindLog     = 'l'
	kindNote    = 'n' // Nothing follows it.
	kindOpen    = 'o' // Its number is a transaction's first offset.
	kindDerived = 'p'
	kindSegment = 's' // Its number is a segment id.
	kindTail    = 't' // Its number is the first offset.

	prefixSize = 1 + len(ids.Topic{}) + 4
)

func appendKey(dst []byte, kind byte, p ids.Partition, numbers ...uint64) []byte {
	dst = append(dst, kind)
	dst = append(dst, p.Topic[:]...)
	dst = binary.BigEndian.AppendUint32(dst, uint32(p.Index))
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
	Tail                     segment.Extent // Its Next is the log's end.
	TailSince                int64
	// The snapshot of the derived state holds for SnapshotAt, and that state needs
	// no batch above ReplayEnd. A restart replays what lies between.
	SnapshotAt, ReplayEnd ids.Offset
	Damaged               bool
	Cleaning              Cleaning
}

// Cleaning is how far compaction has come.
type Cleaning struct {
	Marks []Mark // ascending
	// Tombstone is the first that was kept, plus one. It is 0 if there is none.
	Tombstone ids.Offset
}

// Mark says that all below Offset had been compacted at Time.
type Mark struct {
	Offset ids.Offset
	Time   int64
}

// Segment is a run of a log's tables in one file.
type Segment struct {
	segment.Extent
	ID              segment.ID
	Size            int64 // Its last table ends here in the file.
	Created         int64 // Its first records came at this time.
	Closed, Damaged bool
	// Pack, unless it is 0, is a file that the segment shares with others. That needs release.Packs.
	Pack segment.ID
}

// File is where the segment's tables lie.
func (s *Segment) File() segment.ID { return cmp.Or(s.Pack, s.ID) }

// A value is a row of varints. Each type lists its fields once, for both directions.

func extentFields(e *segment.Extent, row *varint.Row) {
	varint.Number(row, &e.From)
	varint.Number(row, &e.Next)
	varint.Number(row, &e.Bytes)
	varint.Number(row, &e.MaxTime)
}

func headFields(h *Head, row *varint.Row) {
	varint.Number(row, &h.Start)
	varint.Number(row, &h.Committed)
	varint.Number(row, &h.Purged)
	extentFields(&h.Tail, row)
	varint.Number(row, &h.TailSince)
	varint.Number(row, &h.Tail.Arrived)
	varint.Number(row, &h.SnapshotAt)
	varint.Number(row, &h.ReplayEnd)
	varint.Flag(row, &h.Damaged)
	varint.Number(row, &h.Cleaning.Tombstone)
	varint.Length(row, &h.Cleaning.Marks, 2)
	for i := range h.Cleaning.Marks {
		mark := &h.Cleaning.Marks[i]
		varint.Number(row, &mark.Offset)
		varint.Number(row, &mark.Time)
	}
}

func segmentFields(s *Segment, row *varint.Row) {
	extentFields(&s.Extent, row)
	varint.Number(row, &s.ID)
	varint.Number(row, &s.Size)
	varint.Number(row, &s.Created)
	varint.Number(row, &s.Arrived)
	varint.Flag(row, &s.Closed)
	varint.Flag(row, &s.Damaged)
	// The row of a segment with a file of its own ends here.
	if s.Pack != 0 || row.Reading && len(row.Bytes) > 0 {
		varint.Number(row, &s.Pack)
	}
}

func tableFields(t *segment.Table, row *varint.Row) {
	extentFields(&t.Extent, row)
	varint.Number(row, &t.Pos)
	varint.Number(row, &t.Size)
	varint.Number(row, &t.FooterSum)
}

func decode[T any](key, value []byte, fields func(*T, *varint.Row), into *T) error {
	row := varint.Row{Bytes: value, Reading: true}
	fields(into, &row)
	if row.Malformed || len(row.Bytes) > 0 {
		return fmt.Errorf("%w: catalogue entry %x is malformed", segment.ErrDamaged, key)
	}
	return nil
}
