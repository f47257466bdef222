package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

// Refill takes the next verified batches of a log that is being restored from start to end, if the chunk begins where the
// log ends. It returns where the log ends then, once all of that is committed. At or past end, the log is whole.
func (w *Writer) Refill(ctx context.Context, chunk logstate.Chunk, start, end ids.Offset) (ids.Offset, error) {
	for b := range chunk.Batches.All() {
		b.RetireProducer()
	}
	if err := w.refill(ctx, chunk); err != nil {
		return ids.NoOffset, err
	}
	// The end is read first, so that a chunk of markers is dropped if another request has written them meanwhile.
	reached := w.log.Bounds().End
	if reached >= end {
		if err := w.refill(ctx, abortAll(w.log.OpenTransactions(), reached)); err != nil {
			return ids.NoOffset, err
		}
		reached = w.log.Bounds().End
	}
	all := Write{Span: protocol.Span{Next: reached}, writer: w, acksAll: true}
	if err := all.Wait(ctx); err != nil {
		return ids.NoOffset, err
	}
	return reached, w.startAt(ctx, min(start, reached))
}

// refill waits as Produce does.
func (w *Writer) refill(ctx context.Context, chunk logstate.Chunk) error {
	if err := w.manager.cfg.Storage.Admit(ctx); err != nil {
		return translate(err)
	}
	var refusal error
	err := w.await(ctx, protocol.Released, func() bool {
		refusal = w.tenure.Refill(chunk)
		return !errors.Is(refusal, protocol.ErrHeld)
	})
	return errors.Join(err, translate(refusal))
}

// abortAll returns the markers for the transactions that a backup has caught open. No coordinator knows of them.
func abortAll(open []logstate.Open, at ids.Offset) logstate.Chunk {
	chunk := logstate.Chunk{From: at, Next: at}
	for _, o := range open {
		marker := record.Marker{Producer: o.Producer, Epoch: o.Epoch}.Batch(time.Now().UnixMilli())
		marker.Stamp(chunk.Next, ids.NoEpoch)
		chunk.Batches = append(chunk.Batches, marker...)
		chunk.Next++
	}
	return chunk
}

// startAt is DeleteRecords, but spares the metadata a change that would change nothing.
func (w *Writer) startAt(ctx context.Context, start ids.Offset) error {
	remote := w.replica.Status().Partition.Remote
	if start == 0 || remote != nil && remote.Start >= start {
		return nil
	}
	_, err := w.DeleteRecords(ctx, start)
	return err
}
