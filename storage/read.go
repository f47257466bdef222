package storage

import (
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// Read appends whole batches to dst[:0], from the one that holds from, and all
// below limit. It stops at about maxBytes, but not before it has a record if
// there is one. It sees appends that are not yet durable. It takes the lock.
func (l *Log) Read(dst []byte, from, limit ids.Offset, maxBytes int) (logstate.Chunk, error) {
	l.spiller.read.Store(true)
	for {
		l.mu.RLock()
		generation, epochs := l.generation, l.epochs
		start, end := l.layout.start, l.layout.end
		closed := l.closed
		l.mu.RUnlock()
		if closed {
			return logstate.Chunk{}, ErrClosed
		}
		if from < start || from > end {
			return logstate.Chunk{}, fmt.Errorf("%w: %d is not within [%d, %d]", ErrOutOfRange, from, start, end)
		}
		r := reading{
			log:        l,
			generation: generation,
			at:         from,
			limit:      min(limit, end),
			budget:     record.Budget{Left: maxBytes},
			batches:    dst[:0],
		}
		err := r.fill()
		if err == nil {
			return logstate.Chunk{From: from, Next: r.at, Epochs: epochs.Covering(from, r.at), Batches: r.batches, Arrived: r.arrived}, nil
		}
		if !errors.Is(err, errOvertaken) {
			return logstate.Chunk{}, err
		}
	}
}

// errStop ends a scan early, and is not returned.
var errStop = errors.New("stop")

// scan shows visit the batches in [from, limit), but for those that retention
// or a truncation takes meanwhile. It takes the lock, and calls visit without it.
func (l *Log) scan(from, limit ids.Offset, visit func(record.Batch) error) error {
	if from >= limit {
		return nil
	}
	buf := l.engine.buffers.Get(scanBytes)
	defer l.engine.buffers.Put(buf)
	for from < limit {
		c, err := l.Read(buf, from, limit, scanBytes)
		if errors.Is(err, ErrOutOfRange) {
			bounds := l.Bounds()
			from = max(from, bounds.Start)
			limit = min(limit, bounds.End)
			continue
		}
		if err != nil || c.Next == from {
			return err
		}
		for b := range c.Batches.All() {
			err := visit(b)
			if errors.Is(err, errStop) {
				return nil
			}
			if err != nil {
				return err
			}
		}
		from = c.Next
	}
	return nil
}
