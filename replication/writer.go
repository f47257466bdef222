package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
)

// Writer changes a partition that this node leads, for one unbroken tenure.
// Once that has ended, its methods return ErrNotLeader.
type Writer struct {
	manager *Manager
	leadership
}

// Reader returns a reader that lasts as long as the writer does.
func (w *Writer) Reader() *Reader { return w.manager.leadersReader(w.leadership) }

// Confirm returns nil if no later leader had answered any request when it was
// called, and otherwise an ErrNotLeader. It waits only if the node's lease has run out.
func (w *Writer) Confirm(ctx context.Context) error {
	return w.manager.lease.confirm(ctx, w.tenure, time.Now())
}

// Ended is closed when the tenure is over.
func (w *Writer) Ended() <-chan struct{} { return w.tenure.Ended() }

// FirstEpoch is the epoch in which the tenure began.
func (w *Writer) FirstEpoch() ids.Epoch { return w.tenure.FirstEpoch() }

// Offsets is the same as Reader.Offsets.
func (w *Writer) Offsets() (Offsets, error) { return w.tenure.Offsets() }

// await calls done after each of the events until it is true, or else returns the error of ctx.
func (w *Writer) await(ctx context.Context, events protocol.Event, done func() bool) error {
	if done() {
		return nil
	}
	woken := await.NewSignal()
	w.replica.Watch(events, woken)
	defer w.replica.Unwatch(woken)
	for !done() {
		select {
		case <-woken:
		case <-ctx.Done():
			// A tenure's end may be what ended ctx, and must not leave in doubt what is known.
			if done() {
				return nil
			}
			return ctx.Err()
		}
	}
	return nil
}

// Produced is a validated batch, and how it is to be written.
type Produced = protocol.Produced

// Produce stamps a batch in place and appends it. It waits out a
// handover, and for the disk when that is behind. After an error nothing was written.
func (w *Writer) Produce(ctx context.Context, p Produced) (Write, error) {
	if err := w.manager.cfg.Storage.Admit(ctx); err != nil {
		return Write{}, translate(err)
	}
	var span protocol.Span
	var refusal error
	err := w.await(ctx, protocol.Released, func() bool {
		span, refusal = w.tenure.Append(p)
		return !errors.Is(refusal, protocol.ErrHeld)
	})
	if err != nil {
		return Write{}, err
	}
	if refusal != nil {
		return Write{}, translate(refusal)
	}
	write := Write{Span: span, writer: w, acksAll: p.AcksAll}
	if !p.AcksAll {
		write.appended = time.Now()
	}
	return write, nil
}

// Write is a batch in the log that is yet to be confirmed.
type Write struct {
	protocol.Span
	writer   *Writer
	acksAll  bool
	appended time.Time // It is set only without acksAll.
}

// Done reports whether Wait would return at once.
func (w Write) Done() bool {
	tenure := w.writer.tenure
	done, _ := tenure.Outcome(w.Span, w.acksAll)
	if !done || w.acksAll {
		return done
	}
	_, err := tenure.Confirm(w.appended)
	return err == nil
}

// Wait returns nil once the write is synced: on every in-sync replica for
// acksAll, and otherwise here. Any error is ErrUnknownOutcome.
func (w Write) Wait(ctx context.Context) error {
	events := protocol.Durable
	if w.acksAll {
		events = protocol.Committed
	}
	var outcome error
	err := w.writer.await(ctx, events, func() (done bool) {
		done, outcome = w.writer.tenure.Outcome(w.Span, w.acksAll)
		return done
	})
	if err != nil {
		return errors.Join(ErrUnknownOutcome, err)
	}
	if outcome != nil || w.acksAll {
		return outcome
	}
	return w.confirm(ctx)
}

// confirm makes sure that no later leader had given the offsets to other records
// when they were appended here. A commit shows that too.
func (w Write) confirm(ctx context.Context) error {
	tenure := w.writer.tenure
	if err := w.writer.manager.lease.confirm(ctx, tenure, w.appended); err == nil {
		return nil
	}
	done, err := tenure.Outcome(w.Span, true)
	if committed := done && err == nil; !committed {
		return ErrUnknownOutcome
	}
	return nil
}

// DeleteRecords raises the log start to an offset, or with NoOffset to the
// high watermark, and returns it once every in-sync replica has stored it.
func (w *Writer) DeleteRecords(ctx context.Context, offset ids.Offset) (ids.Offset, error) {
	o, err := w.Offsets()
	if err != nil {
		return ids.NoOffset, err
	}
	if offset == ids.NoOffset {
		offset = o.Committed
	}
	if offset < 0 || offset > o.Committed {
		return ids.NoOffset, ErrOutOfRange
	}
	status := w.replica.Status()
	if status.Config.Remote || status.Partition.Remote != nil {
		return w.trimInMetadata(ctx, max(offset, o.Start))
	}
	return w.trimOnReplicas(ctx, offset)
}

// trimInMetadata is for a log in the shared store. Every replica takes its start from the metadata.
func (w *Writer) trimInMetadata(ctx context.Context, start ids.Offset) (ids.Offset, error) {
	if err := w.manager.archiver.Commit(ctx, w.tenure, w.replica.ID(), metadata.Archive{Start: start}); err != nil {
		return ids.NoOffset, errors.Join(ErrUnknownOutcome, err)
	}
	w.log.SetStart(start)
	return start, nil
}

func (w *Writer) trimOnReplicas(ctx context.Context, start ids.Offset) (ids.Offset, error) {
	var stored ids.Offset
	var refusal error
	err := w.await(ctx, protocol.Durable, func() bool {
		stored, refusal = w.tenure.Trim(start)
		return refusal != nil || stored >= start
	})
	if err != nil {
		return ids.NoOffset, errors.Join(ErrUnknownOutcome, err)
	}
	return stored, refusal
}
