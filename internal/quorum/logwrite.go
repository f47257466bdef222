package quorum

import (
	"encoding/json"
	"errors"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"
)

// reset replaces all that the database holds. It takes the lock.
func (l *Log) reset(o owner, stored Stored) error {
	value, err := json.Marshal(o)
	if err != nil {
		return err
	}
	batch := l.db.NewBatch()
	err = errors.Join(
		batch.Set([]byte(keyOwner), value, nil),
		l.add(batch, Write{Snapshot: stored.Snapshot, HardState: stored.HardState}))
	if err != nil {
		return err
	}
	if err := l.commit(batch, true); err != nil {
		return err
	}
	l.owner = o
	return l.adopt(stored)
}

// save commits the writes together, with at most one sync. It takes the lock.
func (l *Log) save(writes []Write) error {
	batch := l.db.NewBatch()
	sync := false
	for _, w := range writes {
		if err := l.add(batch, w); err != nil {
			return err
		}
		sync = sync || w.Sync
	}
	return l.commit(batch, sync)
}

// commit writes a batch, and closes it. It takes the lock.
func (l *Log) commit(batch *pebble.Batch, sync bool) error {
	return l.patient.Await(logPatience, func() error {
		l.writing.Lock()
		defer l.writing.Unlock()
		defer batch.Close()
		return commit(batch, sync)
	}, nil)
}

// commit is the part of Log.commit that may wait for the disk.
func commit(batch *pebble.Batch, sync bool) (err error) {
	defer catchBrokenInvariant(&err)
	if sync {
		// Pebble skips an empty batch, sync and all.
		if err := batch.LogData(nil, nil); err != nil {
			return err
		}
	}
	return batch.Commit(&pebble.WriteOptions{Sync: sync})
}

// add puts a write into a batch.
func (l *Log) add(batch *pebble.Batch, w Write) error {
	var errs []error
	set := func(key []byte, m proto.Message) {
		value, err := proto.Marshal(m)
		errs = append(errs, err, batch.Set(key, value, nil))
	}
	if w.Snapshot != nil {
		end := w.Snapshot.GetMetadata().GetIndex() + 1
		if !w.KeepTail {
			l.last = end - 1
			end = math.MaxUint64
		}
		set([]byte(keySnapshot), w.Snapshot)
		errs = append(errs, batch.DeleteRange(entryKey(0), entryKey(end), nil))
	}
	if len(w.Entries) > 0 {
		if first := w.Entries[0].GetIndex(); first <= l.last {
			errs = append(errs, batch.DeleteRange(entryKey(first), entryKey(math.MaxUint64), nil))
		}
		for _, entry := range w.Entries {
			l.last = entry.GetIndex()
			set(entryKey(l.last), entry)
		}
	}
	if w.HardState != nil {
		set([]byte(keyHardState), w.HardState)
	}
	return errors.Join(errs...)
}
