package logstate

import (
	"cmp"
	"math"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// window is how many batches a Kafka producer may have in flight, and so may retry.
const window = 5

// written is a batch in the log.
type written struct {
	base     ids.Offset
	count    int32 // of offsets
	sequence int32 // of the first
}

func (w written) next() ids.Offset    { return w.base + ids.Offset(w.count) }
func (w written) nextSequence() int32 { return (w.sequence + w.count) & math.MaxInt32 }

// producer is what a log remembers of one producer. The zero value is one that it does not know.
type producer struct {
	recent [window]written // The oldest comes first.
	n      int8            // So many of recent are set.
	epoch  int16
	// open means that it is in a transaction. fresh means that a marker has raised its epoch, so that sequence 0 is due.
	open, fresh bool
	// afterMarker is the offset after its latest marker, or 0. serial is the highest that any has had.
	afterMarker ids.Offset
	serial      record.Serial
	// silentSince is when Expire first saw the latest batch, in Unix
	// milliseconds, or 0. Records' timestamps will not do: clients choose them.
	silentSince int64
	// timestamp is that of its latest batch, or 0 after a snapshot.
	timestamp int64
}

func (p producer) last() written { return p.recent[p.n-1] }

func (p producer) marked() bool { return p.afterMarker > 0 }

func (p producer) known() bool { return p.n > 0 || p.marked() }

// newest is where its latest batch or marker begins.
func (p producer) newest() ids.Offset {
	if p.n == 0 {
		return p.afterMarker - 1
	}
	return max(p.last().base, p.afterMarker-1)
}

// with returns the producer as it is after one more batch.
func (p producer) with(b uncommitted) producer {
	if p.epoch != b.epoch {
		p.fresh = p.known()
		p.n = 0
	}
	p.epoch = b.epoch
	p.silentSince = 0
	p.timestamp = b.timestamp
	p.open = b.transactional && !b.marker
	if b.marker {
		p.afterMarker = b.next()
		if b.serial.After(p.serial) {
			p.serial = b.serial
		}
		return p
	}
	if p.n == window {
		p.n = int8(copy(p.recent[:], p.recent[1:]))
	}
	p.recent[p.n] = b.written
	p.n++
	p.fresh = false
	return p
}

func (p producer) shown(id int64) Producer {
	shown := Producer{ID: id, Epoch: p.epoch, LastSequence: -1, LastTimestamp: cmp.Or(p.timestamp, -1), Coordinator: ids.NoEpoch}
	if p.n > 0 {
		shown.LastSequence = (p.last().nextSequence() - 1) & math.MaxInt32
	}
	if p.marked() {
		shown.Coordinator = p.serial.Coordinator
	}
	return shown
}

// uncommitted is a batch that could still be truncated.
type uncommitted struct {
	written
	id                    int64
	epoch                 int16
	transactional, marker bool
	serial                record.Serial // It is that of a marker.
	timestamp             int64
}

func newUncommitted(b record.Batch) uncommitted {
	u := uncommitted{
		written:       written{base: b.BaseOffset(), count: int32(b.NextOffset() - b.BaseOffset()), sequence: b.BaseSequence()},
		id:            b.ProducerID(),
		epoch:         b.ProducerEpoch(),
		transactional: b.Transactional(),
		marker:        b.Control(),
		timestamp:     b.MaxTimestamp(),
	}
	if u.marker {
		u.serial = b.Marker().Serial
	}
	return u
}
