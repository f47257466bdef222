package tier

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

// This file is for backups and restores, which take a partition's objects as a whole.

// Block returns what one block has of [from, limit). It is the block that holds from. The caller must not write to the batches.
func (s *Store) Block(ctx context.Context, p *metadata.Partition, from, limit ids.Offset) (logstate.Chunk, error) {
	var holder metadata.Object
	err := s.walk(ctx, p.ID, p.Objects(), func(o metadata.Object) bool {
		holds := o.From <= from && from < o.Next
		if holds && o.Depth == 0 {
			holder = o
		}
		return holds
	})
	if err != nil {
		return logstate.Chunk{}, err
	}
	if holder.Name == "" {
		return logstate.Chunk{}, fmt.Errorf("no object in %s holds offset %d", s.folder(p.ID), from)
	}
	ix, err := s.index(ctx, p.ID, holder)
	if err != nil {
		return logstate.Chunk{}, err
	}
	for i, b := range ix.Blocks {
		if b.Next <= from {
			continue
		}
		loading := s.load(ctx, p.ID, holder.Name, b.Range)
		if i+1 < len(ix.Blocks) && b.Next < limit {
			s.readAhead(p.ID, holder.Name, ix.Blocks[i+1].Range)
		}
		data, err := loading.wait(ctx)
		next := min(b.Next, limit)
		return logstate.Chunk{From: from, Next: next, Batches: within(data, from, next), Arrived: cmp.Or(b.Arrived, holder.Written)}, err
	}
	return logstate.Chunk{}, fmt.Errorf("%w: %s%s lacks offset %d", ErrDamaged, s.folder(p.ID), holder.Name, from)
}

// within returns the batches that end above from, and not above next.
func within(batches record.Batches, from, next ids.Offset) record.Batches {
	skipped, size := 0, 0
	for b := range batches.All() {
		switch {
		case b.NextOffset() <= from:
			skipped += len(b)
		case b.NextOffset() <= next:
			size += len(b)
		}
	}
	return batches[skipped : skipped+size]
}

// Block is Store.Block for a backup. It takes the lock as Read does.
func (a *Access) Block(ctx context.Context, p *metadata.Partition, from, limit ids.Offset) (logstate.Chunk, error) {
	store, err := a.open()
	if err != nil {
		return logstate.Chunk{}, a.forClient(ctx, err)
	}
	chunk, err := store.Block(ctx, p, from, limit)
	return chunk, a.forClient(ctx, err)
}

// Store returns the store that the settings name, for its catalogues. It takes the lock.
func (a *Access) Store() (*Store, error) { return a.open() }

// Live returns every object that p needs, with those that list others.
func (s *Store) Live(ctx context.Context, p *metadata.Partition) (live []metadata.Object, err error) {
	err = s.walk(ctx, p.ID, p.Objects(), func(o metadata.Object) bool {
		needed := o.Next > p.Remote.Start
		if needed {
			live = append(live, o)
		}
		return needed
	})
	return live, err
}

// CheckPresent fails unless every object that p needs is there, with the size that it was written with.
func (s *Store) CheckPresent(ctx context.Context, p *metadata.Partition) error {
	live, err := s.Live(ctx, p)
	if err != nil || len(live) == 0 {
		return err
	}
	items, err := s.bucket.list(ctx, s.folder(p.ID))
	if err != nil {
		return err
	}
	sizes := map[string]int64{}
	for _, item := range items {
		sizes[item.name] = item.size
	}
	for _, o := range live {
		size, there := sizes[o.Name]
		written := o.Index.At + o.Index.Size
		switch {
		case !there:
			return fmt.Errorf("the object %s%s is missing", s.folder(p.ID), o.Name)
		case size != written:
			return fmt.Errorf("the object %s%s has %d bytes of %d", s.folder(p.ID), o.Name, size, written)
		}
	}
	return nil
}
