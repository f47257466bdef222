// Package storage keeps the logs of a node's partitions on its disk. It knows
// no network and no replica, so its caller says what is committed. Nor does it
// know producers. It feeds a logstate.Derived, and never looks inside.
//
// A log is segments followed by a live tail. The tails of all logs share one
// Pebble database, and so one sync. Large appends, and tails that have grown,
// are spilled into segment files, which the same database catalogues.
//
// A call that changes a log takes effect in memory at once. One goroutine then
// stores the changes of all logs, each log's in order and as one step, so a
// crash leaves every log as it was at some moment, less appends that were not
// yet durable. docs/storage.md describes the format.
//
// Log is the place to start reading, and then layout, committer and spiller.
package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Errors are returned wrapped, with their cause.
var (
	// ErrDamaged says that stored bytes are missing or not what was written.
	ErrDamaged = segment.ErrDamaged
	// ErrNewerFormat says that a later version of ebb wrote the directory.
	ErrNewerFormat = errors.New("the store has a newer format")
	// ErrFull says that an append would leave too little room on the disk, or that the engine cannot write.
	ErrFull = errors.New("the disk is full")
	// ErrOutOfRange says that an offset lies outside of what the log allows.
	ErrOutOfRange = errors.New("offset out of range")
	// ErrClosed says that the engine was closed or the log deleted.
	ErrClosed = errors.New("the log is closed")
)

// Engine holds the logs of one directory. It is safe for concurrent use.
//
// It owns what the logs share: the database, the segment files, the account of
// disk space, and the goroutines that commit, spill, unlink, sweep and scrub.
//
// Its lock guards only the set of logs, and is taken before a log's. A method
// that does not mention the lock neither takes nor needs it.
type Engine struct {
	opts    Options
	limits  limits
	opened  time.Time
	unlock  func() error     // It unlocks the directory.
	patient *dbguard.Patient // It is the database's file system.
	db      *catalog.DB
	files   *segment.Dir
	packs   packs
	crowd   crowd
	level   atomic.Int64 // It is the directory's format.
	space   space
	totals  totals
	upkeep  dbguard.Trouble

	transacting transacting
	// changes counts commits, and what else gives the sweeper something new to look at.
	changes atomic.Uint64

	mu   sync.RWMutex
	logs map[ids.Partition]*Log
	shut bool // Close has begun.

	commits     logQueue // These logs have changes to store now.
	lazyCommits logQueue // These have changes to store at the next tick.
	spills      logQueue // These have appends that wait for a spill.
	slowSpills  logQueue // These have a tail that should spill.
	packSpills  logQueue // These have either, for a pack.
	unlinks     *queue[removal]
	unsynced    gate
	rewriting   chan struct{} // It holds a token while segments are being rewritten.
	noting      sync.Mutex    // It is held until a note is stored, so that no note overtakes another.

	ctx     context.Context // It ends with Close, or with the failure as its cause.
	cancel  context.CancelCauseFunc
	failure atomic.Pointer[error]
	workers sync.WaitGroup
	inUse   sync.RWMutex // Those who read the database share it, and Close waits for them.
	closed  bool         // inUse guards it.
	close   func() error
}

// totals are sums over all logs, which their layouts keep up to date.
type totals struct {
	batchBytes   atomic.Int64 // It is the sum of the logs' Bytes.
	segmentBytes atomic.Int64 // It is the size of all segment files.
	tailBytes    atomic.Int64 // So much is in the database.
	deadBytes    atomic.Int64 // So much was deleted from the database, and is not yet reclaimed.
	loaded       atomic.Bool  // Tables were fetched into memory since the last sweep.
	shrunk       atomic.Bool  // Some of the dead bytes were dropped, not spilled.
}

// Disk identifies the records in this directory. One that is made afresh has another id.
func (e *Engine) Disk() ids.Disk { return e.db.Disk() }

// Changes is a count that rises soon after any change to a log.
func (e *Engine) Changes() uint64 { return e.changes.Load() }

