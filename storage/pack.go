package storage

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// packLimits say when logs share a file, and how many.
type packLimits struct {
	// A table is worth its entries in the catalogue from least bytes on, and a sync of its own from alone.
	least, alone int64
	// A crowd is so many logs that together take so many bytes a second, in appends between those sizes.
	logs, rate int64
	// A pack closes at size, or at a sixteenth of a small disk.
	size int64
	// members is how many segments a pack takes. Few keep a log's tables close together, and what one deleted log leaves small.
	members int
	// tables is the number at which a segment in a pack closes, since an open one has them all in memory.
	tables int
	// Deleted records stay in a pack for about linger at most. A sweep copies about unpacked bytes to be rid of them.
	linger   time.Duration
	unpacked int64
}

// pack is a file that holds segments of several logs, so that one write and one sync serve them all.
//
// It only grows, and only in the run of the engine that made it. So whatever a crash or an
// abandoned spill leaves in it is never overwritten, and nobody reads it. It is unlinked with its last segment.
type pack struct {
	id segment.ID
	// size is its part of totals.segmentBytes. Only the packer raises it.
	size atomic.Int64
	// batchBytes is the size of all batches that were put into it. Of a pack that was restored it is a guess.
	batchBytes atomic.Int64
	closed     atomic.Bool // It takes no more tables.

	// The lock of packs guards these.
	holds  int // It has one for each segment that the stored catalogue may list, and one for each spill that is under way.
	joined int // So many segments were begun in it.
}

func (p *pack) isOpen() bool { return !p.closed.Load() }

// packs are those of an engine. Its methods take its lock, which may be taken under a log's.
type packs struct {
	engine *Engine

	mu       sync.Mutex
	restored map[segment.ID]*pack
	latest   *pack // New segments go here.
}

// restore returns the pack of a stored segment, which it holds, or nil if the segment has a file of its own.
func (ps *packs) restore(s catalog.Segment) *pack {
	if s.Pack == 0 {
		return nil
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.restored[s.Pack]
	if p == nil {
		p = &pack{id: s.Pack}
		p.closed.Store(true)
		size, _ := ps.engine.files.Size(p.id) // The logs find out for themselves if it is missing.
		ps.grow(p, size)
		p.batchBytes.Store(size - size/8)
		ps.restored[p.id] = p
	}
	p.holds++
	return p
}

// grow notes a pack's new size. It does not take the lock.
func (ps *packs) grow(p *pack, size int64) {
	ps.engine.totals.segmentBytes.Add(size - p.size.Swap(size))
}

// choose returns a log's open segment if that can take another table in its pack. Otherwise it returns one that is
// not yet part of the log, and whose first records came at created. Either way it holds the pack for one spill.
func (ps *packs) choose(open *file, created int64) *file {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if open != nil && open.pack != nil && open.pack.isOpen() {
		open.pack.holds++
		return open
	}
	if ps.latest == nil || !ps.latest.isOpen() || ps.latest.joined >= ps.engine.limits.pack.members {
		ps.latest = &pack{id: ids.Random[segment.ID]()}
	}
	f := newFile(created)
	f.pack = ps.latest
	f.Pack = f.pack.id
	f.pack.joined++
	f.pack.holds += 2 // One is the segment's.
	return f
}

// release ends one hold. After the last the caller removes the file, which has the size that is returned.
func (ps *packs) release(p *pack) (size int64, last bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.holds--
	if p.holds > 0 {
		return 0, false
	}
	p.closed.Store(true)
	delete(ps.restored, p.id)
	return p.size.Load(), true
}
