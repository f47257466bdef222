package replication

import (
	"context"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/storage"
)

// HasOffloaded reports whether some of the partition is only in the shared store.
func (r *Reader) HasOffloaded() bool {
	part, _ := r.offloaded()
	return part != nil
}

// LocalStart is where the log on this node's disk starts.
func (r *Reader) LocalStart() ids.Offset { return r.log.Bounds().Start }

// Offloaded reports whether an offset is only in the shared store.
func (r *Reader) Offloaded(offset ids.Offset) bool {
	part, localStart := r.offloaded()
	return part != nil && offset >= part.Remote.Start && offset < localStart
}

// offloaded returns the partition if some of it is only in the shared store, and where the local log starts.
func (r *Reader) offloaded() (*metadata.Partition, ids.Offset) {
	// The log is read first, so that the metadata is at least as new as what its start was raised on.
	localStart := r.log.Bounds().Start
	part := r.replica.Status().Partition
	if part.Remote == nil || part.Remote.Start >= localStart {
		return nil, localStart
	}
	return part, localStart
}

// ReadOffloaded is ReadAt for an offset that is Offloaded, where every transaction is decided. It reads into memory of its own.
func (r *Reader) ReadOffloaded(ctx context.Context, from ids.Offset, maxBytes int) (logstate.Decided, error) {
	part, _ := r.offloaded()
	if part == nil || from < part.Remote.Start {
		return logstate.Decided{}, r.readError(ErrOutOfRange) // It has expired just now.
	}
	read, err := r.shared.Read(ctx, part, from, maxBytes)
	return read, r.readError(err)
}

// OffsetForTime returns the first committed record at or after a time. Only the wait for the shared store ends with ctx.
func (r *Reader) OffsetForTime(ctx context.Context, isolation Isolation, ms int64) (storage.Position, error) {
	return r.search(ctx, isolation, ms, false)
}

// MaxTimestamp returns the committed record with the latest timestamp.
func (r *Reader) MaxTimestamp(ctx context.Context, isolation Isolation) (storage.Position, error) {
	return r.search(ctx, isolation, 0, true)
}

// search looks on the disk first. What is dropped from there meanwhile is then searched twice, and not missed.
func (r *Reader) search(ctx context.Context, isolation Isolation, ms int64, latest bool) (found storage.Position, err error) {
	o, err := r.Offsets()
	// A new leader may not have dropped yet what the metadata says is deleted.
	r.log.SetStart(o.Start)
	switch {
	case err != nil:
		return storage.Position{Offset: ids.NoOffset}, err
	case latest:
		found, err = r.log.MaxTimestamp(isolation.Limit(o))
		ms = max(found.Timestamp, 0)
	default:
		found, err = r.log.OffsetForTime(ms, isolation.Limit(o))
	}
	part, localStart := r.offloaded()
	if part == nil || err != nil {
		return found, r.readError(err)
	}
	earlier, err := r.shared.Search(ctx, part, localStart, ms, latest)
	if earlier.Offset != ids.NoOffset {
		found = storage.Position(earlier)
	}
	return found, r.readError(err)
}
