package replication

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/replication/tier"
)

const (
	// Committed records are uploaded when there are so many bytes of them, or
	// they are so old, or sooner if the topic's segments are smaller or younger.
	// What is not uploaded is what a drain has to copy.
	objectBytes = 16 << 20
	objectAge   = 30 * time.Second
	// uploaders is how many objects a node holds in memory and sends at once.
	uploaders = 2
	// uploadEvery is the rest after a round in which nothing was due.
	uploadEvery = 250 * time.Millisecond
)

// archiving is what a leader remembers of one partition's uploads.
type archiving struct {
	*protocol.Replica
	tenure *protocol.Tenure
	// waitingSince is when records were first seen that are not uploaded.
	waitingSince time.Time
	retainedAt   time.Time
	// retryAt is when the partition is next tended after a failure of the store.
	retryAt time.Time
	// Leftovers are looked for once more has been uploaded than at settlePast, or settleAt has come.
	settlePast ids.Offset
	settleAt   time.Time
	// settled is how the partition stood at the latest such look.
	settled tier.Leader
	// swept lists all objects that may have expired since.
	swept           *metadata.Remote
	listedForExpiry time.Time

	// settling keeps an operator's discard and a look apart, and guards unlisted.
	settling sync.Mutex
	unlisted []tier.Unlisted
}

// upload keeps the shared store up with the partitions that this node leads.
func (m *Manager) upload(ctx context.Context) {
	pace := rate.NewLimiter(rate.Inf, objectBytes)
	known := map[*protocol.Tenure]*archiving{}
	every(ctx, uploadEvery, func() {
		for more := m.set.State().Settings.Store.URL != ""; more && !m.storeDown() && ctx.Err() == nil; {
			limit := rate.Inf
			if chosen := m.set.State().Settings.UploadRate; chosen != units.Unlimited {
				limit = rate.Limit(chosen)
			}
			pace.SetLimit(limit)
			known, more = m.uploadRound(ctx, known, pace)
		}
	})
}

func (m *Manager) uploadRound(ctx context.Context, known map[*protocol.Tenure]*archiving, pace *rate.Limiter) (led map[*protocol.Tenure]*archiving, more bool) {
	var work errgroup.Group
	work.SetLimit(uploaders)
	led = make(map[*protocol.Tenure]*archiving, len(known))
	for _, r := range m.set.All() {
		status := r.Status()
		tenure, err := r.Lead(ids.NoEpoch)
		if err != nil || !status.Config.Remote && status.Partition.Remote == nil {
			continue
		}
		a := known[tenure]
		if a == nil {
			a = &archiving{Replica: r, tenure: tenure}
		}
		led[tenure] = a
		if time.Now().Before(a.retryAt) {
			continue
		}
		due := a.due(status) && !a.mustSettle(m.leader(a))
		more = more || due
		if due || time.Since(a.retainedAt) > cleanEvery {
			work.Go(func() error {
				err := m.tend(ctx, a, due, pace)
				if failed, ok := errors.AsType[storeError](err); ok && ctx.Err() == nil {
					m.noteFailure(failed.error)
					a.retryAt = time.Now().Add(reprobeEvery)
				}
				if err != nil {
					a.settlePast = min(a.settlePast, status.Partition.Uploaded())
				}
				return err
			})
		}
	}
	return led, work.Wait() == nil && more
}

// storeError is a failure of the shared store, as against one of this node or the quorum.
type storeError struct{ error }

func ofStore(err error) error {
	if err != nil {
		return storeError{err}
	}
	return nil
}

func (a *archiving) due(status protocol.Status) bool {
	b, c := a.Log().Bounds(), status.Config
	from := max(status.Partition.Uploaded(), b.Start)
	if !c.Remote || status.Damaged || min(b.Committed, b.Durable) <= from {
		a.waitingSince = time.Time{}
		return false
	}
	if a.waitingSince.IsZero() {
		a.waitingSince = time.Now()
	}
	committed := a.Log().BytesFrom(from) - a.Log().BytesFrom(b.Committed)
	return committed >= min(c.SegmentBytes, objectBytes) || time.Since(a.waitingSince) >= min(c.SegmentAge, objectAge)
}

