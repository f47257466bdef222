package logstate

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// These say why an idempotent producer's batch is refused.
var (
	ErrOutOfOrder    = errors.New("sequence number out of order")
	ErrStaleProducer = errors.New("producer epoch is stale")
)

const (
	// window is how many batches a Kafka producer may have in flight, and so may retry.
	window = 5
	// MaxProducers bounds a partition's table. Past it the longest silent are forgotten.
	MaxProducers = 10_000
	// ProducerExpiry is how long a silent producer is remembered. It is Kafka's default.
	ProducerExpiry = 24 * time.Hour
)

// Duplicate says where the log already holds a batch that was sent again.
type Duplicate struct {
	Found      bool
	Base, Next ids.Offset
}

// written is a batch in the log.
type written struct {
	base     ids.Offset
	count    int32 // of offsets
	sequence int32 // of the first
}

func (w written) next() ids.Offset    { return w.base + ids.Offset(w.count) }
func (w written) nextSequence() int32 { return (w.sequence + w.count) & math.MaxInt32 }

// producer is what a log remembers of one producer.
type producer struct {
	recent [window]written // The oldest comes first.
	n      int8            // So many of recent are set. It is 0 for an unknown producer.
	epoch  int16
	// silentSince is when Expire first saw the latest batch, in Unix
	// milliseconds, or 0. Records' timestamps will not do: clients choose them.
	silentSince int64
}

func (p producer) last() written { return p.recent[p.n-1] }

// with returns the producer as it is after one more batch.
func (p producer) with(b uncommitted) producer {
	if p.epoch != b.epoch {
		p.n = 0
	}
	if p.n == window {
		p.n = int8(copy(p.recent[:], p.recent[1:]))
	}
	p.recent[p.n] = b.written
	p.n++
	p.epoch = b.epoch
	p.silentSince = 0
	return p
}

// uncommitted is a batch that could still be truncated.
type uncommitted struct {
	written
	id    int64
	epoch int16
}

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

// Knows reports whether the log has a batch of a producer that it has not forgotten.
func (ps *Producers) Knows(id int64) bool { return ps.lookup(id).n > 0 }

// Check says whether a leader may append b, or has already done so.
func (ps *Producers) Check(b record.Batch) (Duplicate, error) {
	id, sequence := b.ProducerID(), b.BaseSequence()
	if id < 0 {
		return Duplicate{}, nil
	}
	var want int32
	switch p := ps.lookup(id); {
	case p.n == 0 && ps.end > 0:
		// It may have been forgotten, and clients take a refusal for fatal. On
		// a log that was never written, its first batch must still be under way.
		return Duplicate{}, nil
	case p.n > 0 && b.ProducerEpoch() < p.epoch:
		return Duplicate{}, fmt.Errorf("%w: producer %d is at epoch %d, not %d", ErrStaleProducer, id, p.epoch, b.ProducerEpoch())
	case p.n > 0 && b.ProducerEpoch() == p.epoch:
		for _, w := range p.recent[:p.n] {
			if w.sequence == sequence && ids.Offset(w.count) == b.NextOffset()-b.BaseOffset() {
				return Duplicate{Found: true, Base: w.base, Next: w.next()}, nil
			}
		}
		want = p.last().nextSequence()
	}
	if sequence != want {
		return Duplicate{}, fmt.Errorf("%w: producer %d sent %d where %d is due", ErrOutOfOrder, id, sequence, want)
	}
	return Duplicate{}, nil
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
	w := written{base: b.BaseOffset(), count: int32(b.NextOffset() - b.BaseOffset()), sequence: b.BaseSequence()}
	u := uncommitted{written: w, id: b.ProducerID(), epoch: b.ProducerEpoch()}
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
		if ps.latest[u.id].last() == u.written {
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

// evict forgets a tenth of the table at once, so that the sort is rare.
func (ps *Producers) evict() {
	bases := make([]ids.Offset, 0, len(ps.committed))
	for _, p := range ps.committed {
		bases = append(bases, p.last().base)
	}
	slices.Sort(bases)
	oldestKept := bases[len(bases)/10]
	maps.DeleteFunc(ps.committed, func(_ int64, p producer) bool { return p.last().base < oldestKept })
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
// ProducerExpiry ago.
func (ps *Producers) Expire(now time.Time) {
	for id, p := range ps.committed {
		if p.silentSince == 0 {
			p.silentSince = now.UnixMilli()
			ps.committed[id] = p
		} else if now.UnixMilli()-p.silentSince >= ProducerExpiry.Milliseconds() {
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

// Len is the number of producers in the committed table.
func (ps *Producers) Len() int { return len(ps.committed) }

// Changes counts changes to the committed table: while it stands still, the
// last snapshot holds for later offsets too.
func (ps *Producers) Changes() uint64 { return ps.changes }

// At is the committed offset that a snapshot would be taken at.
func (ps *Producers) At() ids.Offset { return ps.at }
