package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

// Why a request is not served. Only with ErrUnknownOutcome may a write have happened.
var (
	ErrNotLeader          = protocol.ErrNotLeader
	ErrFencedEpoch        = protocol.ErrFencedEpoch
	ErrUnknownEpoch       = protocol.ErrUnknownEpoch
	ErrNotEnoughReplicas  = protocol.ErrNotEnoughReplicas
	ErrUnknownOutcome     = protocol.ErrUnknownOutcome
	ErrOffsetNotAvailable = protocol.ErrOffsetNotAvailable
	ErrFull               = protocol.ErrFull
	ErrOutOfRange         = storage.ErrOutOfRange
)

const (
	// syncFor bounds the look at the controller that a request gets before it is
	// turned away: the client may have had its metadata from a node that is ahead.
	syncFor = 200 * time.Millisecond
	// syncGap is how long one look holds, so that a request for many partitions takes few.
	syncGap = 5 * time.Millisecond
	// recheck is how often a held request asks whether it still is.
	recheck = 50 * time.Millisecond
)

// Offsets is where a leader's log stands.
type Offsets = protocol.Offsets

// Partition is a partition that this node leads, for one unbroken tenure. Once
// that has ended, its methods return ErrNotLeader.
type Partition struct {
	manager *Manager
	replica *protocol.Replica
	tenure  *protocol.Tenure
	log     *storage.Log
}

// Leader returns a partition for a request that names an epoch, or NoEpoch. A
// request that comes a moment before the leadership does is held, and so is one
// for a leadership that has yet to be confirmed.
func (m *Manager) Leader(ctx context.Context, id ids.Partition, epoch ids.Epoch) (*Partition, error) {
	return m.LeaderSince(ctx, time.Now(), id, epoch)
}

// LeaderSince is Leader for a request that had arrived by a given moment. All its
// partitions then share one confirmation, however long that takes.
func (m *Manager) LeaderSince(ctx context.Context, arrived time.Time, id ids.Partition, epoch ids.Epoch) (*Partition, error) {
	p, err := m.awaitLead(ctx, id, epoch)
	if err != nil {
		return nil, err
	}
	if err := m.confirm(ctx, p.tenure, arrived); err != nil {
		return nil, err
	}
	return p, nil
}

func (m *Manager) awaitLead(ctx context.Context, id ids.Partition, epoch ids.Epoch) (*Partition, error) {
	p, err := m.lead(id, epoch)
	for synced := false; err != nil && ctx.Err() == nil; {
		changed := m.cfg.Metadata.Changed()
		m.set.Apply(m.cfg.Metadata.State())
		switch p, err = m.lead(id, epoch); {
		case errors.Is(err, protocol.ErrHeld):
			select {
			case <-changed:
			case <-time.After(recheck):
			case <-ctx.Done():
			}
		case synced || err == nil || errors.Is(err, ErrFencedEpoch):
			return p, err
		default:
			m.sync(ctx)
			synced = true
		}
	}
	if errors.Is(err, protocol.ErrHeld) {
		return nil, ErrNotLeader
	}
	return p, err
}

func (m *Manager) lead(id ids.Partition, epoch ids.Epoch) (*Partition, error) {
	r := m.set.Replica(id)
	if r == nil {
		return nil, ErrNotLeader
	}
	tenure, err := r.Lead(epoch)
	if err != nil {
		return nil, err
	}
	return &Partition{manager: m, replica: r, tenure: tenure, log: logOf(tenure.Log())}, nil
}

func (m *Manager) sync(ctx context.Context) {
	if time.Since(*m.synced.Load()) < syncGap || m.cfg.Metadata.Leader() == ids.NoNode {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, syncFor)
	defer cancel()
	_ = m.cfg.Metadata.Sync(ctx) // without it the request is judged by what is known
	m.synced.Store(new(time.Now()))
}

// Confirm returns nil if no later leader had answered any request when it was
// called, and otherwise an ErrNotLeader. It waits only if the node's lease has run out.
func (p *Partition) Confirm(ctx context.Context) error {
	return p.manager.confirm(ctx, p.tenure, time.Now())
}

