package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/tier"
	"github.com/ebb/ebb/storage"
)

const (
	// storeWait is how long a client's request waits for the shared store, for all its
	// partitions together. The reads go on meanwhile, for the client's next try.
	storeWait = 2 * time.Second
	// failingStoreWait takes its place while the store is known to fail.
	failingStoreWait = 50 * time.Millisecond
)

// StoreWait is how long a client's request should wait for the shared store.
func (m *Manager) StoreWait() time.Duration {
	if m.StoreTrouble() != nil {
		return failingStoreWait
	}
	return storeWait
}

// HasOffloaded reports whether some of the partition is only in the shared store.
func (p *Partition) HasOffloaded() bool {
	part, _ := p.uploaded()
	return part != nil
}

// Offloaded reports whether an offset is only in the shared store.
func (p *Partition) Offloaded(offset ids.Offset) bool {
	part, local := p.uploaded()
	return part != nil && offset >= part.Remote.Start && offset < local
}

// ReadOffloaded is Read for an offset that is Offloaded, into memory of its own.
func (p *Partition) ReadOffloaded(ctx context.Context, from ids.Offset, maxBytes int) (record.Batches, error) {
	part, _ := p.uploaded()
	if part == nil || from < part.Remote.Start {
		return nil, p.readError(ErrOutOfRange) // it has expired just now
	}
	batches, err := p.readStore(ctx, part, nil, from, maxBytes)
	return batches, p.readError(err)
}

// uploaded returns the partition if some of it is only in the shared store, and where the local log starts.
func (p *Partition) uploaded() (*metadata.Partition, ids.Offset) {
	// In this order, so that the metadata is at least as new as what the start was raised on.
	local := p.log.Bounds().Start
	if part := p.replica.Status().Partition; part.Remote != nil && part.Remote.Start < local {
		return part, local
	}
	return nil, local
}

// fromStore turns any failure of the shared store into an error that clients retry.
func (p *Partition) fromStore(ctx context.Context, read func(*tier.Store) error) error {
	store, err := p.manager.sharedStore()
	if err == nil {
		err = read(store)
	}
	if err == nil {
		return nil
	}
	// That a caller has given up says nothing against the store. A load that stalls fails by itself.
	if !errors.Is(err, tier.ErrBusy) && ctx.Err() == nil {
		p.manager.noteFailure(err)
	}
	return fmt.Errorf("%w: the shared store: %w", ErrOffsetNotAvailable, err)
}

func (p *Partition) readUploaded(part *metadata.Partition, dst []byte, from ids.Offset, maxBytes int) (record.Batches, error) {
	ctx, cancel := context.WithTimeout(context.Background(), p.manager.StoreWait())
	defer cancel()
	return p.readStore(ctx, part, dst, from, maxBytes)
}

func (p *Partition) readStore(
	ctx context.Context, part *metadata.Partition, dst []byte, from ids.Offset, limit int,
) (record.Batches, error) {
	batches := record.Batches(dst[:0])
	err := p.fromStore(ctx, func(store *tier.Store) (err error) {
		batches, err = store.Read(ctx, part, dst, from, limit)
		return err
	})
	return batches, err
}

// OffsetForTime returns the first committed record at or after a time. Only the wait for the shared store ends with ctx.
func (p *Partition) OffsetForTime(ctx context.Context, ms int64) (storage.Position, error) {
	return p.search(ctx, ms, false)
}

// MaxTimestamp returns the committed record with the latest timestamp.
func (p *Partition) MaxTimestamp(ctx context.Context) (storage.Position, error) {
	return p.search(ctx, 0, true)
}

func (p *Partition) search(ctx context.Context, ms int64, latest bool) (found storage.Position, err error) {
	o, err := p.Offsets()
	p.log.SetStart(o.Start) // a new leader may not have dropped yet what the metadata says is deleted
	switch {
	case err != nil:
		return storage.Position{Offset: ids.NoOffset}, err
	case latest:
		found, err = p.log.MaxTimestamp(o.Committed)
		ms = max(found.Timestamp, 0)
	default:
		found, err = p.log.OffsetForTime(ms, o.Committed)
	}
	// The local part goes first: what is dropped from it meanwhile is then searched twice, and not missed.
	if part, local := p.uploaded(); part != nil && err == nil {
		err = p.fromStore(ctx, func(store *tier.Store) error {
			earlier, err := store.Search(ctx, part, local, ms, latest)
			if earlier.Offset != ids.NoOffset {
				found = storage.Position(earlier)
			}
			return err
		})
	}
	return found, p.readError(err)
}
