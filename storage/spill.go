package storage

import (
	"errors"
	"math"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// spiller moves one log's records into its open segment.
//
// It has two reasons to. A tail spills when it is large or old, and nobody waits
// for that. Appends spill when enough of them wait in memory to be worth a sync
// of their own, or a share of a pack's. They then skip the database and are written only once, so the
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
}

// spill copies [from, next) into tables: the whole tail, which ends at staged,
// and then appends that skip the database.
type spill struct {
	log                *Log
	generation         uint64
	from, staged, next ids.Offset
	tail               segment.Extent
	appends            recent // It holds their memory.
	tailBuffer         []byte

	file                       *file
	pos                        int64 // It is where the tables go, unless the file is a pack.
	beginsSegment, endsSegment bool
}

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
	waiting := lay.unstaged().bytes()
	// A large tail goes by itself first, or the appends of all logs would wait for their tails at once.
	worthPacking := waiting >= lim.pack.least && lay.tail.bytes < lim.direct && s.log.engine.crowd.present()
	return waiting >= lim.direct || lay.tail.bytes >= lim.spill || worthPacking
}

// queue has the next spill made by the packer, or else by the workers of alone.
func (s *spiller) queue(alone logQueue) {
	lay, e := &s.log.layout, s.log.engine
	open := lay.openSegment()
	member := open != nil && open.pack != nil && open.pack.isOpen()
	small := lay.tail.bytes+lay.unstaged().bytes() < e.limits.pack.alone
	if member || small && e.crowd.present() {
		e.packSpills.add(s.log)
	} else {
		alone.add(s.log)
	}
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

// requestTail has the present tail spilled, however small it is.
func (s *spiller) requestTail() {
	s.target = s.log.layout.staged
	s.log.schedule()
}

func (s *spiller) allowRetry() { s.failed = false }

// restart is for a log that was wiped. A spill that is under way finds that out when it ends.
func (s *spiller) restart() { s.target = 0 }

// serve does one spill into a file of the log's own, if one is due, for a log that was taken from q. It takes the lock.
func (s *spiller) serve(q logQueue) {
	sp := s.take(q, s.ownFile)
	if sp == nil {
		return
	}
	contents, err := sp.contents()
	var tables []segment.Table
	if err == nil {
		tables, err = s.log.engine.files.Append(sp.file.ID, sp.pos, s.log.use(), contents)
	}
	s.end(sp, tables, err)
}

// take begins the spill that is due for a log that was taken from q, or returns nil. It takes the lock, and calls choose under it.
func (s *spiller) take(q logQueue, choose func(open *file) *file) *spill {
	l := s.log
	l.mu.Lock()
	defer l.mu.Unlock()
	q.noteTaken(l)
	withAppends := s.claimsAppends()
	due := withAppends || s.claimsTail()
	if !due || !s.canBegin() {
		l.schedule() // The crowd may have gone, and the appends are then for the database.
		return nil
	}
	open := l.layout.openSegment()
	if open != nil && l.config.hasAged(open.Created, l.engine.opts.Now()) {
		open = nil
	}
	f := choose(open)
	if f != open {
		l.closeSegment()
	}
	s.running = s.plan(f, withAppends)
	s.running.beginsSegment = f != open
	return s.running
}

// ownFile returns the open segment if that has a file of its own, and otherwise one that is not yet part of the log.
func (s *spiller) ownFile(open *file) *file {
	if open != nil && open.pack == nil {
		return open
	}
	return newFile(s.log.layout.tail.since)
}

// plan decides what a spill into a segment takes.
func (s *spiller) plan(f *file, withAppends bool) *spill {
	l, lay, lim := s.log, &s.log.layout, &s.log.engine.limits
	sp := &spill{log: l, generation: l.generation, from: lay.cut, staged: lay.staged, next: lay.staged, file: f, pos: f.nextPos()}
	sp.tail = lay.tailExtent()
	size := sp.tail.Bytes
	isFull := func() bool { return sp.endsSegment || f.Bytes+size >= l.config.SegmentBytes }
	if withAppends {
		waiting := lay.unstaged()
		n := 0
		for n == 0 || n < len(waiting) && size < lim.spill && !isFull() {
			size += waiting[n].Bytes
			sp.next = waiting[n].Next
			sp.endsSegment = waiting[n].endsSegment
			n++
		}
		sp.appends = waiting[:n].hold()
	}
	tooManyTables := f.pack != nil && len(f.tables)+1 >= lim.pack.tables
	sp.endsSegment = isFull() || tooManyTables
	return sp
}

// contents reads the tail, and returns the tables to write. It must be called without the log's lock.
func (sp *spill) contents() ([]segment.Content, error) {
	plan := segment.Plan{TableBytes: sp.log.engine.limits.table}
	if sp.from < sp.staged {
		sp.tailBuffer = buffer.Get(int(sp.tail.Bytes))
		r := reading{
			log:        sp.log,
			generation: sp.generation,
			at:         sp.from,
			limit:      sp.staged,
			budget:     record.Budget{Left: math.MaxInt},
			batches:    sp.tailBuffer,
		}
		if err := r.fill(); err != nil {
			return nil, err
		}
		plan.AddBatches(sp.tail, r.batches.All())
	}
	for i := range sp.appends {
		if e := &sp.appends[i]; e.table != nil {
			plan.AddTable(e.Extent, e.table.Bytes)
		} else {
			plan.AddBatches(e.Extent, e.all())
		}
	}
	return plan.Contents, nil
}

// end takes the outcome of a spill's write, and makes the tables part of the log if they still fit there. It takes the lock.
func (s *spiller) end(sp *spill, tables []segment.Table, err error) {
	l := s.log
	if errors.Is(err, dbguard.ErrSync) {
		l.engine.fail(err)
	}
	sp.appends.release()
	buffer.Put(sp.tailBuffer)
	l.mu.Lock()
	defer l.mu.Unlock()
	s.running = nil
	offsetsMoved := sp.generation != l.generation || sp.from != l.layout.cut
	fileRetired := sp.file.dropped || sp.file.Closed
	switch {
	case offsetsMoved || fileRetired || l.closed:
		s.abandon(sp)
	case err == nil:
		l.layout.installSpill(sp, tables, l.engine.opts.Now().UnixMilli())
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

// abandon removes the segment that a spill has begun. It also removes a file that the write may have made anew after its removal.
func (s *spiller) abandon(sp *spill) {
	switch f := sp.file; {
	case sp.beginsSegment:
		s.log.backlog.remove(f.removal())
	case f.dropped && f.pack == nil:
		s.log.backlog.remove(removal{id: f.ID, setAside: f.Damaged})
	}
}
