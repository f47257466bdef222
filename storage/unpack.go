package storage

// leastFill is how much of a pack must be batches that a log still has.
const leastFill = 0.7

// census is what one sweep finds in the packs. A pack that is partly empty is
// freed by giving each segment that is left a file of its own.
type census map[*pack]*occupancy

// occupancy is what a pack still holds.
type occupancy struct {
	members []member
	bytes   int64 // It is the size of their batches.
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
			c[f.pack] = &occupancy{}
		}
		o := c[f.pack]
		o.members = append(o.members, member{log: l, file: f})
		o.bytes += f.bytesFrom(l.layout.start)
	}
}

// unpack empties the packs that are wasteful, and have not changed since the last sweep. While retention is
// still taking their segments, there is no need to copy any. It reports whether a later sweep has more to do.
func (s *sweeper) unpack(now census) (more bool) {
	before := s.wasteful
	s.wasteful = map[*pack]int64{}
	for p, o := range now {
		if float64(o.bytes) > leastFill*float64(p.size.Load()) {
			continue
		}
		s.wasteful[p] = o.bytes
		if earlier, seen := before[p]; !seen || earlier != o.bytes {
			continue
		}
		p.closed.Store(true)
		for _, m := range o.members {
			if m.seal() {
				err := s.trim(m.log, m.file)
				s.engine.complain("cannot free the space of deleted records", err)
			}
		}
	}
	return len(s.wasteful) > 0
}

// seal closes a member, and reports whether it can be rewritten. It takes the log's lock.
func (m member) seal() bool {
	l := m.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || m.file.dropped || m.file.Damaged {
		return false
	}
	if m.file == l.layout.openSegment() {
		l.closeSegment()
	}
	return l.layout.isSealed(m.file)
}
