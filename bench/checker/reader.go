package checker

import "maps"

// Group is a set of readers that share the partitions among them. A consumer
// without a group is a group of one.
type Group struct {
	checker *Checker
	reached map[int32]int64 // the offset after the highest that a member read
}

// NewGroup adds a group that starts at the given offsets, or else at 0.
func (c *Checker) NewGroup(start map[int32]int64) *Group {
	g := &Group{checker: c, reached: map[int32]int64{}}
	maps.Copy(g.reached, start)
	return g
}

// Reached returns the offset after the highest that a member has read.
func (g *Group) Reached(partition int32) int64 {
	g.checker.mu.Lock()
	defer g.checker.mu.Unlock()
	return g.reached[partition]
}

// Reader is one consumer, which must see each offset once and in order.
type Reader struct {
	*Group
	marks write
	next  map[int32]int64
}

// NewReader adds a member to the group.
func (g *Group) NewReader() *Reader {
	return &Reader{Group: g, marks: read, next: map[int32]int64{}}
}

// Audit starts the full read that Report judges losses by, and forgets any
// earlier one. No write may be under way until it has ended.
func (c *Checker) Audit() *Reader {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, page := range c.writes {
		for i := range page {
			page[i] &^= audited
		}
	}
	r := c.NewGroup(nil).NewReader()
	r.marks |= audited
	return r
}

// Assigned notes that the reader has been given a partition. It resumes at the
// group's commit, so it may repeat records, but still may not skip any.
func (r *Reader) Assigned(partition int32) {
	r.checker.mu.Lock()
	defer r.checker.mu.Unlock()
	delete(r.next, partition)
}

// Read checks a record, and returns its value if it is intact.
func (r *Reader) Read(at Position, payload []byte) (Value, bool) {
	value, intact := Decode(payload)
	c := r.checker
	c.mu.Lock()
	defer c.mu.Unlock()

	reached := r.reached[at.Partition]
	next, reading := r.next[at.Partition]
	if !reading {
		next = min(at.Offset, reached)
	}
	if at.Offset > next {
		c.found.fault(Skipped, "a consumer expected offset %d and got %v", next, at)
	} else if at.Offset < next {
		c.found.fault(WentBack, "a consumer expected offset %d and got %v", next, at)
	}
	r.next[at.Partition] = at.Offset + 1
	if at.Offset >= reached {
		r.reached[at.Partition] = at.Offset + 1
	}

	if !intact || value.ID == 0 || value.ID > c.last {
		c.found.fault(Corrupt, "%v holds %d bytes that nobody wrote", at, len(payload))
		return Value{}, false
	}
	c.place(value.ID, at, r.marks)
	return value, true
}
