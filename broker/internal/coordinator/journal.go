package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// journal is a partition of the offsets topic, for one tenure of its leader.
type journal interface {
	// Replay visits every record that any earlier leader may have acknowledged.
	Replay(ctx context.Context, visit func(record.Record) error) error
	// Append returns nil once the records are committed. After an error they may still be.
	Append(context.Context, []record.Record) error
	// Confirm returns nil if no later leader had answered any request when it was called.
	Confirm(context.Context) error
	Ended() <-chan struct{}
}

// ended reports whether a journal's tenure is over.
func ended(log journal) bool {
	select {
	case <-log.Ended():
		return true
	default:
		return false
	}
}

type partitionJournal struct{ *replication.Writer }

func (j partitionJournal) Replay(ctx context.Context, visit func(record.Record) error) error {
	bounds, err := j.settled(ctx)
	if err != nil {
		return err
	}
	reader := j.Reader()
	var batches record.Batches
	for next := bounds.Start; next < bounds.Committed && ctx.Err() == nil; {
		if batches, _, err = reader.Read(batches[:0], next, readBytes); err != nil {
			return fmt.Errorf("read at offset %d: %w", next, err)
		}
		if len(batches) == 0 {
			break
		}
		for batch := range batches.All() {
			if err := batch.Each(visit); err != nil {
				return fmt.Errorf("a record in the batch at offset %d: %w", batch.BaseOffset(), err)
			}
			next = batch.NextOffset()
		}
	}
	return ctx.Err()
}

// settled waits until all that is in the log is committed. Nothing else writes
// to it meanwhile, so a load that follows misses nothing.
func (j partitionJournal) settled(ctx context.Context) (replication.Offsets, error) {
	watched := replication.NewReadSet()
	defer watched.Close()
	watched.Add(j.Reader())
	for {
		bounds, err := j.Offsets()
		if err == nil && bounds.Committed == bounds.End || err != nil && !errors.Is(err, replication.ErrOffsetNotAvailable) {
			return bounds, err
		}
		select {
		case <-watched.Woken():
		case <-ctx.Done():
			return bounds, ctx.Err()
		}
	}
}

func (j partitionJournal) Append(ctx context.Context, records []record.Record) error {
	var last replication.Write
	for len(records) > 0 {
		n, size := 0, 0
		for ; n < len(records) && size < batchBytes; n++ {
			size += len(records[n].Key) + len(records[n].Value)
		}
		var err error
		if last, err = j.Produce(ctx, record.Build(records[:n]), true); err != nil {
			return err
		}
		records = records[n:]
	}
	return last.Wait(ctx)
}
