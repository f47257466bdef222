package storage

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// spiller moves one log's records into its open segment, a table at a time.
//
// It has two reasons to. A tail spills when it is large or old, and nobody waits
// for that. Appends spill when enough of them wait in memory to be worth a sync
// of their own. They then skip the database and are written only once, so the
// committer must leave them alone, and they are not durable until the spill has ended.
//
// At most one spill of a log is under way. It writes past the catalogued end of
// its file, where nobody reads, and so can be abandoned at any point.
//
// Its methods need the log's lock unless they say otherwise.
type spiller struct {
	log     *Log
	running *spill     // It is nil unless a spill is under way.
	target  ids.Offset // All below it should be in segments, however small the tail is.
	failed  bool       // The last spill has failed, and the next waits for a tick.
	// read is set, without the lock, if the log was read since the last spill. A leader's is, and a follower's is not.
	read atomic.Bool
}

// spill copies [from, next) into a table: the whole tail, which ends at staged,
// and then appends that skip the database.
type spill struct {
	generation         uint64
	from, staged, next ids.Offset
	tailBytes, arrived int64
	appends            []record.Batches
	file               *file
	pos                int64
}

func (sp *spill) makesFile() bool { return sp.pos == 0 }

// claimsAppends reports whether there are appends only in memory that wait for a spill, and not for the database.
func (s *spiller) claimsAppends() bool {
	lay, lim := &s.log.layout, &s.log.engine.limits
	if !lay.hasUnstaged() {
		return false
	}
	underWay := s.running != nil && s.running.generation == s.log.generation && s.running.next > lay.staged
	if underWay {
		return true
	}
	if lay.tail.damaged {
		return false
	}
	return lay.unstaged().bytes() >= lim.direct || lay.tail.bytes >= lim.table
}

// largeTail is the size at which the tail spills. A log's first spill comes up to half of that sooner, by its number. Otherwise
// the partitions of a topic, which fill alike, would all spill at once every time, and hold up the syncs that writes wait for.
func (s *spiller) largeTail() int64 {
	const steps, stride = 64, 39 // The stride puts neighbours far apart.
	l := s.log
	size := l.engine.limits.tail
	if len(l.layout.segments) > 0 {
		return size
	}
	return size - size/2*(int64(l.id.Index)*stride%steps)/steps
}

// claimsTail reports whether the tail should spill.
func (s *spiller) claimsTail() bool {
	l := s.log
	requested := l.layout.cut < s.target
	large := l.layout.tail.bytes >= min(s.largeTail(), l.config.SegmentBytes)
	return l.layout.hasSoundTail() && (requested || large)
}

func (s *spiller) canBegin() bool { return s.running == nil && !s.failed && !s.log.closed }

// endsAt reports whether a spill is under way that ends at offset.
func (s *spiller) endsAt(offset ids.Offset) bool { return s.running != nil && s.running.next == offset }

// mayReadDurable reports whether a spill may be reading the memory of appends that count as durable. Those
// that it has taken cannot become durable before it ends, unless a truncation or Close has overtaken it.
func (s *spiller) mayReadDurable() bool {
	if s.running == nil {
		return false
	}
	return s.running.generation != s.log.generation || s.log.closed
}

// requestTail has the present tail spilled, however small it is.
func (s *spiller) requestTail() {
	s.target = s.log.layout.staged
	s.log.schedule()
}

func (s *spiller) allowRetry() { s.failed = false }

// restart is for a log that was wiped. A spill that is under way finds that out when it ends.
func (s *spiller) restart() { s.target = 0 }

// serve does one spill, if one is due, for a log that was taken from q. It takes the lock.
func (s *spiller) serve(q logQueue) {
	l := s.log
	l.mu.Lock()
	q.noteTaken(l)
	sp := s.begin()
	l.mu.Unlock()
	if sp == nil {
		return
	}
	table, err := s.write(sp)
	if errors.Is(err, dbguard.ErrSync) {
		l.engine.fail(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.end(sp, table, err)
}

// begin returns the spill that is due, or nil.
func (s *spiller) begin() *spill {
	withAppends := s.claimsAppends()
	due := withAppends || s.claimsTail()
	if !due || !s.canBegin() {
		return nil
	}
	l, lay := s.log, &s.log.layout
	f := s.chooseFile()
	sp := &spill{
		generation: l.generation,
		from:       lay.cut,
		staged:     lay.staged,
		next:       lay.staged,
		tailBytes:  lay.tail.bytes,
		file:       f,
		pos:        f.nextPos(),
	}
	if withAppends {
		room := min(l.engine.limits.table, l.config.SegmentBytes-f.Bytes) - lay.tail.bytes
		for _, e := range lay.unstaged() {
			sp.appends = append(sp.appends, e.data)
			sp.next = e.Next
			room -= e.Bytes
			if room <= 0 {
				break
			}
		}
	}
	sp.arrived = lay.arrived(sp.from, sp.next)
	s.running = sp
	return sp
}

// chooseFile returns the open segment. If there is none, or it is old, it returns one that is not yet part of the log.
func (s *spiller) chooseFile() *file {
	l := s.log
	open := l.layout.openSegment()
	if open != nil && !l.config.hasAged(open.Created, l.engine.opts.Now()) {
		return open
	}
	l.closeSegment()
	return newFile(l.layout.tail.since)
}

// write reads the tail, and writes and syncs the table. It must be called without the lock.
func (s *spiller) write(sp *spill) (segment.Table, error) {
	e := s.log.engine
	pieces := sp.appends
	if sp.from < sp.staged {
		r := reading{
			log:        s.log,
			generation: sp.generation,
			at:         sp.from,
			limit:      sp.staged,
			budget:     record.Budget{Left: math.MaxInt},
			batches:    e.buffers.Get(int(sp.tailBytes)),
		}
		if err := r.fill(); err != nil {
			return segment.Table{}, err
		}
		defer e.buffers.Put(r.batches)
		pieces = slices.Insert(pieces, 0, r.batches)
	}
	extent := segment.Measure(sp.from, sp.next, pieces...)
	extent.Arrived = sp.arrived
	wasRead := s.read.Swap(false)
	return e.files.Append(sp.file.ID, sp.pos, segment.Use(wasRead), extent, pieces...)
}

// end takes the outcome of write, and makes the table part of the log if it still fits there.
func (s *spiller) end(sp *spill, table segment.Table, err error) {
	l := s.log
	s.running = nil
	offsetsMoved := sp.generation != l.generation || sp.from != l.layout.cut
	fileRetired := sp.file.dropped || sp.file.Closed
	switch {
	case offsetsMoved || fileRetired || l.closed:
		s.abandon(sp)
	case err == nil:
		l.layout.installSpill(sp, table, l.config.SegmentBytes, l.engine.opts.Now().UnixMilli())
	case l.layout.tail.damaged:
		s.abandon(sp) // Trying again would not help, and the appends go to the database.
	default:
		l.engine.space.spilling.Note(l.engine.opts.Logger, "cannot write a segment; will try again", err)
		s.abandon(sp)
		s.failed = true
		l.commitLazily()
	}
	l.commitSoon()
	l.schedule()
}

// abandon removes the file of a spill, unless the log counts on it.
func (s *spiller) abandon(sp *spill) {
	if sp.makesFile() || sp.file.dropped {
		s.log.backlog.remove(removal{id: sp.file.ID, setAside: sp.file.Damaged})
	}
}
