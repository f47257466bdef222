package storage

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// LogConfig says when a log's open segment closes. Zero values are the
// defaults: 64 MiB and a week.
type LogConfig struct {
	SegmentBytes int64
	SegmentAge   time.Duration
}

// Log is the records of one partition. It is safe for concurrent use. Only
// Read, the lookups by time and Compact wait for the disk.
type Log struct {
	engine *Engine
	id     ids.Partition

	mu     sync.RWMutex // never held across I/O
	config LogConfig

	// Offsets below cut are in segments, those in [cut, staged) are the
	// database's, and those in [staged, end) are only in recent.
	cut, staged, end ids.Offset
	segments         []*file
	tail             []segment.Extent // covers [cut, staged); each begins at a key
	tailBytes        int64
	recent           recent // ends at end, and begins no later than durable

	start, storedStart, committed, durable, purged ids.Offset

	bytes           int64 // in [start, end)
	unsynced        int64 // this log's share of the store's gate
	tailSince       int64 // Unix milliseconds
	epochs          logstate.Epochs
	derived         derived
	cleaning        catalog.Cleaning
	damage          error
	closed, deleted bool

	// generation rises whenever offsets may come to hold other records. Work
	// that was begun without the lock in an earlier one is thrown away.
	generation uint64

	unstored
	spiller
	queued struct{ commit, lazy, spill, slowSpill bool }
}

func newLog(s *Engine, id ids.Partition) *Log {
	l := &Log{engine: s, id: id, derived: derived{state: logstate.NewDerived(0)}}
	l.config = LogConfig{SegmentBytes: defaultSegmentBytes, SegmentAge: defaultSegmentAge}
	return l
}

// endChange releases the lock, and must itself be what is deferred. A panic
// under the lock stops the store first, whoever may recover from it: the log
// could be half changed, and must be neither stored nor served.
func (l *Log) endChange() {
	defer l.mu.Unlock()
	if cause := recover(); cause != nil {
		l.closed = true
		l.engine.fail(fmt.Errorf("panic while changing the log of %v: %v\n%s", l.id, cause, debug.Stack()))
		panic(cause)
	}
}

// Configure takes effect with the next spill. It is not stored.
func (l *Log) Configure(c LogConfig) {
	l.mu.Lock()
	defer l.endChange()
	l.config.SegmentBytes = cmp.Or(max(c.SegmentBytes, 0), defaultSegmentBytes)
	l.config.SegmentAge = cmp.Or(max(c.SegmentAge, 0), defaultSegmentAge)
}

// Bounds returns where the log stands.
func (l *Log) Bounds() logstate.Bounds {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return logstate.Bounds{
		Start: l.start, StoredStart: l.storedStart, Committed: l.committed,
		Durable: l.durable, End: l.end, Purged: l.purged, Bytes: l.bytes,
	}
}

// Epochs returns the log's history of leaders.
func (l *Log) Epochs() logstate.Epochs {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.epochs
}

// Inspect shows look the state that is derived from the log's batches, or returns ErrClosed.
// It takes the lock and holds it meanwhile, so look must be quick, must not call the log, and must not keep the view.
func (l *Log) Inspect(look func(logstate.View)) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return ErrClosed
	}
	look(l.derived.state)
	return nil
}

// Damaged reports whether part of the log is known to be unreadable. Only Reset clears it.
func (l *Log) Damaged() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.damage != nil
}

// Checkpoint returns what an empty replica installs before it copies from Start.
func (l *Log) Checkpoint() logstate.Checkpoint {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return logstate.NewCheckpoint(l.start, l.purged, l.epochs, l.derived.state)
}

// Admit is the store's Admit for a caller that brings a log's history. It also
// waits while more than one spill of this log is unsynced, which leaves the
// rest of the store's allowance to producers.
func (l *Log) Admit(ctx context.Context) error {
	if err := l.await(ctx, func() bool { return l.unsynced <= l.engine.limits.table }); err != nil {
		return err
	}
	return l.engine.Admit(ctx)
}

// Append copies a chunk of stamped and verified batches to the end of the log.
// Only on an empty log may its first batch begin below From.
func (l *Log) Append(c logstate.Chunk) error {
	if c.From == c.Next && len(c.Batches) == 0 {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return l.checkAppend(c)
	}
	if err := l.engine.reserve(int64(len(c.Batches))); err != nil {
		return err
	}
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
	if l.cut == l.end {
		l.tailSince = now
	}
	l.epochs = l.epochs.Extend(c.Epochs.Below(c.Next))
	l.recent.push(e)
	l.end = c.Next
	l.setBytes(l.bytes + e.Bytes)
	l.countUnsynced()
	l.schedule()
	return nil
}

func (l *Log) checkAppend(c logstate.Chunk) error {
	if err := l.writable(); err != nil {
		return err
	}
	if c.From != l.end || c.Next < c.From {
		return fmt.Errorf("%w: cannot append [%d, %d) to a log that ends at %d", ErrOutOfRange, c.From, c.Next, l.end)
	}
	at := c.From
	for b := range c.Batches.All() {
		if b.NextOffset() <= at || b.NextOffset() > c.Next || b.BaseOffset() < at && at != l.start {
			return fmt.Errorf("%w: batch [%d, %d) does not fit into [%d, %d)", ErrOutOfRange, b.BaseOffset(), b.NextOffset(), at, c.Next)
		}
		at = b.NextOffset()
	}
	return nil
}

func (l *Log) writable() error {
	if l.closed {
		return ErrClosed
	}
	if l.engine.failure.Load() != nil {
		return context.Cause(l.engine.ctx)
	}
	return nil
}

// Commit raises the high watermark, at most to End. It is stored within about a second.
func (l *Log) Commit(hw ids.Offset) {
	l.mu.Lock()
	defer l.endChange()
	if hw = min(hw, l.end); hw > l.committed && !l.closed {
		l.committed = hw
		l.derived.state.Commit(hw)
		l.enqueue(l.engine.lazy, &l.queued.lazy)
	}
}

// SetStart raises the log's start, at most to Committed.
func (l *Log) SetStart(start ids.Offset) {
	l.mu.Lock()
	defer l.endChange()
	if start = min(start, l.committed); start > l.start && !l.closed {
		l.start = start
		l.recount()
		l.commitSoon()
	}
}

func (l *Log) enqueue(q *queue[*Log], queued *bool) {
	if !*queued {
		*queued = true
		q.push(l)
	}
}

func (l *Log) commitSoon() { l.enqueue(l.engine.commits, &l.queued.commit) }

// countUnsynced keeps the store's gate up to date.
func (l *Log) countUnsynced() {
	n := l.recent.costFrom(l.durable)
	l.engine.unsynced.add(n - l.unsynced)
	l.unsynced = n
}

// noteDamage marks the log, and the segment if one is to blame. The next commit
// reports it, so that OnDamage never runs inside a caller's Read, or in Open.
func (l *Log) noteDamage(seg *file, err error) {
	if seg != nil && !seg.Damaged {
		seg.Damaged, seg.Closed = true, true
		l.putSegment(seg, nil)
	}
	if l.damage == nil {
		l.damage, l.damageUntold = err, true
	}
	l.enqueue(l.engine.lazy, &l.queued.lazy)
}
