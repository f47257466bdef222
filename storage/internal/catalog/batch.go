package catalog

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/varint"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Batch gathers changes to any number of logs, which commit together or not at
// all. Pebble's batch methods fail only on indexed batches, and this is none.
type Batch struct {
	db  *DB
	b   *pebble.Batch
	key []byte
	row varint.Row
}

// MaxBatch is the size at which a batch should be committed. Pebble gives a
// batch of half a memtable a flush of its own.
const MaxBatch = 2 << 20

// NewBatch returns a batch that can be used again after each Commit.
func (db *DB) NewBatch() *Batch {
	return &Batch{db: db, b: db.pebble.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * MaxBatch))}
}

// Len is the batch's size in bytes.
func (b *Batch) Len() int { return b.b.Len() }

// Commit applies and syncs the batch, and empties it. It takes the database's lock.
func (b *Batch) Commit() error {
	if b.b.Empty() {
		return nil
	}
	b.db.committing.Lock()
	defer b.db.committing.Unlock()
	if err := b.b.Commit(pebble.Sync); err != nil {
		return err
	}
	if err := b.db.failure.Load(); err != nil {
		return *err // Pebble tells only its logger of a failed commit.
	}
	b.b.Reset()
	return nil
}

func (b *Batch) putRow(kind byte, p ids.Partition, numbers ...uint64) {
	b.key = appendKey(b.key[:0], kind, p, numbers...)
	_ = b.b.Set(b.key, b.row.Bytes, nil)
	b.row.Bytes = b.row.Bytes[:0]
}

// PutHead stores where a log stands.
func (b *Batch) PutHead(p ids.Partition, h Head) {
	headFields(&h, &b.row)
	b.putRow(kindLog, p)
}

// PutEpochs stores a log's leader epochs.
func (b *Batch) PutEpochs(p ids.Partition, es logstate.Epochs) {
	es.Fields(&b.row)
	b.putRow(kindEpochs, p)
}

// PutDerived stores a snapshot of a log's derived state.
func (b *Batch) PutDerived(p ids.Partition, snapshot []byte) {
	_ = b.b.Set(key(kindDerived, p), snapshot, nil)
}

// PutSegment stores a segment's summary.
func (b *Batch) PutSegment(p ids.Partition, s Segment) {
	segmentFields(&s, &b.row)
	b.putRow(kindSegment, p, uint64(s.ID))
}

// PutTable catalogues a table.
func (b *Batch) PutTable(p ids.Partition, id segment.ID, t segment.Table) {
	tableFields(&t, &b.row)
	b.putRow(kindTable, p, uint64(id), uint64(t.Pos))
}

// DeleteTables forgets a segment's tables from a position on.
func (b *Batch) DeleteTables(p ids.Partition, id segment.ID, pos int64) {
	_ = b.b.DeleteRange(key(kindTable, p, uint64(id), uint64(pos)), key(kindTable, p, uint64(id), last), nil)
}

// DeleteSegment forgets a segment and its tables.
func (b *Batch) DeleteSegment(p ids.Partition, id segment.ID) {
	_ = b.b.Delete(key(kindSegment, p, uint64(id)), nil)
	b.DeleteTables(p, id, 0)
}

// PutTail stores the batches of some appends under one key. They count up to the next key,
// or the log's end, so a truncation need not rewrite the value that it cuts.
func (b *Batch) PutTail(p ids.Partition, from ids.Offset, batches []record.Batch) {
	size := 0
	for _, batch := range batches {
		size += len(batch)
	}
	op := b.b.SetDeferred(prefixSize+8, size)
	appendKey(op.Key[:0], kindTail, p, uint64(from))
	value := op.Value[:0]
	for _, batch := range batches {
		value = append(value, batch...)
	}
	_ = op.Finish()
}

// DeleteTail deletes the tail's keys in [from, next).
func (b *Batch) DeleteTail(p ids.Partition, from, next ids.Offset) {
	_ = b.b.DeleteRange(key(kindTail, p, uint64(from)), key(kindTail, p, uint64(next)), nil)
}

// DeleteLog forgets a log whose segments and tail have been deleted.
func (b *Batch) DeleteLog(p ids.Partition) {
	for _, kind := range []byte{kindLog, kindEpochs, kindDerived} {
		_ = b.b.Delete(key(kind, p), nil)
	}
}
