package storage

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// LogConfig says when a log's open segment closes. Zero values are the
// defaults: 64 MiB and a week.
type LogConfig struct {
	SegmentBytes int64
	SegmentAge   time.Duration
}

// hasAged reports whether what began at since, in Unix milliseconds, is as old as a segment may get.
func (c LogConfig) hasAged(since int64, now time.Time) bool {
	return now.UnixMilli()-since >= c.SegmentAge.Milliseconds()
}

// Log is the records of one partition. It is safe for concurrent use. Only
// the reads, the lookups by time, Compact and Admit wait for the disk.
//
// A Log holds one lock, and keeps in step the parts that the lock guards:
//
//   - layout knows where each offset lies: in a segment, in the tail, or only in memory.
//   - backlog holds the edits that the catalogue has yet to get, and durability says what is synced.
//   - derived feeds the state that follows from the batches, and stores its snapshots.
//   - transactions knows which are open, and which were aborted.
//   - spiller moves records into segments, and compactor drops those that later ones have replaced.
//
// The lock is never held across I/O, or every append would wait for the slowest
// read. So whatever uses the disk takes three steps. Under the lock it decides
// what to do and notes the generation. Without the lock it does that. Under the
// lock again it keeps the result only if the log has not overtaken it meanwhile.
type Log struct {
	engine *Engine
	id     ids.Partition

	// These need no lock. readAt is how long after Open a client last read the log, and crowdedIn belongs to the engine's crowd.
	readAt, crowdedIn atomic.Int64

	mu     sync.RWMutex // It guards all that follows.
	config LogConfig
	// generation rises whenever offsets may come to hold other records.
	generation uint64
	// A closed log takes no more changes. A deleted one is closed too.
	closed, deleted bool
	queued          queueSet
	epochs          logstate.Epochs
	damage          damage

	layout       layout
	backlog      backlog
	durability   durability
	derived      derived
	transactions transactions
	spiller      spiller
	compactor    compactor
}

func newLog(e *Engine, id ids.Partition) *Log {
	l := &Log{
		engine:  e,
		id:      id,
		config:  LogConfig{SegmentBytes: defaultSegmentBytes, SegmentAge: defaultSegmentAge},
		derived: derived{state: logstate.NewDerived(0)},
	}
	l.layout = layout{backlog: &l.backlog, totals: &e.totals}
	l.spiller.log = l
	l.compactor.log = l
	return l
}

// endChange releases the lock, and must itself be what is deferred. A panic
// under the lock stops the engine first, whoever may recover from it: the log
// could be half changed, and must be neither stored nor served.
func (l *Log) endChange() {
	defer l.mu.Unlock()
	cause := recover()
	if cause != nil {
		l.closed = true
		l.engine.fail(fmt.Errorf("panic while changing the log of %v: %v\n%s", l.id, cause, debug.Stack()))
		panic(cause)
	}
}

// writable returns why the log takes no change, or nil. It needs the lock.
func (l *Log) writable() error {
	if l.closed {
		return ErrClosed
	}
	if l.engine.failure.Load() != nil {
		return context.Cause(l.engine.ctx)
	}
	return nil
}

// Configure takes effect with the next spill, and is not stored. It takes the lock.
func (l *Log) Configure(c LogConfig) {
	l.mu.Lock()
	defer l.endChange()
	l.config.SegmentBytes = cmp.Or(max(c.SegmentBytes, 0), defaultSegmentBytes)
	l.config.SegmentAge = cmp.Or(max(c.SegmentAge, 0), defaultSegmentAge)
	l.engine.changes.Add(1)
}

// Bounds returns where the log stands. It takes the lock.
func (l *Log) Bounds() logstate.Bounds {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return logstate.Bounds{
		Start:       l.layout.start,
		StoredStart: l.durability.synced.start,
		Stable:      l.stable(),
		Committed:   l.layout.committed,
		Durable:     l.durability.synced.end,
		End:         l.layout.end,
		Purged:      l.compactor.purged,
		AnyOpen:     l.transactions.state.AnyOpen(),
		Bytes:       l.layout.bytes,
	}
}

// stable is the last stable offset. It needs the lock.
func (l *Log) stable() ids.Offset {
	return l.transactions.state.Stable(l.layout.start, l.layout.committed)
}

// BytesFrom returns the size of the batches from offset to the end. Within a
// table or segment that is not in memory it interpolates. It takes the lock.
func (l *Log) BytesFrom(offset ids.Offset) int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if offset <= l.layout.start {
		return l.layout.bytes
	}
	return min(l.layout.bytes, l.layout.bytesFrom(offset))
}

// Epochs returns the log's leader epochs. It takes the lock.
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

// Checkpoint returns what an empty replica installs before it copies from Start. It takes the lock.
func (l *Log) Checkpoint() logstate.Checkpoint {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return logstate.NewCheckpoint(l.layout.start, l.compactor.purged, l.epochs, l.derived.state)
}

// Commit raises the high watermark, at most to End. That is stored within about a second. It takes the lock.
func (l *Log) Commit(hw ids.Offset) {
	l.mu.Lock()
	defer l.endChange()
	hw = min(hw, l.layout.end)
	if hw > l.layout.committed && !l.closed {
		l.layout.raiseCommitted(hw)
		l.derived.state.Commit(hw)
		l.commitLazily()
	}
}

// SetStart raises the log's start, at most to Committed. It takes the lock.
func (l *Log) SetStart(start ids.Offset) {
	l.mu.Lock()
	defer l.endChange()
	start = min(start, l.layout.committed)
	if start > l.layout.start && !l.closed {
		l.layout.raiseStart(start)
		l.commitSoon()
	}
}

// commitSoon has the log's changes stored with the next group. It needs the lock.
func (l *Log) commitSoon() { l.engine.commits.add(l) }

// commitLazily has the log's changes stored at the next tick. It needs the lock.
func (l *Log) commitLazily() { l.engine.lazyCommits.add(l) }

// schedule queues the log for the commit or the spill that it needs next. It needs the lock.
func (l *Log) schedule() {
	if l.spiller.claimsAppends() {
		if l.spiller.canBegin() {
			l.spiller.queue(l.engine.spills)
		}
		return
	}
	if l.layout.hasUnstaged() {
		l.commitSoon()
	}
	if l.spiller.canBegin() && l.spiller.claimsTail() {
		l.spiller.queue(l.engine.slowSpills)
	}
}

// closeSegment closes the open segment, if there is one. It needs the lock.
func (l *Log) closeSegment() {
	if f := l.layout.openSegment(); f != nil {
		l.layout.close(f)
		l.commitSoon()
	}
}
