package catalog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/varint"
	"github.com/ebb/ebb/storage/internal/segment"
)

func openFields(o *logstate.Open, row *varint.Row) {
	varint.Number(row, &o.Producer)
	varint.Number(row, &o.Epoch)
	varint.Number(row, &o.First)
	varint.Number(row, &o.Began)
}

func abortFields(a *logstate.Abort, row *varint.Row) {
	varint.Number(row, &a.Producer)
	varint.Number(row, &a.First)
	varint.Number(row, &a.Marker)
	varint.Number(row, &a.Stable)
}

// PutOpen stores a transaction that is open at the stored high watermark.
func (b *Batch) PutOpen(p ids.Partition, o logstate.Open) {
	openFields(&o, &b.row)
	b.putRow(kindOpen, p, uint64(o.First))
}

// DeleteOpen undoes PutOpen.
func (b *Batch) DeleteOpen(p ids.Partition, o logstate.Open) {
	_ = b.b.Delete(key(kindOpen, p, uint64(o.First)), nil)
}

// PutAbort adds to a log's index of aborts.
func (b *Batch) PutAbort(p ids.Partition, a logstate.Abort) {
	abortFields(&a, &b.row)
	b.putRow(kindAbort, p, uint64(a.Marker))
}

// DeleteAborts forgets the aborts whose markers lie in [from, next).
func (b *Batch) DeleteAborts(p ids.Partition, from, next ids.Offset) {
	_ = b.b.DeleteRange(key(kindAbort, p, uint64(from)), key(kindAbort, p, uint64(next)), nil)
}

// DeleteTransactions forgets all of a log's open transactions and aborts.
func (b *Batch) DeleteTransactions(p ids.Partition) {
	for _, kind := range []byte{kindOpen, kindAbort} {
		_ = b.b.DeleteRange(key(kind, p, 0), key(kind, p, last), nil)
	}
}

var errEnough = errors.New("enough")

// ScanAborts shows visit the aborts whose markers lie in [from, next), in that sequence, until it returns false.
func (db *DB) ScanAborts(p ids.Partition, from, next ids.Offset, visit func(logstate.Abort) bool) error {
	err := db.each(key(kindAbort, p, uint64(from)), key(kindAbort, p, uint64(next)), func(key, value []byte) error {
		var a logstate.Abort
		if err := decode(key, value, abortFields, &a); err != nil {
			return err
		}
		if more := visit(a); !more {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// findLastAborts sets AbortsNext. It reads one key of each log that has any.
func (db *DB) findLastAborts(logs map[ids.Partition]*Log) (err error) {
	it, err := db.pebble.NewIter(&pebble.IterOptions{LowerBound: []byte{kindAbort}, UpperBound: []byte{kindAbort + 1}})
	if err != nil {
		return err
	}
	defer func() { err = classify(cmp.Or(it.Close(), err)) }()
	for found := it.Last(); found; found = it.SeekLT(key(kindAbort, partitionOf(it.Key()))) {
		if len(it.Key()) != prefixSize+8 || logs[partitionOf(it.Key())] == nil {
			return fmt.Errorf("%w: catalogue entry %x belongs to no log", segment.ErrDamaged, it.Key())
		}
		logs[partitionOf(it.Key())].AbortsNext = ids.Offset(binary.BigEndian.Uint64(it.Key()[prefixSize:])) + 1
	}
	return nil
}
