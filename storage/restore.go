package storage

import (
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// restore fills a new log from the catalogue, and strikes its segments off a list of the files that exist.
// It is called without the lock, before anything else can reach the log.
func (l *Log) restore(stored *catalog.Log, files map[segment.ID]bool) error {
	l.layout.restore(stored.Head)
	l.durability.synced = span{start: stored.Start, end: stored.Tail.Next}
	l.backlog = backlog{catalogued: true, storedEpochs: len(stored.Epochs)}
	l.compactor = compactor{log: l, cleaning: stored.Cleaning, purged: stored.Purged}
	l.epochs = stored.Epochs
	if stored.Damaged {
		l.noteDamage(nil, fmt.Errorf("%w: found by an earlier run", ErrDamaged))
	}
	for _, summary := range stored.Segments {
		f := l.layout.restoreSegment(summary)
		if !files[f.ID] {
			l.noteDamage(f, fmt.Errorf("%w: segment %v is missing", ErrDamaged, f.ID))
		}
		delete(files, f.ID)
		if !l.layout.needsTables(f) {
			continue
		}
		tables, err := l.engine.db.Tables(l.id, summary)
		if err != nil {
			return err
		}
		f.tables = tables
	}
	l.layout.recount()
	return l.replay(stored)
}

// replay restores the derived state and the transactions from what is stored of them, and the batches that follow.
// Like restore, it is called without the lock.
func (l *Log) replay(stored *catalog.Log) error {
	if err := l.derived.restore(stored); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	l.transactions.restore(stored)
	from := max(min(stored.SnapshotAt, stored.Committed), l.layout.start)
	limit := min(stored.ReplayEnd, l.layout.end)
	arrived := l.layout.arrived(from, limit)
	err := l.scan(from, limit, func(b record.Batch) error {
		l.derived.state.Append(b)
		l.transactions.state.Append(b, arrived)
		return nil
	})
	l.derived.state.Commit(l.layout.committed)
	l.joinTransacting()
	if errors.Is(err, ErrDamaged) {
		return nil // The read has marked the log.
	}
	return err
}
