// Package logstate holds what is known about a log besides its records: its
// bounds, its leader epochs and the state that is derived from its batches, and the
// forms in which a log's contents pass between replicas. It does no I/O and has no clock.
package logstate

import (
	"iter"
	"slices"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/table"
)

// Chunk is all that a log holds in [From, Next). Compaction leaves gaps, so
// Batches may be empty. The first batch begins below From if From lies inside it.
type Chunk struct {
	From, Next ids.Offset
	Epochs     Epochs // These are the entries that cover [From, Next).
	Batches    record.Batches
	// Arrived is a time by which the batches had reached the cluster, in Unix
	// milliseconds. A copy keeps it for retention. Zero stands for now.
	Arrived int64

	// Table, if it is set, holds the batches in the place of Batches, as a segment stores them.
	Table *table.Whole
	// EndsSegment says that Table is the last of its segment.
	EndsSegment bool
	// Memory, if it is set, is the buffer in which the batches lie. Whoever keeps them may hold it instead of copying them.
	Memory *buffer.Shared
}

// All yields the batches, in whichever form the chunk has them.
func (c *Chunk) All() iter.Seq[record.Batch] {
	if c.Table != nil {
		return slices.Values(c.Table.Batches)
	}
	return c.Batches.All()
}

// Body is the bytes that hold the batches.
func (c *Chunk) Body() []byte {
	if c.Table != nil {
		return c.Table.Bytes
	}
	return c.Batches
}

// Portion says how much of a log another replica takes at once.
type Portion struct {
	// Bytes is about the most, as batches.
	Bytes int
	// Table is the size of the largest table that it takes whole. With 0 it takes none.
	Table int
}

// Decided is a chunk below the last stable offset, with the aborts that overlap it, sorted by First.
type Decided struct {
	Chunk
	Aborts []Abort
}

// Bounds is where a log stands. Start <= Stable <= Committed <= End, and Durable <= End.
type Bounds struct {
	Start       ids.Offset // It is the first offset that can be read.
	StoredStart ids.Offset // It is Start, as synced.
	Stable      ids.Offset // Every transaction that begins below it has a committed marker.
	Committed   ids.Offset // It is the high watermark. Nothing below it is ever truncated.
	Durable     ids.Offset // All below it is synced. It is NoOffset while a reset is not.
	End         ids.Offset // The next append goes here.
	Purged      ids.Offset // Tombstones below it may have been dropped.
	Bytes       int64      // It is the size of the batches in [Start, End).
	AnyOpen     bool       // Some transaction has no marker below End.
}

// Checkpoint is what an empty replica installs before it copies from Start.
type Checkpoint struct {
	Start, Purged ids.Offset
	Epochs        Epochs // These are the entries that start below Start.
	// The names of these fields are stored, in the indexes of objects.
	// Producers is a snapshot of the derived state. It was taken at ProducersAt, a committed
	// offset at or above Start. Batches that are appended below that offset do not touch the state.
	ProducersAt ids.Offset
	Producers   []byte
}

// NewCheckpoint returns the checkpoint of a log.
func NewCheckpoint(start, purged ids.Offset, epochs Epochs, state Derived) Checkpoint {
	c := Checkpoint{Start: start, Purged: purged, Epochs: epochs.Below(start)}
	c.ProducersAt, c.Producers = state.Snapshot()
	return c
}

// Restore returns the derived state with which a log begins at the checkpoint.
func (c Checkpoint) Restore() (Derived, error) {
	return RestoreDerived(max(c.ProducersAt, c.Start), c.Producers)
}

// Transactions returns those with which a log begins at the checkpoint. It learns them from its
// batches, even from those below ProducersAt, or it would not know which of these were aborted.
func (c Checkpoint) Transactions() Transactions { return RestoreTransactions(c.Start, nil) }