func (m *Manager) tend(ctx context.Context, a *archiving, due bool, pace *rate.Limiter) error {
	if m.storeDown() {
		return nil // rather than have the rest of the round time out one by one
	}
	store, err := m.sharedStore()
	if err != nil {
		return ofStore(err)
	}
	if due {
		if err := m.uploadNext(ctx, store, a, pace); err != nil {
			return err
		}
	}
	if time.Since(a.retainedAt) < cleanEvery {
		return nil
	}
	a.retainedAt = time.Now()
	var unsettled error
	if a.settleIsDue(m.leader(a)) {
		unsettled = m.settle(ctx, store, a)
	}
	if a.tenure.AwaitsStore() {
		return unsettled
	}
	// Expiry goes on in any case, since it may take away the very object that is in the way.
	return errors.Join(unsettled, m.expire(ctx, store, a), a.removeExpired(ctx, store))
}

func (m *Manager) uploadNext(ctx context.Context, store *tier.Store, a *archiving, pace *rate.Limiter) error {
	status, log := a.Status(), a.Log()
	p, end := status.Partition, log.Checkpoint()
	from, limit := p.Uploaded(), min(end.ProducersAt, log.Bounds().Committed)
	size := min(status.Config.SegmentBytes, objectBytes)
	segment, next := tier.NewSegment(min(size, log.BytesFrom(from))), from
	for next < limit && segment.Bytes() < size {
		chunk, err := log.Read(segment.Room(), next, limit, int(min(tier.BlockBytes, size-segment.Bytes())))
		if err == nil {
			err = pace.WaitN(ctx, min(len(chunk.Batches), objectBytes))
		}
		if err != nil || chunk.Next == next {
			return errors.Join(err, ErrOutOfRange)
		}
		segment.Add(chunk)
		next = chunk.Next
	}
	if next == from {
		return ErrOutOfRange // the start has just passed what was due
	}
	// The producers' state is known only as of the high watermark. An object that ends short of it goes without.
	checkpoint := logstate.Checkpoint{Start: next, Purged: end.Purged, Epochs: log.Epochs().Below(next), ProducersAt: next}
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
		change.Start = log.Bounds().Start
	}
	if err = m.archive(ctx, a.tenure, p.ID, change); err == nil && next == limit {
		a.waitingSince = time.Time{}
	}
	return err
}

// archive commits a change to what the shared store holds, if the tenure still stands.
func (m *Manager) archive(ctx context.Context, tenure *protocol.Tenure, id ids.Partition, change metadata.Archive) error {
	ctx, cancel := context.WithTimeout(ctx, proposeFor)
	defer cancel()
	for epoch := ids.NoEpoch; ; {
		o, err := tenure.Offsets()
		if errors.Is(err, ErrNotLeader) || o.Epoch == epoch {
			return ErrNotLeader
		}
		epoch, change.Partition, change.Epoch = o.Epoch, id, o.Epoch
		_, err = m.cfg.Metadata.Propose(ctx, metadata.Command{Archive: &change})
		m.set.Apply(m.cfg.Metadata.State())
		if _, refused := errors.AsType[*metadata.Error](err); !refused { // else the epoch may have risen under this leader
			return err
		}
	}
}

// expire applies the topic's retention to the whole log.
func (m *Manager) expire(ctx context.Context, store *tier.Store, a *archiving) error {
	status, log := a.Status(), logOf(a.Log())
	p, c := status.Partition, status.Config
	if p.Remote == nil || !c.Delete {
		return nil
	}
	retention := tier.Retention{Reached: m.cfg.Clock.Reached(c.Retention), MaxAge: c.Retention, MaxBytes: c.RetentionBytes}
	start, err := store.Expired(ctx, p, retention, log.BytesFrom(p.Uploaded()))
	if err != nil {
		return ofStore(err)
	}
	if start >= p.Uploaded() {
		local := log.Expired(retention.Reached, c.Retention, c.RetentionBytes)
		// The disk says nothing of the records in a gap before it.
		if log.Bounds().Start <= p.Uploaded() {
			start = max(start, local)
		}
	}
	if start == p.Remote.Start {
		return nil
	}
	return m.archive(ctx, a.tenure, p.ID, metadata.Archive{Start: start, Was: p.Uploaded(), Expiry: true})
}
