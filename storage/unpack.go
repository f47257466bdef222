package storage

import (
	"cmp"
	"slices"
	"time"
)

// mostWaste is the share of a pack that deleted records may take for a while.
const mostWaste = 0.3

// census is what one sweep finds in the packs. A pack that is partly empty is
// freed by giving each segment that is left a file of its own.
type census map[*pack]*occupancy

// occupancy is what a pack still holds.
type occupancy struct {
	pack    *pack
	members []member
	bytes   int64 // It is the size of their batches.
	// since is when a sweep first found just these bytes.
	since time.Time
}

// waste is the share of the pack's batches that no log has any more.
func (o *occupancy) waste() float64 {
	return 1 - float64(o.bytes)/float64(max(o.pack.batchBytes.Load(), 1))
}

type member struct {
	log  *Log
	file *file
}

// count adds a log's segments. It needs the log's lock.
func (c census) count(l *Log) {
	for _, f := range l.layout.segments {
		if f.pack == nil {
			continue
		}
		if c[f.pack] == nil {
			c[f.pack] = &occupancy{pack: f.pack}
		}
		o := c[f.pack]
		o.members = append(o.members, member{log: l, file: f})
		o.bytes += f.bytesFrom(l.layout.start)
	}
}

// unpack empties some of the packs that hold deleted records, the most wasteful first. It leaves those that have changed since
// the last sweep, since retention may take all their segments by itself. It reports whether the next sweep has more to do.
func (s *sweeper) unpack(found census, now time.Time) (more bool) {
	e := s.engine
	before := s.wasteful
	s.wasteful = census{}
	var due []*occupancy
	for p, o := range found {
		if o.waste() <= 0 {
			continue
		}
		s.wasteful[p] = o
		o.since = now
		steady := before[p] != nil && before[p].bytes == o.bytes
		if steady {
			o.since = before[p].since
		}
		pressing := o.waste() >= mostWaste || e.Full() || now.Sub(o.since) >= e.limits.pack.linger
		more = more || pressing
		if steady && pressing {
			due = append(due, o)
		}
	}
	slices.SortFunc(due, func(a, b *occupancy) int { return cmp.Compare(b.waste(), a.waste()) })
	left := e.limits.pack.unpacked
	for i := 0; i < len(due) && left > 0; i++ {
		left -= s.empty(due[i])
	}
	return more
}

// empty rewrites the segments of a pack that are ready for it, and returns their size. It takes their logs' locks.
func (s *sweeper) empty(o *occupancy) (copied int64) {
	o.pack.closed.Store(true)
	for _, m := range o.members {
		if size, ready := m.seal(); ready {
			copied += size
			err := s.trim(m.log, m.file)
			s.engine.complain("cannot free the space of deleted records", err)
		}
	}
	return copied
}

// seal closes a member, and reports whether it can be rewritten. It takes the log's lock.
func (m member) seal() (size int64, ready bool) {
	l := m.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || m.file.dropped || m.file.Damaged {
		return 0, false
	}
	if m.file == l.layout.openSegment() {
		l.closeSegment()
	}
	return m.file.Bytes, l.layout.isSealed(m.file)
}
