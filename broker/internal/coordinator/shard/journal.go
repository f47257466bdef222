package shard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// Journal is a partition of a coordinator's topic, for one tenure of its leader.
type Journal interface {
	// Replay visits every record that any earlier leader may have acknowledged.
	Replay(ctx context.Context, visit func(record.Record) error) error
	// Append returns nil once the records are committed. After an error they may still be.
	Append(context.Context, []record.Record) error
	// Confirm returns nil if no later leader had answered any request when it was called.
	Confirm(context.Context) error
	// FirstEpoch is the epoch in which the tenure began.
	FirstEpoch() ids.Epoch
	// Ended is closed when the tenure is over.
	Ended() <-chan struct{}
}

// Opener returns the journal of a partition that this node leads.
type Opener func(context.Context, ids.Partition) (Journal, error)

// OnReplicas opens journals that are replicated as all other partitions are.
func OnReplicas(replicas *replication.Manager) Opener {
	return func(ctx context.Context, id ids.Partition) (Journal, error) {
		writer, err := replicas.Writer(ctx, time.Now(), id)
		return partitionJournal{writer}, err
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
		batches, _, err = reader.Read(batches[:0], next, readBytes)
		if err != nil {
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
		allCommitted := err == nil && bounds.Committed == bounds.End
		failed := err != nil && !errors.Is(err, replication.ErrOffsetNotAvailable)
		if allCommitted || failed {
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
		n := batchLength(records)
		var err error
		last, err = j.Produce(ctx, replication.Produced{Batch: record.Build(records[:n]), AcksAll: true})
		if err != nil {
			return err
		}
		records = records[n:]
	}
	return last.Wait(ctx)
}

// batchLength is how many of the records go into the next batch.
func batchLength(records []record.Record) int {
	size := 0
	for i, r := range records {
		if size >= batchBytes {
			return i
		}
		size += len(r.Key) + len(r.Value)
	}
	return len(records)
}
