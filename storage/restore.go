package storage

import (
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// restore fills a new log from the catalogue, given the files that exist.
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
		f := &file{Segment: summary, pack: l.engine.packs.restore(summary)}
		l.layout.restoreSegment(f)
		if !files[f.File()] {
			l.noteDamage(f, fmt.Errorf("%w: segment %v is missing", ErrDamaged, f.File()))
		}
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
	next := stored.Committed
	err := l.scan(from, limit, func(b record.Batch) error {
		next = max(next, b.NextOffset())
		l.derived.state.Append(b)
		l.transactions.state.Append(b, arrived)
		return nil
	})
	if errors.Is(err, ErrDamaged) { // The read has marked the log.
		err = l.replayPastDamage(max(next, from), limit, arrived)
	}
	l.derived.state.Commit(l.layout.committed)
	l.joinTransacting()
	return err
}

// replayPastDamage gives the transactions each batch that is intact. Those stay readable, and must not pass for committed.
func (l *Log) replayPastDamage(from, limit ids.Offset, arrived int64) error {
	for from < limit {
		c, err := l.read(nil, from, limit, 1, forUpkeep)
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
		l.transactions.append(c.All(), arrived)
		from = max(c.Next, from+1)
	}
	return nil
}
