package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/remote"
	"github.com/ebb/ebb/storage"
)

// A client's request waits for the shared store for one time, or for the other
// when that is known to fail, since it may be for other partitions too. The
// read goes on meanwhile, for the client's next try.
const storeWait, failingStoreWait = 2 * time.Second, 50 * time.Millisecond

// uploaded returns the partition if some of it is only in the shared store, and where the local log starts.
func (p *Partition) uploaded() (*cluster.Partition, ids.Offset) {
	// In this order, so that the metadata is at least as new as what the start was raised on.
	local := p.log.Bounds().Start
	if part := p.replica.Status().Partition; part.Remote != nil && part.Remote.Start < local {
		return part, local
	}
	return nil, local
}

// fromStore turns any failure of the shared store into an error that clients retry.
func (p *Partition) fromStore(read func(context.Context, *remote.Store) error) error {
	wait := storeWait
	if p.manager.StoreTrouble() != nil {
		wait = failingStoreWait
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	store, err := p.manager.sharedStore()
	if err == nil {
		err = read(ctx, store)
	}
	if err == nil {
		return nil
	}
	// A healthy store may well miss the short wait, which would then never end.
	if !errors.Is(err, remote.ErrBusy) && (wait == storeWait || ctx.Err() == nil) {
		p.manager.noteFailure(err)
	}
	return fmt.Errorf("%w: the shared store: %w", ErrOffsetNotAvailable, err)
}

func (p *Partition) readUploaded(part *cluster.Partition, dst []byte, from ids.Offset, maxBytes int) (batches record.Batches, err error) {
	batches = dst[:0]
	err = p.fromStore(func(ctx context.Context, store *remote.Store) (err error) {
		batches, err = store.Read(ctx, part, dst, from, maxBytes)
		return err
	})
	return batches, err
}

// OffsetForTime returns the first committed record at or after a time.
func (p *Partition) OffsetForTime(ms int64) (storage.Position, error) { return p.search(ms, false) }

// MaxTimestamp returns the committed record with the latest timestamp.
func (p *Partition) MaxTimestamp() (storage.Position, error) { return p.search(0, true) }

func (p *Partition) search(ms int64, latest bool) (found storage.Position, err error) {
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
		err = p.fromStore(func(ctx context.Context, store *remote.Store) error {
			earlier, err := store.Search(ctx, part, local, ms, latest)
			if earlier.Offset != ids.NoOffset {
				found = storage.Position(earlier)
			}
			return err
		})
	}
	return found, p.readError(err)
}
