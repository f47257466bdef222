package storage

import (
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/segment"
)

// hotFor is how long after a client's read a log's spills stay in the page cache.
const hotFor = 30 * time.Second

// purpose says for whom a log is read.
type purpose int

const (
	forUpkeep purpose = iota
	forClient         // The next read will go on where this one ends.
	forCopy           // The same, and it stops ahead of a table that can be sent whole.
)

// Read appends whole batches to dst[:0], from the one that holds from, and all
// below limit. It stops at about maxBytes, but not before it has a record if
// there is one. It sees appends that are not yet durable. It takes the lock.
func (l *Log) Read(dst []byte, from, limit ids.Offset, maxBytes int) (logstate.Chunk, error) {
	l.readAt.Store(int64(time.Since(l.engine.opened)))
	return l.read(dst, from, limit, maxBytes, forClient)
}

// use says how the log's next tables are to be written. It needs no lock.
func (l *Log) use() segment.Use {
	if at := time.Duration(l.readAt.Load()); at != 0 && time.Since(l.engine.opened)-at < hotFor {
		return segment.Hot
	}
	return segment.Cold
}

// checkRead returns why the log cannot be read from an offset, or nil. It needs the lock.
func (l *Log) checkRead(from ids.Offset) error {
	if l.closed {
		return ErrClosed
	}
	if lay := &l.layout; from < lay.start || from > lay.end {
		return fmt.Errorf("%w: %d is not within [%d, %d]", ErrOutOfRange, from, lay.start, lay.end)
	}
	return nil
}

// read is Read for any purpose. It takes the lock.
func (l *Log) read(dst []byte, from, limit ids.Offset, maxBytes int, why purpose) (logstate.Chunk, error) {
	for {
		l.mu.RLock()
		generation, epochs, end := l.generation, l.epochs, l.layout.end
		refusal := l.checkRead(from)
		l.mu.RUnlock()
		if refusal != nil {
			return logstate.Chunk{}, refusal
		}
		r := reading{
			log:        l,
			generation: generation,
			purpose:    why,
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
	buf := buffer.Get(scanBytes)
	defer buffer.Put(buf)
	for from < limit {
		c, err := l.read(buf, from, limit, scanBytes, forUpkeep)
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
