package storage

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ebb/ebb/internal/logstate"
)

// Admit is the engine's Admit for a caller that brings a log's history. It also
// waits while more than two spills of this log are unsynced, which keeps the disk busy
// and leaves the rest of the engine's allowance to producers. It takes the lock.
func (l *Log) Admit(ctx context.Context) error {
	hasRoom := func() bool { return l.durability.unsynced <= 2*l.engine.limits.spill }
	if err := l.await(ctx, hasRoom); err != nil {
		return err
	}
	return l.engine.Admit(ctx)
}

// Append adds a chunk of stamped and verified batches to the end of the log. It holds the chunk's Memory, or else copies them.
// Only on an empty log may its first batch begin below From. It takes the lock.
func (l *Log) Append(c logstate.Chunk) error {
	if c.From == c.Next && len(c.Body()) == 0 {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return l.checkAppend(c)
	}
	size := int64(len(c.Body()))
	if err := l.engine.reserve(size); err != nil {
		return err
	}
	defer l.engine.space.landed.Add(size)
	now := l.engine.opts.Now().UnixMilli()
	e := newEntry(&c)
	e.Arrived = cmp.Or(c.Arrived, now)
	l.engine.crowd.note(l, e.Bytes)

	l.mu.Lock()
	defer l.endChange()
	if err := l.checkAppend(c); err != nil {
		e.memory.Release()
		return err
	}
	l.derived.append(e.all())
	l.transactions.append(e.all(), e.Arrived)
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
	l.engine.space.noteCopy(int64(len(c.Body())), err)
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
	for b := range c.All() {
		endsOutside := b.NextOffset() <= at || b.NextOffset() > c.Next
		overlaps := b.BaseOffset() < at && at != l.layout.start
		if endsOutside || overlaps {
			return fmt.Errorf("%w: batch [%d, %d) does not fit into [%d, %d)", ErrOutOfRange, b.BaseOffset(), b.NextOffset(), at, c.Next)
		}
		at = b.NextOffset()
	}
	return nil
}
