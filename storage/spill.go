package storage

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// spiller is a log's part in spilling. One spill runs at a time.
type spiller struct {
	running     *spill
	spillTo     ids.Offset // all below it should be in segments, however small the tail
	spillFailed bool       // the next attempt waits for a tick
	// A tail that cannot be read cannot spill. Appends then go on in the
	// database: waiting in memory, they would close the gate for all logs.
	tailDamaged bool
	// read is set if the log was read since the last spill, as a leader's is and a follower's is not.
	read atomic.Bool
}

// spill copies [from, next) into a table: the whole tail, which ends at
// staged, and then appends that skip the database.
type spill struct {
	generation         uint64
	from, staged, next ids.Offset
	tailBytes, arrived int64
	appends            []record.Batches
	file               *file
	pos                int64
}

// mustSpill reports whether the appends that are only in memory wait for a spill.
func (l *Log) mustSpill() bool {
	if l.running != nil && l.running.generation == l.generation && l.running.next > l.staged {
		return true
	}
	lim := &l.engine.limits
	return !l.tailDamaged && (l.recent.after(l.staged).bytes() >= lim.direct || l.tailBytes >= lim.table)
}

// schedule queues the log for whatever it needs next.
func (l *Log) schedule() {
	s := l.engine
	idle := l.running == nil && !l.spillFailed && !l.closed
	switch {
	case l.staged < l.end && l.mustSpill():
		if idle {
			l.enqueue(s.spills, &l.queued.spill)
		}
		return
	case l.staged < l.end:
		l.commitSoon()
	}
	if idle && l.shouldSpill() {
		l.enqueue(s.slowSpills, &l.queued.slowSpill)
	}
}

func (l *Log) shouldSpill() bool {
	return l.cut < l.staged && !l.tailDamaged && (l.cut < l.spillTo || l.tailBytes >= min(l.engine.limits.tail, l.config.SegmentBytes))
}

// spill serves the queue that queued belongs to.
func (l *Log) spill(queued *bool) {
	l.mu.Lock()
	*queued = false
	sp := l.beginSpill()
	l.mu.Unlock()
	if sp == nil {
		return
	}
	table, err := l.writeSpill(sp)
	if errors.Is(err, dbguard.ErrSync) {
		l.engine.fail(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = nil
	overtaken := sp.generation != l.generation || sp.from != l.cut || sp.file.dropped || sp.file.Closed || l.closed
	switch {
	case overtaken, l.tailDamaged && err != nil:
		l.abandon(sp)
	case err != nil:
		l.engine.space.spilling.Note(l.engine.opts.Logger, "cannot write a segment; will try again", err)
		l.abandon(sp)
		l.spillFailed = true
		l.enqueue(l.engine.lazy, &l.queued.lazy)
	default:
		l.install(sp, table)
	}
	l.commitSoon()
	l.schedule()
}

func (l *Log) beginSpill() *spill {
	direct := l.staged < l.end && l.mustSpill()
	if l.running != nil || l.closed || l.spillFailed || !direct && !l.shouldSpill() {
		return nil
	}
	sp := &spill{generation: l.generation, from: l.cut, staged: l.staged, next: l.staged, tailBytes: l.tailBytes}
	if f := l.openSegment(); f != nil && l.aged(f.Created, l.engine.opts.Now()) {
		l.closeSegment()
	}
	if sp.file = l.openSegment(); sp.file == nil {
		sp.file = &file{Segment: catalog.Segment{ID: ids.Random[segment.ID](), Created: l.tailSince}}
	}
	sp.pos = sp.file.nextPos()
	if direct {
		room := min(l.engine.limits.table, l.config.SegmentBytes-sp.file.Bytes) - l.tailBytes
		for _, e := range l.recent.after(l.staged) {
			sp.appends, sp.next = append(sp.appends, e.data), e.Next
			if room -= e.Bytes; room <= 0 {
				break
			}
		}
	}
	sp.arrived = l.arrived(sp.from, sp.next)
	l.running = sp
	return sp
}

func (l *Log) aged(since int64, now time.Time) bool {
	return now.UnixMilli()-since >= l.config.SegmentAge.Milliseconds()
}

func (l *Log) writeSpill(sp *spill) (segment.Table, error) {
	pieces := sp.appends
	if sp.from < sp.staged {
		r := reading{buf: l.engine.buffers.Get(int(sp.tailBytes)), at: sp.from, limit: sp.staged, budget: record.Budget{Left: math.MaxInt}}
		if err := l.fill(&r, sp.generation); err != nil {
			return segment.Table{}, err
		}
		defer l.engine.buffers.Put(r.buf)
		pieces = slices.Insert(pieces, 0, r.buf)
	}
	extent := segment.Measure(sp.from, sp.next, pieces...)
	extent.Arrived = sp.arrived
	return l.engine.files.Append(sp.file.ID, sp.pos, segment.Use(l.read.Swap(false)), extent, pieces...)
}

// install makes a synced table part of the log. The next commit catalogues it
// and deletes the tail that it copied, as one step.
func (l *Log) install(sp *spill, t segment.Table) {
	f := sp.file
	if sp.pos == 0 {
		l.segments = append(l.segments, f)
		l.newFile = true
	}
	l.engine.space.segments.Add(t.End() - f.Size)
	f.add(t)
	f.Closed = f.Bytes >= l.config.SegmentBytes
	l.putSegment(f, []segment.Table{t})
	l.deleteTail(sp.from, sp.staged)
	l.setTail(slices.DeleteFunc(l.tail, func(e segment.Extent) bool { return e.From < sp.next }))
	l.cut, l.staged = sp.next, max(l.staged, sp.next)
	l.tailSince = l.engine.opts.Now().UnixMilli()
}

// abandon removes the file of a spill, unless the log counts on it. What the
// spill added to such a file lies past the catalogued end, where nobody reads.
func (l *Log) abandon(sp *spill) {
	if sp.pos == 0 || sp.file.dropped {
		l.removals = append(l.removals, removal{id: sp.file.ID, setAside: sp.file.Damaged})
	}
}
