package storage

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/dbguard"
)

// Usage is how much an engine holds and may hold, in bytes. If neither the
// file system nor MaxBytes gives a size, Free and Capacity are beyond any disk's.
type Usage struct {
	Bytes    int64 // It is the size of the batches in all logs.
	Used     int64 // It is the disk space that they take.
	Free     int64 // It is the room on the file system, or below MaxBytes if that is less.
	Capacity int64 // It is the size of the file system, or MaxBytes if that is less.
	Reserve  int64 // It is the part of Free that producers cannot use.
}

const (
	// reserve is the room that appends leave on the file system, or an eighth
	// of a small one: for memtables and their WALs, appends that are written
	// twice, and a segment being rewritten. Full begins at twice as much.
	reserve = 256 << 20
	// boundless stands for the size of a file system that does not tell.
	boundless = math.MaxInt64 / 4
)

// space tracks disk use. Asking the file system at each append would be too slow,
// so it keeps a measurement, and counts what was appended since.
type space struct {
	reserving sync.Mutex   // It keeps two appends from taking the same room.
	reserved  atomic.Int64 // So many bytes were let in since Open.
	landed    atomic.Int64 // So many of those have reached a log, where a measurement sees them, or have failed to.
	last      atomic.Pointer[measurement]
	refused   atomic.Pointer[refusal]
	stale     await.Signal    // It asks for a measurement.
	spilling  dbguard.Trouble // It says why segments cannot be written.
	short     atomic.Bool     // OnShortage was last told of a shortage.
}

// measurement is the disk use at one moment, and the room that was left then.
type measurement struct {
	Usage
	landed  int64
	soft    int64 // So many bytes may be appended before Full is true.
	hard    int64 // So many may be appended before ErrFull.
	rewrite int64 // So many a rewrite may take. It frees space, so it gets half of the reserve.
}

// refusal is the last copied chunk that did not fit.
type refusal struct {
	bytes int64
	at    time.Time
}

func (e *Engine) measure() {
	m := measurement{landed: e.space.landed.Load()}
	waiting := e.unsynced.bytes.Load()
	m.Used = e.totals.segmentBytes.Load() + e.db.Size() + waiting
	m.Free, m.Capacity = boundless, boundless
	disk, err := e.opts.FS.GetDiskUsage(e.opts.Dir)
	// Some network and user-space file systems report no blocks at all.
	sized := err == nil && disk.UsedBytes+disk.AvailBytes > 0
	if sized {
		// As in df, blocks that are reserved for others are neither used nor free.
		m.Free = int64(disk.AvailBytes) - waiting
		m.Capacity = int64(disk.UsedBytes + disk.AvailBytes)
	}
	kept := min(reserve, m.Capacity/8)
	m.soft = m.Free - 2*kept
	m.hard = m.Free - kept
	m.rewrite = m.Free - kept/2
	if most := e.opts.MaxBytes; most > 0 {
		room := most - m.Used
		m.Free = min(m.Free, room)
		m.Capacity = min(m.Capacity, most)
		m.soft = min(m.soft, room-min(reserve, most/10))
		m.hard = min(m.hard, room)
	}
	if m.Capacity < boundless {
		m.Reserve = m.Free - m.soft
	}
	e.space.last.Store(&m)
}

func (e *Engine) watchSpace() {
	tick := time.NewTicker(e.limits.tick)
	defer tick.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-tick.C:
		case <-e.space.stale:
		}
		err := e.shortage()
		short := err != nil
		wasShort := e.space.short.Swap(short)
		if short != wasShort {
			e.opts.OnShortage(err)
		}
		e.measure()
	}
}

// shortage returns why the engine cannot write just now, or nil.
func (e *Engine) shortage() error {
	// A spill that has failed is tried again at every tick.
	return cmp.Or(e.patient.Stuck(), e.space.spilling.Within(3*e.limits.tick))
}

// latest returns the last measurement, and the bytes that it has not seen.
func (s *space) latest() (*measurement, int64) {
	m := s.last.Load()
	return m, s.reserved.Load() - m.landed
}

// roomToRewrite is the size that a rewritten segment may have.
func (s *space) roomToRewrite() int64 {
	m, since := s.latest()
	return m.rewrite - since
}

// Usage returns the engine's size, as of at most a second ago.
func (e *Engine) Usage() Usage {
	m, since := e.space.latest()
	return Usage{
		Bytes:    e.totals.batchBytes.Load(),
		Used:     m.Used + since,
		Free:     max(0, m.Free-since),
		Capacity: m.Capacity,
		Reserve:  m.Reserve,
	}
}

// Full reports whether producers should be refused. As a rule, there is still room for what replication has under way.
// But on a small disk, one copied chunk can be larger than that room. The engine is then full for as long as the chunk waits.
func (e *Engine) Full() bool {
	m, since := e.space.latest()
	return since >= m.soft || since+e.waitingForRoom() > m.hard || e.space.short.Load()
}

// waitingForRoom returns the size of a copied chunk that was refused lately, or 0. A replica tries again at least once a second.
func (e *Engine) waitingForRoom() int64 {
	last := e.space.refused.Load()
	if last == nil || time.Since(last.at) > 3*e.limits.tick {
		return 0
	}
	return last.bytes
}

// noteCopy records how the append of a copied chunk has ended.
func (s *space) noteCopy(bytes int64, err error) {
	last := s.refused.Load()
	switch {
	case errors.Is(err, ErrFull):
		s.refused.Store(&refusal{bytes: bytes, at: time.Now()})
	case err == nil && last != nil && bytes >= last.bytes:
		s.refused.CompareAndSwap(last, nil)
	}
}

// reserve counts n bytes that are about to be written, if there is room for them. The caller then adds them to landed.
// It takes the lock for reserving.
func (e *Engine) reserve(n int64) error {
	e.space.reserving.Lock()
	defer e.space.reserving.Unlock()
	m, since := e.space.latest()
	if n > 0 && since+n > m.hard {
		free := max(0, m.Free-since)
		return fmt.Errorf("%w: %s has %d of %d bytes free; delete records or add space", ErrFull, e.opts.Dir, free, m.Capacity)
	}
	if err := e.patient.Stuck(); err != nil {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	e.space.reserved.Add(n)
	if since+n > m.hard/8 {
		e.space.stale.Wake() // Appends can take more room than their size.
	}
	return nil
}
