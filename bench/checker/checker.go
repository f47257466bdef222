// Package checker checks what the writers and readers of one topic saw
// against what a log promises. Every value is unique, and every write ends as
// acknowledged, failed or unknown. It does no I/O.
//
// Checker keeps 12 bytes a record and no payloads. It expects a log without
// gaps: no transactions, no compaction, and no retention within the run. Table
// checks a compacted partition, Ledger checks transactions, and Answers checks
// offsets that may only grow.
package checker

import (
	"fmt"
	"sync"
)

// ID numbers a topic's writes from 1, in the order in which they began.
type ID uint32

// Position is a place in the topic.
type Position struct {
	Partition int32
	Offset    int64
}

func (p Position) String() string {
	return fmt.Sprintf("partition %d offset %d", p.Partition, p.Offset)
}

// write is what is known of one value: flags, and where it was first seen.
type write uint64

const (
	acknowledged write = 1 << (63 - iota)
	failed
	read    // by any reader
	audited // by the latest audit

	offsetBits    = 40
	partitionBits = 20
)

func (w write) has(flags write) bool { return w&flags != 0 }

func (w write) position() Position {
	return Position{int32(w >> offsetBits & (1<<partitionBits - 1)), int64(w & (1<<offsetBits - 1))}
}

// Pages are small so that thousands of nearly empty partitions stay cheap.
const pageSize = 256

type stream struct {
	producer  int
	partition int32
}

type acknowledgement struct {
	id     ID
	offset int64
}

// Checker holds what was seen of a topic. It is safe for concurrent use.
type Checker struct {
	mu        sync.Mutex
	last      ID
	writes    []*[pageSize]write
	log       map[Position]*[pageSize]ID // by the first offset of a page
	producers int
	newest    map[stream]acknowledgement
	found     Report // the faults that show without an audit
}

// NewChecker returns the checker of an empty topic.
func NewChecker() *Checker {
	return &Checker{
		log:    map[Position]*[pageSize]ID{},
		newest: map[stream]acknowledgement{},
		found:  Report{Faults: map[Kind]int64{}},
	}
}

// Producer is one writer, whose records must keep their order in a partition.
type Producer struct {
	checker *Checker
	index   int
}

// NewProducer adds a writer.
func (c *Checker) NewProducer() Producer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.producers++
	return Producer{c, c.producers}
}

// Begin returns the ID for the next value. The write's outcome is unknown
// until Acknowledged or Failed says otherwise.
func (p Producer) Begin() ID {
	c := p.checker
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last++
	if int(c.last/pageSize) == len(c.writes) {
		c.writes = append(c.writes, new([pageSize]write))
	}
	return c.last
}

// Acknowledged notes that the broker promised to keep a value at a position.
func (p Producer) Acknowledged(id ID, at Position) {
	c := p.checker
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.place(id, at, acknowledged) {
		return
	}
	key := stream{p.index, at.Partition}
	before, known := c.newest[key]
	if known && (id > before.id) != (at.Offset > before.offset) {
		c.found.fault(Reordered, "value %d is at %v, but its producer's value %d is at offset %d", id, at, before.id, before.offset)
	}
	if id > before.id {
		c.newest[key] = acknowledgement{id, at.Offset}
	}
}

// Failed notes that the broker promised not to have stored a value.
func (p Producer) Failed(id ID) {
	p.checker.mu.Lock()
	defer p.checker.mu.Unlock()
	*p.checker.write(id) |= failed
}

func (c *Checker) write(id ID) *write { return &c.writes[id/pageSize][id%pageSize] }

// place notes that a value was seen at a position, and reports whether such a
// position can exist.
func (c *Checker) place(id ID, at Position, how write) bool {
	if uint64(at.Offset)>>offsetBits != 0 || uint32(at.Partition)>>partitionBits != 0 {
		c.found.fault(Corrupt, "value %d is said to be at %v", id, at)
		return false
	}
	w := c.write(id)
	if !w.has(acknowledged | read) {
		*w |= write(at.Partition)<<offsetBits | write(at.Offset)
	} else if w.position() != at {
		c.found.fault(Duplicated, "value %d is at %v and at %v", id, w.position(), at)
	}
	*w |= how

	first := Position{at.Partition, at.Offset - at.Offset%pageSize}
	page := c.log[first]
	if page == nil {
		page = new([pageSize]ID)
		c.log[first] = page
	}
	if slot := &page[at.Offset%pageSize]; *slot == 0 {
		*slot = id
	} else if *slot != id {
		c.found.fault(Diverged, "%v holds value %d and value %d", at, *slot, id)
	}
	return true
}
