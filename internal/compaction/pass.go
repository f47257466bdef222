// Package compaction decides which records of a compacted topic stay. It does no I/O and has no clock.
package compaction

import (
	"hash/maphash"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// digest stands for a key. Its 128 bits are seeded afresh for each pass, so a
// collision can neither be expected nor arranged.
type digest [2]uint64

// Pass first learns the latest offset of each key in the part of a log that
// was never compacted, and then filters the log from its start.
type Pass struct {
	seeds   [2]maphash.Seed
	latest  map[digest]ids.Offset
	maxKeys int

	from, limit, purgeBelow ids.Offset
	purged, tombstone       ids.Offset
	// purgedBefore is the log's Purged when the pass began.
	purgedBefore ids.Offset
	dropped      int64
	// unended has the producers of whose transactions a batch has stayed, and whose markers are yet to come.
	unended map[int64]bool
}

// NewPass begins a pass that learns from [from, limit), and drops tombstones
// below purgeBelow, which must not be above from. The limit must not be above the last stable offset.
// The log has purged so far already.
func NewPass(maxKeys int, from, limit, purged, purgeBelow ids.Offset) *Pass {
	return &Pass{
		seeds:        [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		latest:       map[digest]ids.Offset{},
		unended:      map[int64]bool{},
		maxKeys:      maxKeys,
		from:         from,
		limit:        limit,
		purgeBelow:   purgeBelow,
		purgedBefore: purged,
		tombstone:    ids.NoOffset,
	}
}

func (p *Pass) digest(key []byte) digest {
	return digest{maphash.Bytes(p.seeds[0], key), maphash.Bytes(p.seeds[1], key)}
}

// Learn notes a batch's keys, and reports whether there is room for more. If
// there is not, the pass ends at the first record that did not fit. An aborted batch replaces nothing.
func (p *Pass) Learn(b record.Batch, aborted bool) (more bool, err error) {
	if b.Control() || aborted {
		return true, nil
	}
	more = true
	err = b.Each(func(r record.Record) error {
		if r.Key == nil || r.Offset < p.from || r.Offset >= p.limit {
			return nil
		}
		d := p.digest(r.Key)
		if _, known := p.latest[d]; known || len(p.latest) < p.maxKeys {
			p.latest[d] = r.Offset
		} else {
			p.limit = r.Offset
			more = false
		}
		return nil
	})
	return more, err
}

// Standing is what the log knows of a batch.
type Standing struct {
	Aborted bool
	// NeedsHeader means that the log's derived state needs the batch's header.
	NeedsHeader bool
}

// Filter returns what stays of a batch, or nil. A bare header stays of the pass's
// last batch, so that consumers reach the end, and of one whose header the log's derived state needs.
func (p *Pass) Filter(b record.Batch, standing Standing) (record.Batch, error) {
	switch {
	case b.BaseOffset() >= p.limit:
		return b, nil
	case b.Control():
		return p.filterMarker(b), nil
	}
	kept, err := b.Filter(func(r record.Record) bool { return !standing.Aborted && p.keep(r) })
	if err != nil {
		return nil, err
	}
	p.dropped += int64(b.Count() - kept.Count())
	endsPass := b.NextOffset() >= p.limit
	if kept.Count() == 0 && !standing.NeedsHeader && !endsPass {
		p.dropped++
		return nil, nil
	}
	if b.Transactional() {
		p.unended[b.ProducerID()] = true
	}
	return kept, nil
}

// filterMarker keeps a marker for as long as a batch of its transaction stays, even a bare header.
// A copy would otherwise join that batch to the next marker. Afterwards it goes as a tombstone does.
func (p *Pass) filterMarker(b record.Batch) record.Batch {
	needed := p.unended[b.ProducerID()] || b.NextOffset() >= p.limit
	delete(p.unended, b.ProducerID())
	if needed {
		return b
	}
	// A marker may outlast later tombstones. Purged must rise even then, or a copy that awaits the marker could not tell.
	// If there is no room for that, the marker waits for a pass that has some.
	purged := max(p.purged, p.purgedBefore, b.BaseOffset()) + 1
	noRoom := b.BaseOffset() < p.purgeBelow && purged > p.purgeBelow
	if noRoom || p.keepTombstone(b.BaseOffset()) {
		return b
	}
	p.purged = purged
	p.dropped++
	return nil
}

// keep reports whether a record stays.
func (p *Pass) keep(r record.Record) bool {
	switch {
	case r.Offset >= p.limit:
		return true
	case r.Key == nil:
		return true // It was written before the topic was compacted, and nothing replaces it.
	case p.latest[p.digest(r.Key)] > r.Offset:
		return false
	case r.Value != nil:
		return true
	}
	return p.keepTombstone(r.Offset)
}

// keepTombstone reports whether a tombstone that nothing replaces stays, and notes what becomes of it.
func (p *Pass) keepTombstone(offset ids.Offset) bool {
	if offset < p.purgeBelow {
		p.purged = max(p.purged, offset+1)
		return false
	}
	if p.tombstone == ids.NoOffset {
		p.tombstone = offset
	}
	return true
}

// Limit is where the pass ends.
func (p *Pass) Limit() ids.Offset { return p.limit }

// Purged is above every tombstone that was dropped without a successor.
func (p *Pass) Purged() ids.Offset { return p.purged }

// FirstTombstone is the first that was kept, or NoOffset.
func (p *Pass) FirstTombstone() ids.Offset { return p.tombstone }

// Dropped counts the records and batches that were dropped so far.
func (p *Pass) Dropped() int64 { return p.dropped }
