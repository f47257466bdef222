package storage

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Admit is the engine's Admit for a caller that brings a log's history. It also
// waits while more than one spill of this log is unsynced, which leaves the
// rest of the engine's allowance to producers. It takes the lock.
func (l *Log) Admit(ctx context.Context) error {
	hasRoom := func() bool { return l.durability.unsynced <= l.engine.limits.table }
	if err := l.await(ctx, hasRoom); err != nil {
		return err
	}
	return l.engine.Admit(ctx)
}

// Append copies a chunk of stamped and verified batches to the end of the log.
// Only on an empty log may its first batch begin below From. It takes the lock.
func (l *Log) Append(c logstate.Chunk) error {
	if c.From == c.Next && len(c.Batches) == 0 {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return l.checkAppend(c)
	}
	size := int64(len(c.Batches))
	if err := l.engine.reserve(size); err != nil {
		return err
	}
	defer l.engine.space.landed.Add(size)
	now := l.engine.opts.Now().UnixMilli()
	e := entry{Extent: segment.Measure(c.From, c.Next, c.Batches)}
	e.Arrived = cmp.Or(c.Arrived, now)
	e.data = append(l.engine.buffers.Get(len(c.Batches)), c.Batches...)

	l.mu.Lock()
	defer l.endChange()
	if err := l.checkAppend(c); err != nil {
		return err
	}
	l.derived.append(e.data)
	l.transactions.append(e.data, e.Arrived)
	l.joinTransacting()
	l.epochs = l.epochs.Extend(c.Epochs.Below(c.Next))
	l.layout.append(e, now)
	l.countUnsynced()
	l.schedule()
	return nil
}

// AppendCopy is Append for a chunk from another replica, which is sent again until it is taken.
// While it does not fit, the engine is full. It takes the lock.
func (l *Log) AppendCopy(c logstate.Chunk) error {
	err := l.Append(c)
	l.engine.space.noteCopy(int64(len(c.Batches)), err)
	return err
}

// checkAppend returns why the log cannot take a chunk, or nil. It needs the lock.
func (l *Log) checkAppend(c logstate.Chunk) error {
	if err := l.writable(); err != nil {
		return err
	}
	if c.From != l.layout.end || c.Next < c.From {
		return fmt.Errorf("%w: cannot append [%d, %d) to a log that ends at %d", ErrOutOfRange, c.From, c.Next, l.layout.end)
	}
	at := c.From
	for b := range c.Batches.All() {
		endsOutside := b.NextOffset() <= at || b.NextOffset() > c.Next
		overlaps := b.BaseOffset() < at && at != l.layout.start
		if endsOutside || overlaps {
			return fmt.Errorf("%w: batch [%d, %d) does not fit into [%d, %d)", ErrOutOfRange, b.BaseOffset(), b.NextOffset(), at, c.Next)
		}
		at = b.NextOffset()
	}
	return nil
}
