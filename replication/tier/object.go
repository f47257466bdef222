package tier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

const (
	format = 1
	// BlockBytes is about how much one read from the store brings.
	BlockBytes = 1 << 20
	// fanOut is how many objects of one depth are folded into one of the next.
	// A week of uploads every 30 s is then about 30 entries in the metadata.
	fanOut = 16
)

// ErrDamaged means that an object is not what was written.
var ErrDamaged = errors.New("a stored object is damaged")

// index is the JSON at the end of an object. Before it are the blocks, each a row of batches.
type index struct {
	Format   int               `json:"format"`
	Blocks   []block           `json:"blocks,omitempty"`
	Children []metadata.Object `json:"children,omitempty"`
	// Written repeats metadata.Object.Written, for an object that has to be listed again.
	Written int64 `json:"written,omitempty"`
	// Checkpoint is what a log needs to go on from the object's end.
	Checkpoint logstate.Checkpoint `json:"checkpoint,omitzero"`
}

type block struct {
	metadata.Extent
	metadata.Range
	// Aborts are those that overlap the block, sorted by First.
	Aborts []logstate.Abort `json:"aborts,omitempty"`
	// Arrived is when the last of its records reached the cluster, for a restore. Older releases leave it out.
	Arrived int64 `json:"arrived,omitempty"`
}

func rangeOf(at int, data []byte) metadata.Range {
	return metadata.Range{At: int64(at), Size: int64(len(data)), CRC: crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))}
}

func join(a, b metadata.Extent) metadata.Extent {
	return metadata.Extent{From: a.From, Next: b.Next, Bytes: a.Bytes + b.Bytes, MaxTime: max(a.MaxTime, b.MaxTime)}
}

// Segment is an object that is being put together.
type Segment struct {
	data   []byte
	blocks []block
	// arrived is when the last of its records reached the cluster, in Unix milliseconds.
	arrived int64
}

// NewSegment returns one with room for so many bytes of batches.
func NewSegment(bytes int64) *Segment { return &Segment{data: make([]byte, 0, bytes+2*BlockBytes)} }

// Room is a buffer to read the next chunk into, which saves Add a copy.
func (g *Segment) Room() []byte { return g.data[len(g.data):] }

// Bytes is the size of its batches.
func (g *Segment) Bytes() int64 { return int64(len(g.data)) }

// Add takes the log's next chunk as a block.
func (g *Segment) Add(c logstate.Decided) {
	e := metadata.Extent{From: c.From, Next: c.Next, Bytes: int64(len(c.Batches)), MaxTime: record.NoTimestamp}
	for b := range c.Batches.All() {
		e.MaxTime = max(e.MaxTime, b.MaxTimestamp())
	}
	g.blocks = append(g.blocks, block{Extent: e, Range: rangeOf(len(g.data), c.Batches), Aborts: c.Aborts, Arrived: c.Arrived})
	g.data = append(g.data, c.Batches...)
	g.arrived = max(g.arrived, c.Arrived)
}

// Upload stores a segment that follows what p has uploaded, and returns the
// object for metadata.Archive: the segment, or one that lists it with the latest others.
func (s *Store) Upload(ctx context.Context, p *metadata.Partition, g *Segment, end logstate.Checkpoint) (metadata.Object, error) {
	ix := index{Blocks: g.blocks, Written: g.arrived, Checkpoint: end}
	o, err := s.write(ctx, p, metadata.Object{Extent: extentOf(g.blocks), Written: g.arrived}, g.data, ix)
	if err != nil {
		return o, err
	}
	return s.Fold(ctx, p, o)
}

func extentOf(blocks []block) metadata.Extent {
	e := blocks[0].Extent
	for _, b := range blocks[1:] {
		e = join(e, b.Extent)
	}
	return e
}

// Fold returns the object for metadata.Archive that adds o, which is in the store, to what p has uploaded.
func (s *Store) Fold(ctx context.Context, p *metadata.Partition, o metadata.Object) (_ metadata.Object, err error) {
	var earlier []metadata.Object
	if p.Uploaded() == o.From {
		earlier = p.Objects()
	}
	for err == nil && len(earlier) >= fanOut-1 && earlier[len(earlier)-fanOut+1].Depth == o.Depth {
		children := append(slices.Clone(earlier[len(earlier)-fanOut+1:]), o)
		parent := metadata.Object{Depth: o.Depth + 1, Extent: children[0].Extent, Written: children[0].Written}
		for _, child := range children[1:] {
			parent.Extent = join(parent.Extent, child.Extent)
			parent.Written = max(parent.Written, child.Written)
		}
		earlier = earlier[:len(earlier)-fanOut+1]
		o, err = s.write(ctx, p, parent, nil, index{Children: children})
	}
	if err == nil {
		err = s.Recognize(ctx) // Otherwise the object may be where no other node will look.
	}
	return o, err
}

// write stores an object, and reads its end back.
func (s *Store) write(ctx context.Context, p *metadata.Partition, o metadata.Object, data []byte, ix index) (metadata.Object, error) {
	ix.Format = format
	encoded, err := json.Marshal(ix)
	if err != nil {
		return o, err
	}
	o.Name = newName(p.Uploaded())
	o.Index = rangeOf(len(data), encoded)
	key := s.folder(p.ID) + o.Name
	if err := s.bucket.put(ctx, key, append(data, encoded...)); err != nil {
		return o, err
	}
	_, err = s.fetch(ctx, key, o.Index)
	return o, err
}

func (s *Store) fetch(ctx context.Context, key string, r metadata.Range) ([]byte, error) {
	data := make([]byte, r.Size)
	if r.Size == 0 {
		return data, nil
	}
	if err := s.bucket.get(ctx, key, r.At, data); err != nil {
		return nil, err
	}
	if rangeOf(int(r.At), data) != r {
		return nil, fmt.Errorf("%w: %s, in the block at byte %d", ErrDamaged, key, r.At)
	}
	return data, nil
}

// load reads a part of an object through the cache.
func (s *Store) load(ctx context.Context, id ids.Partition, name string, r metadata.Range) *entry {
	p := piece{s.folder(id) + name, r}
	return s.cache.load(ctx, p, s.fetcher(p))
}

// readAhead starts to load a part of an object, if that is in nobody's way.
func (s *Store) readAhead(id ids.Partition, name string, r metadata.Range) {
	p := piece{s.folder(id) + name, r}
	s.cache.loadIfIdle(p, s.fetcher(p))
}

func (s *Store) fetcher(p piece) fetcher {
	return func(ctx context.Context) ([]byte, error) {
		data, err := s.fetch(ctx, p.key, p.Range)
		if err != nil && ctx.Err() == nil && s.OnFailure != nil {
			s.OnFailure(err)
		}
		return data, err
	}
}

func (s *Store) index(ctx context.Context, id ids.Partition, o metadata.Object) (ix index, err error) {
	encoded, err := s.load(ctx, id, o.Name, o.Index).wait(ctx)
	if err == nil {
		err = json.Unmarshal(encoded, &ix)
	}
	if ix.Format > format {
		err = fmt.Errorf("object %s was written by a newer ebb: format %d, and this one reads %d", o.Name, ix.Format, format)
	}
	return ix, err
}
