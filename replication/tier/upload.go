package tier

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

const (
	// Committed records are uploaded when there are so many bytes of them, or
	// they are so old, or sooner if the topic's segments are smaller or younger.
	// What is not uploaded is what a drain has to copy.
	objectBytes = 16 << 20
	objectAge   = 30 * time.Second
)

// archiving is the uploads of one partition, during one tenure of its leader.
// One goroutine at a time tends it.
type archiving struct {
	*protocol.Replica
	archiver *Archiver
	log      *storage.Log
	tenure   *protocol.Tenure

	// waitingSince is when records were first seen that are not uploaded.
	waitingSince time.Time
	expiredAt    time.Time
	// retryAt is when the partition is next tended after a failure of the store.
	retryAt time.Time
	// Leftovers are looked for once more has been uploaded than at settlePast, or settleAt has come.
	settlePast ids.Offset
	settleAt   time.Time
	// settled is how the partition stood at the latest such look.
	settled Leader
	// swept lists all objects that may have expired since.
	swept           *metadata.Remote
	listedForExpiry time.Time

	// settling keeps an operator's discard and a look apart, and guards unlisted.
	// Only the methods that say so take it or need it.
	settling sync.Mutex
	unlisted []Unlisted
}

// storeError is a failure of the shared store, as against one of this node or the quorum.
type storeError struct{ error }

func ofStore(err error) error {
	if err != nil {
		return storeError{err}
	}
	return nil
}

// noteFailure takes note that tend has failed. It may have left an object behind at the offset that was uploaded before.
func (a *archiving) noteFailure(ctx context.Context, err error, uploaded ids.Offset) {
	if failed, ok := errors.AsType[storeError](err); ok && ctx.Err() == nil {
		a.archiver.access.noteFailure(failed.error)
		a.retryAt = time.Now().Add(reprobeEvery)
	}
	a.settlePast = min(a.settlePast, uploaded)
}

func (a *archiving) commit(ctx context.Context, change metadata.Archive) error {
	return a.archiver.Commit(ctx, a.tenure, a.ID(), change)
}

// noteWaiting keeps waitingSince up to date.
func (a *archiving) noteWaiting(status protocol.Status) {
	b := a.log.Bounds()
	waiting := min(b.Stable, b.Durable) > max(status.Partition.Uploaded(), b.Start)
	switch {
	case !waiting, !status.Config.Remote, status.Damaged:
		a.waitingSince = time.Time{}
	case a.waitingSince.IsZero():
		a.waitingSince = time.Now()
	}
}

func (a *archiving) uploadIsDue(status protocol.Status) bool {
	if a.waitingSince.IsZero() {
		return false
	}
	b := a.log.Bounds()
	from := max(status.Partition.Uploaded(), b.Start)
	decided := a.log.BytesFrom(from) - a.log.BytesFrom(b.Stable)
	large := decided >= min(status.Config.SegmentBytes, objectBytes)
	old := time.Since(a.waitingSince) >= min(status.Config.SegmentAge, objectAge)
	return large || old
}

// tend uploads one object if one is due, and now and then settles and expires.
func (a *archiving) tend(ctx context.Context, due bool) error {
	access := a.archiver.access
	if access.Down() {
		return nil // The rest of the round would time out one by one.
	}
	store, err := access.open()
	if err != nil {
		return ofStore(err)
	}
	if due {
		if err := a.uploadNext(ctx, store); err != nil {
			return err
		}
	}
	if time.Since(a.expiredAt) < expireEvery {
		return nil
	}
	a.expiredAt = time.Now()
	var unsettled error
	if a.settleIsDue() {
		unsettled = a.settle(ctx, store)
	}
	if a.tenure.AwaitsStore() {
		return unsettled
	}
	// Expiry goes on in any case, since it may take away the very object that is in the way.
	unexpired := a.expire(ctx, store)
	unremoved := a.removeExpired(ctx, store)
	return errors.Join(unsettled, unexpired, unremoved)
}

func (a *archiving) uploadNext(ctx context.Context, store *Store) error {
	status := a.Status()
	p := status.Partition
	end := a.log.Checkpoint()
	// An object lists its aborts, so it can hold nothing of a transaction that is open.
	limit := min(end.ProducersAt, a.log.Bounds().Stable)
	segment, next, err := a.gather(ctx, p.Uploaded(), limit, min(status.Config.SegmentBytes, objectBytes))
	if err != nil {
		return err
	}
	// The producers' state is known only as of the high watermark. An object that ends short of it goes without.
	checkpoint := logstate.Checkpoint{Start: next, Purged: end.Purged, Epochs: a.log.Epochs().Below(next), ProducersAt: next}
	if next == end.ProducersAt {
		checkpoint.Producers = end.Producers
	}
	object, err := store.Upload(ctx, p, segment, checkpoint)
	if err != nil {
		return ofStore(err)
	}
	change := metadata.Archive{Add: &object, Was: p.Uploaded()}
	// Until the first upload the local start is the log's, and may have risen during it.
	if p.Remote == nil {
		change.Start = a.log.Bounds().Start
	}
	if err := a.commit(ctx, change); err != nil {
		return err
	}
	if next == limit {
		a.waitingSince = time.Time{}
	}
	return nil
}

// gather reads about size bytes of the log at the pace of uploads, and returns them with the offset that follows.
func (a *archiving) gather(ctx context.Context, from, limit ids.Offset, size int64) (*Segment, ids.Offset, error) {
	segment := NewSegment(min(size, a.log.BytesFrom(from)))
	next := from
	for next < limit && segment.Bytes() < size {
		chunk, err := a.log.ReadDecided(segment.Room(), next, limit, int(min(BlockBytes, size-segment.Bytes())))
		if err == nil {
			err = a.archiver.pace.WaitN(ctx, min(len(chunk.Batches), objectBytes))
		}
		if err != nil || chunk.Next == next {
			return nil, next, errors.Join(err, storage.ErrOutOfRange)
		}
		segment.Add(chunk)
		next = chunk.Next
	}
	if next == from {
		return nil, next, storage.ErrOutOfRange // The start has just passed what was due.
	}
	return segment, next, nil
}

// expire applies the topic's retention to the whole log.
func (a *archiving) expire(ctx context.Context, store *Store) error {
	status := a.Status()
	p, config := status.Partition, status.Config
	if p.Remote == nil || !config.Delete {
		return nil
	}
	retention := Retention{
		Reached:  a.archiver.cfg.Clock.Reached(config.Retention),
		MaxAge:   config.Retention,
		MaxBytes: config.RetentionBytes,
	}
	start, err := store.Expired(ctx, p, retention, a.log.BytesFrom(p.Uploaded()))
	if err != nil {
		return ofStore(err)
	}
	if start >= p.Uploaded() {
		local := a.log.Expired(retention.Reached, config.Retention, config.RetentionBytes)
		// The disk says nothing of the records in a gap before it.
		if a.log.Bounds().Start <= p.Uploaded() {
			start = max(start, local)
		}
	}
	if start == p.Remote.Start {
		return nil
	}
	return a.commit(ctx, metadata.Archive{Start: start, Was: p.Uploaded(), Expiry: true})
}
