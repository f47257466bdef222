package tier

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

// walk shows visit some objects in order. If visit returns true for an object, it is next shown those that the object lists.
func (s *Store) walk(ctx context.Context, id ids.Partition, objects []metadata.Object, visit func(metadata.Object) bool) error {
	for _, o := range objects {
		if !visit(o) || o.Depth == 0 {
			continue
		}
		ix, err := s.index(ctx, id, o)
		if err == nil {
			err = s.walk(ctx, id, ix.Children, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scan is one pass over the batches of a partition's objects.
type scan struct {
	store *Store
	id    ids.Partition
	// wanted picks the objects and blocks to look into.
	wanted func(metadata.Extent) bool
	// visit gets each batch and its block, and returns false to end the pass.
	visit func(record.Batch, *block) bool
	over  bool
}

// scan shows visit the batches of the wanted blocks, until it returns false.
func (s *Store) scan(
	ctx context.Context, p *metadata.Partition, wanted func(metadata.Extent) bool, visit func(record.Batch, *block) bool,
) error {
	pass := scan{store: s, id: p.ID, wanted: wanted, visit: visit}
	var readErr error
	walkErr := s.walk(ctx, p.ID, p.Remote.Objects, func(o metadata.Object) bool {
		if pass.over || readErr != nil || !wanted(o.Extent) {
			return false
		}
		if o.Depth == 0 {
			readErr = pass.object(ctx, o)
		}
		return true
	})
	return errors.Join(readErr, walkErr)
}

func (sc *scan) object(ctx context.Context, o metadata.Object) error {
	ix, err := sc.store.index(ctx, sc.id, o)
	if err != nil {
		return err
	}
	for i, block := range ix.Blocks {
		if !sc.wanted(block.Extent) {
			continue
		}
		loading := sc.store.load(ctx, sc.id, o.Name, block.Range)
		if i+1 < len(ix.Blocks) && sc.wanted(ix.Blocks[i+1].Extent) {
			sc.store.readAhead(sc.id, o.Name, ix.Blocks[i+1].Range) // It is for the reader's next request.
		}
		data, err := loading.wait(ctx)
		if err != nil {
			return err
		}
		for b := range record.Batches(data).All() {
			sc.over = !sc.visit(b, &ix.Blocks[i])
			if sc.over {
				return nil
			}
		}
	}
	return nil
}

// Read returns whole batches, from the one that holds an offset: at least one
// with a record if there is one, and then up to maxBytes.
//
// It does not go past a block in which an aborted transaction is still without its marker. After an
// accepted loss that marker may never come, and the abort would hide its producer's records in later objects.
func (s *Store) Read(ctx context.Context, p *metadata.Partition, from ids.Offset, maxBytes int) (logstate.Decided, error) {
	read := logstate.Decided{Chunk: logstate.Chunk{From: from, Next: from}}
	budget := record.Budget{Left: maxBytes}
	var last *block
	err := s.scan(ctx, p, func(e metadata.Extent) bool { return e.Next > from }, func(b record.Batch, in *block) bool {
		if b.NextOffset() <= from {
			return true
		}
		unended := func(a logstate.Abort) bool { return a.Marker >= in.From }
		if !budget.Fits(b) || in != last && slices.ContainsFunc(read.Aborts, unended) {
			return false
		}
		if in != last {
			read.Aborts = append(read.Aborts, in.Aborts...)
			last = in
		}
		read.Batches = append(read.Batches, b...)
		read.Next = b.NextOffset()
		budget.Spend(b)
		// The next block is not loaded unless another batch like this one would fit.
		return budget.Fits(b)
	})
	read.Aborts = slices.DeleteFunc(read.Aborts, func(a logstate.Abort) bool { return !a.Overlaps(from, read.Next) })
	if budget.HasRecord {
		return read, nil // The rest can wait for the next request.
	}
	return read, err
}

// Found is a record that a search by time has found.
type Found struct {
	Offset    ids.Offset // NoOffset if there is none
	Timestamp int64
	Epoch     ids.Epoch
}

// Search returns the first record below limit whose timestamp is at least ms.
// With latest, it returns the first of those with the latest timestamp.
func (s *Store) Search(ctx context.Context, p *metadata.Partition, limit ids.Offset, ms int64, latest bool) (Found, error) {
	found := Found{Offset: ids.NoOffset, Timestamp: record.NoTimestamp, Epoch: ids.NoEpoch}
	start := p.Remote.Start
	for _, o := range p.Remote.Objects {
		if latest && o.From >= start && o.Next <= limit {
			ms = max(ms, o.MaxTime) // nothing earlier can win
		}
	}
	var malformed error
	done := false
	mayHoldIt := func(e metadata.Extent) bool { return e.Next > start && e.From < limit && e.MaxTime >= ms }
	err := s.scan(ctx, p, mayHoldIt, func(b record.Batch, _ *block) bool {
		if b.MaxTimestamp() < ms {
			return true
		}
		malformed = b.Each(func(r record.Record) error {
			if !done && r.Offset >= start && r.Offset < limit && r.Timestamp >= ms {
				found = Found{r.Offset, r.Timestamp, b.Epoch()}
				ms = r.Timestamp + 1
				done = !latest
			}
			return nil
		})
		return !done && malformed == nil
	})
	return found, errors.Join(err, malformed)
}

// Checkpoint returns what a log needs to go on from where the uploads end.
func (s *Store) Checkpoint(ctx context.Context, p *metadata.Partition) (logstate.Checkpoint, error) {
	ix := index{Children: p.Objects(), Checkpoint: logstate.Checkpoint{Start: p.Uploaded()}}
	for len(ix.Children) > 0 {
		last := ix.Children[len(ix.Children)-1]
		var err error
		ix, err = s.index(ctx, p.ID, last)
		switch {
		case err == nil:
		case s.isGone(ctx, p.ID, last.Name) && s.Recognize(ctx) == nil:
			return logstate.Checkpoint{}, fmt.Errorf("%w: %w", ErrLastGone, err)
		default:
			return logstate.Checkpoint{}, err
		}
	}
	return ix.Checkpoint, nil
}
