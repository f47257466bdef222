package logstate

import (
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

const (
	// MaxProducers bounds a partition's table. Past it the longest silent are forgotten.
	MaxProducers = 10_000
	// ProducerExpiry is how long a silent producer is remembered. It is Kafka's default.
	ProducerExpiry = 24 * time.Hour
)

// Producers is a log's idempotent-producer state: a table as of a committed
// offset, and the batches above it. So a truncation rolls back exactly, and a
// snapshot never holds what could still be truncated. The zero value is the
// state of an empty log. It is a Derived, and is not safe for concurrent use.
type Producers struct {
	at        ids.Offset // The table reflects the batches that end at or below it.
	end       ids.Offset
	committed map[int64]producer
	pending   []uncommitted
	latest    map[int64]producer // It is committed plus pending, for the producers in pending.
	changes   uint64
}

// NoProducers is the state of a log that knows of no producer as of a committed offset.
func NoProducers(at ids.Offset) *Producers { return &Producers{at: at, end: at} }

func (ps *Producers) lookup(id int64) producer {
	if p, ok := ps.latest[id]; ok {
		return p
	}
	return ps.committed[id]
}

// Knows reports whether the log has a sequence to hold a producer to.
func (ps *Producers) Knows(id int64) bool {
	p := ps.lookup(id)
	return p.n > 0 || p.fresh
}

// Append notes a batch that the log has taken. It reports whether the batch has a producer id.
func (ps *Producers) Append(b record.Batch) (needed bool) {
	ps.end = max(ps.end, b.NextOffset())
	if b.ProducerID() < 0 {
		return false
	}
	if b.NextOffset() <= ps.at {
		return true // The table has it already, from a snapshot.
	}
	u := newUncommitted(b)
	ps.pending = append(ps.pending, u)
	if ps.latest == nil {
		ps.latest = map[int64]producer{}
	}
	ps.latest[u.id] = ps.lookup(u.id).with(u)
	return true
}

// Commit moves the batches that end at or below hw into the table.
func (ps *Producers) Commit(hw ids.Offset) {
	ps.at = max(ps.at, hw)
	ps.end = max(ps.end, hw)
	n := 0
	for ; n < len(ps.pending) && ps.pending[n].next() <= hw; n++ {
		u := ps.pending[n]
		if ps.committed == nil {
			ps.committed = map[int64]producer{}
		}
		ps.committed[u.id] = ps.committed[u.id].with(u)
		if ps.latest[u.id].newest() == u.base {
			delete(ps.latest, u.id)
		}
		if len(ps.committed) > MaxProducers {
			ps.evict()
		}
		ps.changes++
	}
	if n == len(ps.pending) {
		ps.pending = ps.pending[:0]
	} else {
		ps.pending = ps.pending[n:]
	}
}

// evict forgets a tenth of the table at once, so that the sort is rare. It keeps the producers that are in a transaction.
func (ps *Producers) evict() {
	bases := make([]ids.Offset, 0, len(ps.committed))
	for _, p := range ps.committed {
		if !p.open {
			bases = append(bases, p.newest())
		}
	}
	slices.Sort(bases)
	// Only a leader that has forgotten its producers can have let so many transactions begin.
	if len(bases) <= len(ps.committed)/10 {
		clear(ps.committed)
		return
	}
	oldestKept := bases[len(ps.committed)/10]
	maps.DeleteFunc(ps.committed, func(_ int64, p producer) bool { return !p.open && p.newest() < oldestKept })
}

// Truncate forgets the uncommitted batches that end above end.
func (ps *Producers) Truncate(end ids.Offset) {
	ps.end = max(ps.at, min(ps.end, end))
	ps.pending = slices.DeleteFunc(ps.pending, func(u uncommitted) bool { return u.next() > end })
	clear(ps.latest)
	for _, u := range ps.pending {
		ps.latest[u.id] = ps.lookup(u.id).with(u)
	}
}

// Expire forgets the producers that have written nothing since a call at least
// ProducerExpiry ago, unless they are in a transaction.
func (ps *Producers) Expire(now time.Time) {
	for id, p := range ps.committed {
		if p.silentSince == 0 {
			p.silentSince = now.UnixMilli()
			ps.committed[id] = p
		} else if !p.open && now.UnixMilli()-p.silentSince >= ProducerExpiry.Milliseconds() {
			delete(ps.committed, id)
			ps.changes++
		}
	}
}

// NeedsHeader is true of each producer's last committed batch, from whose header a replica learns the sequence.
func (ps *Producers) NeedsHeader(b record.Batch) bool {
	p := ps.committed[b.ProducerID()]
	return p.n > 0 && p.last().base == b.BaseOffset()
}

// Producer is what a log remembers of a producer, as operators see it.
type Producer struct {
	ID    int64
	Epoch int16
	// LastSequence and LastTimestamp are -1 if they are not known. The timestamp is not stored.
	LastSequence  int32
	LastTimestamp int64
	// Coordinator is the epoch of the coordinator that wrote its latest marker, or NoEpoch.
	Coordinator ids.Epoch
}

// List returns the producers, sorted by id.
func (ps *Producers) List() []Producer {
	known := slices.AppendSeq(slices.Collect(maps.Keys(ps.committed)), maps.Keys(ps.latest))
	slices.Sort(known)
	var list []Producer
	for _, id := range slices.Compact(known) {
		list = append(list, ps.lookup(id).shown(id))
	}
	return list
}

// Len is the number of producers in the committed table.
func (ps *Producers) Len() int { return len(ps.committed) }

// Changes counts changes to the committed table: while it stands still, the
// last snapshot holds for later offsets too.
func (ps *Producers) Changes() uint64 { return ps.changes }

// At is the committed offset that a snapshot would be taken at.
func (ps *Producers) At() ids.Offset { return ps.at }
