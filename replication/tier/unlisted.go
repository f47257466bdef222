package tier

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

const (
	// firstTailBytes holds most indexes.
	firstTailBytes = 16 << 10
	// maxIndexBytes is more than any index takes, even with the most producers that a log remembers.
	maxIndexBytes = 64 << 20
)

// Unlisted describes the objects in a partition's folder that p does not list.
// Those in known, from an earlier call, are not read again.
func (s *Store) Unlisted(ctx context.Context, p *metadata.Partition, known []Unlisted) ([]Unlisted, error) {
	live := map[string]bool{}
	err := s.walk(ctx, p.ID, p.Objects(), func(o metadata.Object) bool {
		live[o.Name] = o.Next > p.Remote.Start
		return live[o.Name]
	})
	if err != nil {
		return nil, err
	}
	items, err := s.bucket.list(ctx, s.folder(p.ID))
	if err != nil {
		return nil, err
	}
	byName := map[string]Unlisted{}
	for _, u := range known {
		byName[u.Name] = u
	}
	var found []Unlisted
	for _, item := range items {
		was, ours := parseName(item.name)
		if !ours || live[item.name] {
			continue
		}
		u, seen := byName[item.name]
		if !seen || u.Size != item.size {
			u, err = s.inspect(ctx, p.ID, Unlisted{Object: metadata.Object{Name: item.name}, Was: was, Size: item.size})
		}
		if err == nil && !u.Differs {
			u.Differs, err = s.differs(ctx, p, u)
		}
		switch {
		case err == nil:
			found = append(found, u)
		case !s.isGone(ctx, p.ID, item.name): // An earlier leader may still be removing objects.
			return nil, err
		}
		err = nil
	}
	// An empty mount point lists nothing, and must not pass for a store that holds nothing.
	return found, s.Recognize(ctx)
}

func (s *Store) isGone(ctx context.Context, id ids.Partition, name string) bool {
	_, err := s.bucket.modified(ctx, s.folder(id)+name)
	return errors.Is(err, fs.ErrNotExist)
}

// inspect finds an object's index without the metadata's help. It is the last thing that begins like one.
func (s *Store) inspect(ctx context.Context, id ids.Partition, u Unlisted) (Unlisted, error) {
	limit := min(u.Size, maxIndexBytes)
	for size := min(firstTailBytes, limit); size > 0; size = min(size*16, limit) {
		tail := make([]byte, size)
		if err := s.bucket.get(ctx, s.folder(id)+u.Name, u.Size-size, tail); err != nil {
			return u, err
		}
		if at := bytes.LastIndex(tail, []byte(`{"format":`)); at >= 0 {
			return describe(u, tail[at:])
		}
		if size == limit {
			break
		}
	}
	u.Unreadable = true
	return u, nil
}

// describe fills in what an index says of its object, if it is one that matches the object.
func describe(u Unlisted, encoded []byte) (Unlisted, error) {
	var ix index
	isJSON := json.Unmarshal(encoded, &ix) == nil
	at := u.Size - int64(len(encoded))
	switch {
	case isJSON && ix.Format > format:
		return u, fmt.Errorf("object %s was written by a newer ebb: format %d, and this one reads %d", u.Name, ix.Format, format)
	case isJSON && len(ix.Children) > 0 && at == 0:
		u.Depth = ix.Children[0].Depth + 1
		u.From = ix.Children[0].From
		u.Next = ix.Children[len(ix.Children)-1].Next
	case isJSON && ix.spans(at):
		u.Extent = extentOf(ix.Blocks)
		u.Written = ix.Written
		u.Epochs = ix.Checkpoint.Epochs
	default:
		u.Unreadable = true
	}
	u.Index = rangeOf(int(at), encoded)
	return u, nil
}

// spans reports whether the blocks follow each other, fill so many bytes, and end at the checkpoint.
func (ix index) spans(size int64) bool {
	if len(ix.Blocks) == 0 {
		return false
	}
	at, next := int64(0), ix.Blocks[0].From
	for _, b := range ix.Blocks {
		if b.At != at || b.From != next || b.Next <= b.From || b.Size < 0 {
			return false
		}
		at += b.Size
		next = b.Next
	}
	return at == size && next == ix.Checkpoint.Start
}

// differs holds the last batch of an object that seems to repeat listed ones against
// them. Epochs cannot tell: a lone node that is restored from a copy uses its epochs again.
func (s *Store) differs(ctx context.Context, p *metadata.Partition, u Unlisted) (bool, error) {
	if u.Unreadable || u.Depth > 0 || p.Remote == nil || u.Next <= p.Remote.Start || u.Next > p.Uploaded() {
		return false, nil
	}
	alone := &metadata.Partition{ID: p.ID, Remote: &metadata.Remote{Objects: []metadata.Object{u.Object}}}
	own, err := s.batchAt(ctx, alone, u.Next-1)
	if errors.Is(err, ErrDamaged) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	listed, err := s.batchAt(ctx, p, u.Next-1)
	return err == nil && !slices.Equal(own, listed), err
}

func (s *Store) batchAt(ctx context.Context, p *metadata.Partition, offset ids.Offset) (found record.Batch, err error) {
	holds := func(e metadata.Extent) bool { return e.From <= offset && offset < e.Next }
	err = s.scan(ctx, p, holds, func(b record.Batch, _ *block) bool {
		found = b
		return b.NextOffset() <= offset
	})
	return found, err
}

// Remove deletes one of a partition's objects.
func (s *Store) Remove(ctx context.Context, id ids.Partition, name string) error {
	return s.bucket.remove(ctx, s.folder(id)+name)
}
