package protocol

import (
	"errors"
	"maps"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

var errRange = errors.New("out of range")

// memoryLog syncs when it is told to.
type memoryLog struct {
	bounds    logstate.Bounds
	epochs    logstate.Epochs
	batches   []record.Batch
	producers logstate.Producers
	damaged   bool
	// unreadable makes reads fail without any damage.
	unreadable bool
}

func (l *memoryLog) Bounds() logstate.Bounds { return l.bounds }
func (l *memoryLog) Epochs() logstate.Epochs { return l.epochs }
func (l *memoryLog) Damaged() bool           { return l.damaged }

func (l *memoryLog) CheckProducer(b record.Batch, admitted record.Serial) (logstate.Duplicate, error) {
	return l.producers.Check(b, admitted)
}

func (l *memoryLog) Checkpoint() logstate.Checkpoint {
	c := logstate.Checkpoint{Start: l.bounds.Start, Purged: l.bounds.Purged, Epochs: l.epochs.Below(l.bounds.Start)}
	c.ProducersAt, c.Producers = l.producers.Snapshot()
	return c
}

func (l *memoryLog) AppendCopy(c logstate.Chunk) error { return l.Append(c) }

func (l *memoryLog) Append(c logstate.Chunk) error {
	for b := range slices.Clone(c.Batches).All() {
		l.batches = append(l.batches, b)
		l.producers.Append(b)
		if b.Transactional() {
			l.bounds.AnyOpen = !b.Control() // No test has two transactions at once.
		}
	}
	l.bounds.End, l.epochs = c.Next, l.epochs.Extend(c.Epochs)
	return nil
}

func (l *memoryLog) Commit(hw ids.Offset) {
	l.bounds.Committed = max(l.bounds.Committed, min(hw, l.bounds.End))
	l.producers.Commit(l.bounds.Committed)
}

func (l *memoryLog) Truncate(end ids.Offset) error {
	l.batches = slices.DeleteFunc(l.batches, func(b record.Batch) bool { return b.NextOffset() > end })
	l.bounds.End, l.bounds.Durable, l.epochs = min(l.bounds.End, end), min(l.bounds.Durable, end), l.epochs.Below(end)
	l.producers.Truncate(end)
	return nil
}

func (l *memoryLog) Reset(c logstate.Checkpoint) error {
	producers, err := logstate.RestoreProducers(c.ProducersAt, c.Producers)
	if err != nil || c.Start < 0 {
		return errors.Join(errRange, err)
	}
	*l = memoryLog{bounds: logstate.Bounds{Start: c.Start, Committed: c.Start, Durable: ids.NoOffset, End: c.Start}, epochs: c.Epochs, producers: *producers}
	l.bounds.Purged = c.Purged
	return nil
}

func (l *memoryLog) LowerPurged(purged ids.Offset) {
	l.bounds.Purged = min(l.bounds.Purged, max(purged, l.bounds.End))
}

func (l *memoryLog) ForgetProducersAhead() {
	if l.producers.At() > l.bounds.End {
		l.producers = *logstate.NoProducers(l.bounds.End)
	}
}

func (l *memoryLog) SetStart(start ids.Offset) {
	l.bounds.Start = max(l.bounds.Start, min(start, l.bounds.Committed))
}

// ReadCopy returns one batch at a time.
func (l *memoryLog) ReadCopy(from, limit ids.Offset, _ logstate.Portion) (logstate.Chunk, error) {
	i := slices.IndexFunc(l.batches, func(b record.Batch) bool { return b.NextOffset() > from && b.NextOffset() <= limit })
	if l.unreadable || from < l.bounds.Start || i < 0 {
		return logstate.Chunk{}, errRange
	}
	next := l.batches[i].NextOffset()
	return logstate.Chunk{From: from, Next: next, Epochs: l.epochs.Covering(from, next), Batches: record.Batches(l.batches[i])}, nil
}

func (l *memoryLog) BytesFrom(offset ids.Offset) (bytes int64) {
	for _, b := range l.batches {
		if b.NextOffset() > offset {
			bytes += int64(len(b))
		}
	}
	return bytes
}

type memoryStorage map[ids.Partition]*memoryLog

func (s memoryStorage) Open(id ids.Partition, _ *metadata.TopicConfig) Log {
	if s[id] == nil {
		s[id] = &memoryLog{}
	}
	return s[id]
}

func (s memoryStorage) Partitions() []ids.Partition { return slices.Collect(maps.Keys(s)) }
func (s memoryStorage) Delete(id ids.Partition)     { delete(s, id) }
