package checker

import (
	"maps"
	"slices"
)

// Tombstone is the value of an Entry that deletes its key.
const Tombstone ID = 0

// Entry is a record of a compacted partition.
type Entry struct {
	Offset int64
	Key    string
	Value  ID
}

// Table holds what was seen of one compacted partition, which has one writer.
// It is not safe for concurrent use.
type Table struct {
	partition int32
	written   map[int64]Entry
	latest    map[string]Entry
	inDoubt   map[string]bool
}

// NewTable returns the checker of an empty partition.
func NewTable(partition int32) *Table {
	return &Table{partition: partition, written: map[int64]Entry{}, latest: map[string]Entry{}, inDoubt: map[string]bool{}}
}

// Acknowledged notes a write. Writes must be noted in their order.
func (t *Table) Acknowledged(e Entry) {
	t.written[e.Offset] = e
	t.latest[e.Key] = e
}

// InDoubt notes a write that failed. It may still land at any time, so its key is no longer judged.
func (t *Table) InDoubt(key string) { t.inDoubt[key] = true }

// Cleaning counts the acknowledged records that a replica has rightly dropped.
type Cleaning struct {
	Compacted int64 // values that were replaced or deleted
	Purged    int64 // tombstones
}

// Judge checks two scans of the whole partition. Both must come from one replica,
// the second after the first, with no write under way.
//
// One scan cannot show that a key has returned: compaction may drop the value and then
// its tombstone while the scan is between the two. The second scan then lacks the value too.
func (t *Table) Judge(first, second []Entry) (Cleaning, Report) {
	report := Report{Acknowledged: int64(len(t.written)), Read: int64(len(second)), Faults: map[Kind]int64{}}
	before, after := lastOfEachKey(first), lastOfEachKey(second)
	for _, key := range slices.Sorted(maps.Keys(t.latest)) {
		want := t.latest[key]
		at := Position{t.partition, want.Offset}
		hasValue := before[key].Value != Tombstone && after[key].Value != Tombstone
		switch {
		case t.inDoubt[key]:
		case want.Value == Tombstone && hasValue:
			report.fault(Returned, "key %s was deleted at %v, and has its value of offset %d", key, at, after[key].Offset)
		case want.Value != Tombstone && after[key] != want:
			report.fault(Lost, "the latest value of key %s is gone from %v", key, at)
		}
	}
	dropped := maps.Clone(t.written)
	for _, e := range second {
		if !t.inDoubt[e.Key] && t.written[e.Offset] != e {
			report.fault(Diverged, "%v holds %+v, but %+v was written there", Position{t.partition, e.Offset}, e, t.written[e.Offset])
		}
		delete(dropped, e.Offset)
	}
	var cleaning Cleaning
	for _, e := range dropped {
		if e.Value == Tombstone {
			cleaning.Purged++
		} else {
			cleaning.Compacted++
		}
	}
	return cleaning, report
}

// lastOfEachKey is what a consumer makes of a scan. A key that is absent reads as deleted.
func lastOfEachKey(scan []Entry) map[string]Entry {
	last := map[string]Entry{}
	for _, e := range scan {
		last[e.Key] = e
	}
	return last
}
