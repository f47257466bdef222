package storage

import (
	"cmp"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Usage is how much a store holds and may hold, in bytes. If neither the
// file system nor MaxBytes gives a size, Free and Capacity are beyond any disk's.
type Usage struct {
	Bytes    int64 // of the batches in all logs
	Used     int64 // of disk space
	Free     int64 // on the file system, or below MaxBytes if that is less
	Capacity int64 // of the file system, or MaxBytes if that is less
	Reserve  int64 // the part of Free that producers cannot use
}

const (
	// reserve is the room that appends leave on the file system, or an eighth
	// of a small one: for memtables and their WALs, appends that are written
	// twice, and a segment being rewritten. Full begins at twice as much.
	reserve = 256 << 20
	// boundless stands for the size of a file system that does not tell.
	boundless = math.MaxInt64 / 4
)

// space tracks disk use: a measurement, and what was appended since.
type space struct {
	segments atomic.Int64 // the size of all segment files
	appended atomic.Int64 // ever
	last     atomic.Pointer[measurement]
	stale    chan struct{} // asks for a measurement
	// spilling is why segments cannot be written, and short what OnShortage was told last.
	spilling dbguard.Trouble
	short    atomic.Bool
}

type measurement struct {
	Usage
	appended   int64
	soft, hard int64 // bytes that may be appended before Full, and before ErrFull
	rewrite    int64 // bytes that a rewrite may take: it frees space, so it gets half of the reserve
}

func (s *Engine) measure() {
	m := measurement{appended: s.space.appended.Load()}
	waiting := s.unsynced.bytes.Load()
	m.Used, m.Free, m.Capacity = s.space.segments.Load()+s.db.Size()+waiting, boundless, boundless
	disk, err := s.opts.FS.GetDiskUsage(s.opts.Dir)
	// Some network and user-space file systems report no blocks at all.
	sized := err == nil && disk.UsedBytes+disk.AvailBytes > 0
	if sized {
		// As df has it: blocks that are reserved for others are neither used nor free.
		m.Free, m.Capacity = int64(disk.AvailBytes)-waiting, int64(disk.UsedBytes+disk.AvailBytes)
	}
	kept := min(reserve, m.Capacity/8)
	m.soft, m.hard, m.rewrite = m.Free-2*kept, m.Free-kept, m.Free-kept/2
	if most := s.opts.MaxBytes; most > 0 {
		room := most - m.Used
		m.Free, m.Capacity = min(m.Free, room), min(m.Capacity, most)
		m.soft, m.hard = min(m.soft, room-min(reserve, most/10)), min(m.hard, room)
	}
	if m.Capacity < boundless {
		m.Reserve = m.Free - m.soft
	}
	s.space.last.Store(&m)
}

func (s *Engine) watchSpace() {
	tick := time.NewTicker(s.limits.tick)
	defer tick.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-tick.C:
		case <-s.space.stale:
		}
		err := s.shortage()
		if was := s.space.short.Swap(err != nil); was != (err != nil) {
			s.opts.OnShortage(err)
		}
		s.measure()
	}
}

// shortage returns why the store cannot write just now, or nil.
func (s *Engine) shortage() error {
	// A spill that has failed is tried again at every tick.
	return cmp.Or(s.patient.Stuck(), s.space.spilling.Within(3*s.limits.tick))
}

// latest returns the last measurement, and the bytes appended since.
func (s *space) latest() (*measurement, int64) {
	m := s.last.Load()
	return m, s.appended.Load() - m.appended
}

// Usage returns the store's size, as of at most a second ago.
func (s *Engine) Usage() Usage {
	m, since := s.space.latest()
	return Usage{Bytes: s.batchBytes.Load(), Used: m.Used + since, Free: max(0, m.Free-since), Capacity: m.Capacity, Reserve: m.Reserve}
}

// Full reports whether producers should be refused. There is still room for
// what replication has under way.
func (s *Engine) Full() bool {
	m, since := s.space.latest()
	return since >= m.soft || s.space.short.Load()
}

// reserve counts n bytes that are about to be written, if there is room for them.
func (s *Engine) reserve(n int64) error {
	m, since := s.space.latest()
	if n > 0 && since+n > m.hard {
		return fmt.Errorf("%w: %s has %d of %d bytes free; delete records or add space", ErrFull, s.opts.Dir, max(0, m.Free-since), m.Capacity)
	}
	if err := s.patient.Stuck(); err != nil {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	s.space.appended.Add(n)
	if since+n > m.hard/8 {
		signal(s.space.stale) // appends can take more room than their size
	}
	return nil
}

// removal is a segment file that the stored catalogue no longer lists.
type removal struct {
	id       segment.ID
	size     int64
	setAside bool
}

func (s *Engine) unlink(r removal) {
	// If the commit that removed the file is ever lost, that must be noticed.
	err := s.db.Attest()
	if err != nil {
		s.fail(err)
		return
	}
	if r.setAside {
		err = s.files.MoveTo(r.id, s.path(damagedDir))
	} else {
		err = s.files.Remove(r.id)
	}
	if err != nil {
		s.opts.Logger.Warn("cannot remove a segment; the next start tries again", "error", err)
	}
	s.space.segments.Add(-r.size)
	signal(s.space.stale)
}

func (s *Engine) unlinkAll() {
	for r, ok := s.unlinks.pop(); ok; r, ok = s.unlinks.pop() {
		s.unlink(r)
	}
}