// Ended is closed when the tenure is over.
func (p *Partition) Ended() <-chan struct{} { return p.tenure.Ended() }

// Watch has a token sent to ch, if there is room, whenever the high watermark
// rises, and when the tenure ends.
func (p *Partition) Watch(ch chan<- struct{}) { p.tenure.Watch(protocol.Committed, ch) }

// Unwatch undoes Watch.
func (p *Partition) Unwatch(ch chan<- struct{}) { p.tenure.Unwatch(ch) }

// await returns once done does, or else with the error of ctx.
func (p *Partition) await(ctx context.Context, events protocol.Event, done func() bool) error {
	if done() {
		return nil
	}
	ch := make(chan struct{}, 1)
	p.tenure.Watch(events, ch)
	defer p.tenure.Unwatch(ch)
	for !done() {
		select {
		case <-ch:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Write is a batch in the log that is yet to be confirmed.
type Write struct {
	Base, Next ids.Offset
	partition  *Partition
	acksAll    bool
	appended   time.Time // set without acksAll
}

// Produce stamps a validated batch in place and appends a copy. It waits out a
// handover, and for the disk when that is behind. After an error nothing was written.
func (p *Partition) Produce(ctx context.Context, batch record.Batch, acksAll bool) (Write, error) {
	if err := p.manager.cfg.Storage.Admit(ctx); err != nil {
		return Write{}, translate(err)
	}
	var span protocol.Span
	var err error
	if late := p.await(ctx, protocol.Released, func() bool {
		span, err = p.tenure.Append(batch, acksAll)
		return !errors.Is(err, protocol.ErrHeld)
	}); late != nil {
		err = late
	}
	if err != nil {
		return Write{}, translate(err)
	}
	w := Write{Base: span.Base, Next: span.Next, partition: p, acksAll: acksAll}
	if !acksAll {
		w.appended = time.Now()
	}
	return w, nil
}

func translate(err error) error {
	switch {
	case errors.Is(err, storage.ErrClosed):
		return ErrNotLeader
	case errors.Is(err, storage.ErrFull):
		return fmt.Errorf("%w on the leader; free some space or drain it", ErrFull)
	}
	return err
}

func (w Write) outcome() (bool, error) {
	return w.partition.tenure.Outcome(protocol.Span{Base: w.Base, Next: w.Next}, w.acksAll)
}

// Done reports whether Wait would return at once.
func (w Write) Done() bool {
	done, _ := w.outcome()
	if !done || w.acksAll {
		return done
	}
	_, err := w.partition.tenure.Confirm(w.appended)
	return err == nil
}

// confirm makes sure that no later leader had given the offsets to other records
// when they were appended here. A commit shows that too.
func (w Write) confirm(ctx context.Context) error {
	p := w.partition
	err := p.manager.confirm(ctx, p.tenure, w.appended)
	if err == nil {
		return nil
	}
	if done, uncommitted := p.tenure.Outcome(protocol.Span{Base: w.Base, Next: w.Next}, true); done && uncommitted == nil {
		return nil
	}
	return ErrUnknownOutcome
}

// Wait returns nil once the write is synced: on every in-sync replica for
// acksAll, else here. Any error is ErrUnknownOutcome.
func (w Write) Wait(ctx context.Context) (err error) {
	events := protocol.Durable
	if w.acksAll {
		events = protocol.Committed
	}
	if late := w.partition.await(ctx, events, func() (done bool) {
		done, err = w.outcome()
		return done
	}); late != nil {
		return errors.Join(ErrUnknownOutcome, late)
	}
	if err != nil || w.acksAll {
		return err
	}
	return w.confirm(ctx)
}

// Offsets returns them also with ErrOffsetNotAvailable, which means that a new
// leader's high watermark may still be below what clients have seen.
func (p *Partition) Offsets() (Offsets, error) { return p.tenure.Offsets() }

// known is Offsets for a caller that a low high watermark does no harm.
func (p *Partition) known() (Offsets, error) {
	o, err := p.tenure.Offsets()
	if errors.Is(err, ErrOffsetNotAvailable) {
		return o, nil
	}
	return o, err
}

// Read appends committed batches to dst[:0], from the one that holds from: at
// least one if there is one, and then up to about maxBytes.
func (p *Partition) Read(dst []byte, from ids.Offset, maxBytes int) (record.Batches, Offsets, error) {
	o, err := p.known()
	switch {
	case err != nil:
		return dst[:0], o, err
	case from < o.Start || from > o.End:
		return dst[:0], o, p.OutOfRange(from)
	case from >= o.Committed:
		return dst[:0], o, nil
	}
	chunk, err := p.log.Read(dst, from, o.Committed, maxBytes)
	if errors.Is(err, ErrOutOfRange) {
		if part, local := p.uploaded(); part != nil && from >= part.Remote.Start && from < local {
			chunk.Batches, err = p.readUploaded(part, dst, from, maxBytes)
		}
	}
	if err != nil {
		return dst[:0], o, p.readError(err)
	}
	return chunk.Batches, o, nil
}

// OutOfRange returns the error for an offset that was found outside the log. While the
// log may yet grow from the shared store, or if it just has, a consumer must not be reset.
func (p *Partition) OutOfRange(offset ids.Offset) error {
	mayGrow := p.tenure.AwaitsStore()
	o, err := p.known()
	switch {
	case err != nil:
		return err
	case offset >= o.Start && (mayGrow || offset <= o.End):
		return ErrOffsetNotAvailable
	}
	return ErrOutOfRange
}

// readError does not let a log that was reset or deleted after the tenure pass for an answer.
func (p *Partition) readError(err error) error {
	if _, over := p.known(); over != nil {
		return over
	}
	return translate(err)
}

// EpochAt returns the epoch that wrote an offset, or will.
func (p *Partition) EpochAt(offset ids.Offset) ids.Epoch {
	if o, err := p.known(); err == nil && offset >= o.End {
		return o.Epoch
	}
	return p.log.Epochs().At(offset)
}

// EpochEnd answers OffsetForLeaderEpoch: the latest epoch that is not above
// the one asked for, and where it ends.
func (p *Partition) EpochEnd(epoch ids.Epoch) (ids.Epoch, ids.Offset, error) {
	o, err := p.known()
	switch {
	case err != nil || epoch == ids.NoEpoch || epoch > o.Epoch:
		return ids.NoEpoch, ids.NoOffset, err
	case p.tenure.AwaitsStore():
		return ids.NoEpoch, ids.NoOffset, ErrOffsetNotAvailable // The log may yet grow from the store.
	case epoch == o.Epoch:
		return epoch, o.End, nil
	}
	epoch, end := p.log.Epochs().End(epoch, o.End)
	return epoch, end, p.readError(nil)
}

// DeleteRecords raises the log start to an offset, or with NoOffset to the
// high watermark, and returns it once every in-sync replica has stored it.
func (p *Partition) DeleteRecords(ctx context.Context, offset ids.Offset) (ids.Offset, error) {
	o, err := p.Offsets()
	if offset == ids.NoOffset {
		offset = o.Committed
	}
	if err == nil && (offset < 0 || offset > o.Committed) {
		err = ErrOutOfRange
	}
	if err != nil {
		return ids.NoOffset, err
	}
	if status := p.replica.Status(); status.Config.Remote || status.Partition.Remote != nil {
		// The start of such a log is in the metadata, from where every replica takes it.
		offset = max(offset, o.Start)
		if err := p.manager.archive(ctx, p.tenure, p.replica.ID(), metadata.Archive{Start: offset}); err != nil {
			return ids.NoOffset, errors.Join(ErrUnknownOutcome, err)
		}
		p.log.SetStart(offset)
		return offset, nil
	}
	var stored ids.Offset
	if late := p.await(ctx, protocol.Durable, func() bool {
		stored, err = p.tenure.Trim(offset)
		return err != nil || stored >= offset
	}); late != nil {
		return ids.NoOffset, errors.Join(ErrUnknownOutcome, late)
	}
	return stored, err
}
