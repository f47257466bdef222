// Package storage keeps the logs of a node's partitions on its disk. It knows
// no network and no replica: its caller says what is committed.
//
// A log is segments followed by a live tail. The tails of all logs share one
// Pebble database, and so one sync. Large appends, and tails that have grown,
// are spilled into segment files, which the same database catalogues.
//
// A call that changes a log takes effect in memory at once. One goroutine then
// stores the changes of all logs, each log's in order and as one step, so a
// crash leaves every log as it was at some moment, less appends that were not
// yet durable. docs/storage.md describes the format.
package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Errors are returned wrapped, with their cause.
var (
	// ErrDamaged says that stored bytes are missing or not what was written.
	ErrDamaged = segment.ErrDamaged
	// ErrNewerFormat says that a later version of ebb wrote the store.
	ErrNewerFormat = errors.New("the store has a newer format")
	// ErrFull says that an append would leave too little room on the disk, or that the store cannot write.
	ErrFull = errors.New("the disk is full")
	// ErrOutOfRange says that an offset lies outside of what the log allows.
	ErrOutOfRange = errors.New("offset out of range")
	// ErrClosed says that the store was closed or the log deleted.
	ErrClosed = errors.New("the log is closed")
)

// Options configures a store. Only Dir is required. The callbacks run on the
// store's goroutines with no lock held, and should return quickly.
type Options struct {
	FS       vfs.FS // nil for the real one
	Dir      string
	MaxBytes int64 // of disk space; 0 for all there is
	Logger   *slog.Logger
	// Now is the clock by which records arrive, segments age and derived
	// state expires. Nil is the real one.
	Now func() time.Time
	// Reached returns the time against which an age limit is held, or the zero
	// time if none can be trusted. Nil takes Now on trust.
	Reached func(age time.Duration) time.Time

	// OnChange is called when a log's Durable or StoredStart has risen.
	OnChange func(ids.Partition)
	// OnDamage is called once for a damaged log, and again after each Open.
	OnDamage func(ids.Partition, error)
	// OnShortage is called with the cause when the store can no longer write,
	// for lack of space, inodes or descriptors, and with nil when it can again.
	OnShortage func(error)
	// OnFatal is called once if a sync fails, the database is damaged, or a change to a log panics.
	// Nothing becomes durable afterwards. It must not wait for Close.
	OnFatal func(error)
}

// Engine holds logs. It is safe for concurrent use.
type Engine struct {
	opts    Options
	limits  limits
	unlock  func() error
	patient *dbguard.Patient // the database's file system
	db      *catalog.DB
	files   *segment.Dir
	buffers buffer.Pool
	space   space
	upkeep  dbguard.Trouble

	mu   sync.RWMutex // taken before a log's
	logs map[ids.Partition]*Log
	shut bool

	noting sync.Mutex // held until a note is stored, so that notes keep their order

	commits    *queue[*Log] // with changes to store now
	lazy       *queue[*Log] // with changes to store at the next tick
	spills     *queue[*Log] // with appends that wait for a spill
	slowSpills *queue[*Log] // with a tail that should spill
	unlinks    *queue[removal]
	unsynced   gate
	compacting chan struct{} // holds a token while a segment is being rewritten

	batchBytes atomic.Int64 // the sum of the logs' Bytes
	tailBytes  atomic.Int64 // in the database
	deadBytes  atomic.Int64 // deleted from the database, and not yet reclaimed
	shrunk     atomic.Bool  // some of them were dropped, not spilled

	ctx     context.Context // ends with Close, or with the failure as its cause
	cancel  context.CancelCauseFunc
	failure atomic.Pointer[error]
	workers sync.WaitGroup
	inUse   sync.RWMutex // shared by those who read the database; Close waits for them
	closed  bool         // guarded by inUse
	close   func() error
}

// Disk identifies this store. A store that is made afresh has another id.
func (s *Engine) Disk() ids.Disk { return s.db.Disk() }

// Log returns a partition's log, which is empty if there was none. An empty
// log is not stored.
func (s *Engine) Log(id ids.Partition) *Log {
	if l := s.Find(id); l != nil {
		return l
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs[id] == nil {
		s.logs[id] = newLog(s, id)
		s.logs[id].closed = s.shut
	}
	return s.logs[id]
}

// Find returns a partition's log, or nil if there is none.
func (s *Engine) Find(id ids.Partition) *Log {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.logs[id]
}

// Bytes is the size of a partition's log, or 0 if there is none.
func (s *Engine) Bytes(id ids.Partition) int64 {
	l := s.Find(id)
	if l == nil {
		return 0
	}
	return l.Bounds().Bytes
}

// Partitions lists the logs, in order.
func (s *Engine) Partitions() []ids.Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Keys(s.logs), ids.Partition.Compare)
}

func (s *Engine) allLogs() []*Log {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.AppendSeq(make([]*Log, 0, len(s.logs)), maps.Values(s.logs))
}

// Delete removes a log in the background. Its handles return ErrClosed from
// now on, and Log returns a new, empty one.
func (s *Engine) Delete(id ids.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.logs[id]; l != nil && !s.shut {
		// The deletion is queued under the lock, so before anything of a successor.
		l.delete()
		delete(s.logs, id)
	}
}

// Admit blocks while too many bytes wait to be synced. Appends never block, so
// whoever brings them calls Admit first. It fails if those bytes cannot be written.
func (s *Engine) Admit(ctx context.Context) error {
	for s.ctx.Err() == nil {
		opened := s.unsynced.closed()
		if opened == nil {
			return nil
		}
		if err := s.shortage(); err != nil {
			return fmt.Errorf("%w: %w", ErrFull, err)
		}
		select {
		case <-opened:
		case <-time.After(s.limits.tick):
		case <-s.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return context.Cause(s.ctx)
}

// Close syncs all that is pending and releases the directory. If the database
// cannot write, it returns the cause instead, and finishes once it can.
func (s *Engine) Close() error { return s.close() }

func (s *Engine) shutDown() error {
	s.mu.Lock()
	s.shut = true
	s.mu.Unlock()
	logs := s.allLogs()
	for _, l := range logs {
		l.mu.Lock()
		l.closed = true
		l.mu.Unlock()
	}
	s.cancel(ErrClosed)
	s.workers.Wait()
	s.compacting <- struct{}{}
	if s.failure.Load() == nil {
		for _, l := range logs {
			l.flush()
		}
		newCommitter(s).drain()
		s.unlinkAll()
	}
	s.inUse.Lock()
	defer s.inUse.Unlock()
	s.closed = true
	err := s.release()
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return err
}

// use keeps the database open while read runs.
func (s *Engine) use(read func() error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closed {
		return ErrClosed
	}
	return read()
}

// fail stops the store for good: after a failed sync, a later one that
// succeeds proves nothing.
func (s *Engine) fail(err error) {
	if s.failure.CompareAndSwap(nil, &err) {
		if errors.Is(err, ErrDamaged) {
			s.markDamaged(err)
		}
		s.cancel(err)
	}
}

func (s *Engine) reportFailure() {
	<-s.ctx.Done()
	if err := s.failure.Load(); err != nil {
		s.opts.Logger.Error("storage has failed", "dir", s.opts.Dir, "error", *err)
		s.opts.OnFatal(*err)
	}
}
