package storage

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// Truncate drops all from end on. End must lie between two batches, as the end
// of an epoch does, and not below Committed. It takes the lock.
func (l *Log) Truncate(end ids.Offset) error {
	l.mu.Lock()
	defer l.endChange()
	if err := l.writable(); err != nil {
		return err
	}
	if end >= l.layout.end {
		return nil
	}
	if end < l.layout.committed {
		return fmt.Errorf("%w: cannot truncate to %d, below the high watermark %d", ErrOutOfRange, end, l.layout.committed)
	}
	l.generation++
	l.layout.truncate(end)
	l.durability.truncate(end)
	l.epochs = l.epochs.Below(end)
	l.backlog.rewriteEpochs()
	l.derived.truncate(end)
	l.transactions.state.Truncate(end)
	l.countUnsynced()
	l.commitSoon()
	return nil
}

// Reset wipes the log and restarts it at a checkpoint. Durable is NoOffset
// until that is synced. Files that were found damaged are set aside. It takes the lock.
func (l *Log) Reset(c logstate.Checkpoint) error {
	if c.Start < 0 {
		return fmt.Errorf("%w: cannot restart a log at %d", ErrOutOfRange, c.Start)
	}
	state, err := c.Restore()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.endChange()
	if err := l.writable(); err != nil {
		return err
	}
	l.wipe(c.Start, state, c.Transactions())
	l.compactor.purged = c.Purged
	l.epochs = slices.Clone(c.Epochs.Below(c.Start))
	return nil
}

// delete wipes the log and closes it for good. It takes the lock.
func (l *Log) delete() {
	l.mu.Lock()
	defer l.endChange()
	l.wipe(0, logstate.NewDerived(0), logstate.Transactions{})
	l.closed = true
	l.deleted = true
}

// wipe leaves an empty log that starts at start. It needs the lock.
func (l *Log) wipe(start ids.Offset, state logstate.Derived, transactions logstate.Transactions) {
	l.generation++
	l.layout.restart(start)
	if l.backlog.catalogued {
		l.backlog.deleteLog()
		l.engine.totals.shrunk.Store(true)
	}
	l.durability.restart(start)
	l.derived.restart(state)
	l.transactions.restart(transactions, &l.backlog)
	l.spiller.restart()
	l.compactor.restart()
	l.epochs = nil
	l.backlog.restartEpochs()
	l.damage = damage{}
	l.countUnsynced()
	l.commitSoon()
}