// Log returns a partition's log, which is empty if there was none. An empty
// log is not stored. It takes the lock.
func (e *Engine) Log(id ids.Partition) *Log {
	if l := e.Find(id); l != nil {
		return l
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.logs[id] == nil {
		e.logs[id] = newLog(e, id)
		e.logs[id].closed = e.shut
	}
	return e.logs[id]
}

// Find returns a partition's log, or nil if there is none. It takes the lock.
func (e *Engine) Find(id ids.Partition) *Log {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.logs[id]
}

// Bytes is the size of a partition's log, or 0 if there is none. It takes the lock, and then the log's.
func (e *Engine) Bytes(id ids.Partition) int64 {
	l := e.Find(id)
	if l == nil {
		return 0
	}
	return l.Bounds().Bytes
}

// Partitions lists the logs, in rising order. It takes the lock.
func (e *Engine) Partitions() []ids.Partition {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.SortedFunc(maps.Keys(e.logs), ids.Partition.Compare)
}

// allLogs returns the logs in a random sequence. It takes the lock.
func (e *Engine) allLogs() []*Log {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.AppendSeq(make([]*Log, 0, len(e.logs)), maps.Values(e.logs))
}

// Delete removes a log in the background. Its handles return ErrClosed from
// now on, and Log returns a new, empty one. It takes the lock, and the log's.
func (e *Engine) Delete(id ids.Partition) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if l := e.logs[id]; l != nil && !e.shut {
		// The deletion is queued under the lock, so before anything of a successor.
		l.delete()
		delete(e.logs, id)
	}
}

// Admit blocks while too many bytes wait to be synced. Appends never block, so
// whoever brings them calls Admit first. It fails if those bytes cannot be written.
func (e *Engine) Admit(ctx context.Context) error {
	for e.ctx.Err() == nil {
		opened := e.unsynced.closed()
		if opened == nil {
			return nil
		}
		if err := e.shortage(); err != nil {
			return fmt.Errorf("%w: %w", ErrFull, err)
		}
		select {
		case <-opened:
		case <-time.After(e.limits.tick):
		case <-e.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return context.Cause(e.ctx)
}

// Close syncs all that is pending and releases the directory. If the database
// cannot write, it returns the cause instead, and finishes once it can. It takes the lock, and then each log's.
func (e *Engine) Close() error { return e.close() }

// shutDown is the work of Close. It takes the lock, and then each log's.
func (e *Engine) shutDown() error {
	e.mu.Lock()
	e.shut = true
	e.mu.Unlock()
	logs := e.allLogs()
	for _, l := range logs {
		l.mu.Lock()
		l.closed = true
		l.mu.Unlock()
	}
	e.cancel(ErrClosed)
	e.workers.Wait()
	e.rewriting <- struct{}{} // This waits for a call of Compact, and lets no other begin.
	if e.failure.Load() == nil {
		for _, l := range logs {
			l.flush()
		}
		newCommitter(e).drain()
		e.unlinkAll()
	}
	e.inUse.Lock()
	defer e.inUse.Unlock()
	e.closed = true
	err := e.release()
	if failure := e.failure.Load(); failure != nil {
		return *failure
	}
	return err
}

// use keeps the database open while read runs.
func (e *Engine) use(read func() error) error {
	e.inUse.RLock()
	defer e.inUse.RUnlock()
	if e.closed {
		return ErrClosed
	}
	return read()
}

// fail stops the engine for good, because after a failed sync a later one that succeeds proves nothing.
func (e *Engine) fail(err error) {
	first := e.failure.CompareAndSwap(nil, &err)
	if !first {
		return
	}
	if errors.Is(err, ErrDamaged) {
		e.markDamaged(err)
	}
	e.cancel(err)
}

func (e *Engine) reportFailure() {
	<-e.ctx.Done()
	if err := e.failure.Load(); err != nil {
		e.opts.Logger.Error("storage has failed", "dir", e.opts.Dir, "error", *err)
		e.opts.OnFatal(*err)
	}
}

// complain logs an error of background work that will be tried again, unless it is reported in another way.
func (e *Engine) complain(what string, err error) {
	if err == nil || e.ctx.Err() != nil || errors.Is(err, ErrClosed) || errors.Is(err, ErrDamaged) {
		return
	}
	e.upkeep.Note(e.opts.Logger, what, err)
}
