package segment

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/table"
	"github.com/ebb/ebb/storage/internal/pages"
)

// pieceSize is how much goes to the disk at a time.
const pieceSize = 1 << 20

// Use says how a file is laid out, and whether it is likely to be read soon.
type Use int

const (
	// Cold tables go to the disk past the page cache, which takes a fraction of the CPU and leaves the cache to what is being read.
	Cold Use = iota
	// Hot tables stay in the page cache.
	Hot
	// Packed tables are hot, and only the first of a write begins at a page.
	Packed
)

// Append writes tables from pos on, and syncs them. Position 0 makes a new file.
func (d *Dir) Append(id ID, pos int64, use Use, contents []Content) ([]Table, error) {
	f, err := d.fs.OpenReadWrite(d.Path(id), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	piece := <-d.pieces()
	tables, err := writeTables(pages.NewWriter(f, pos, piece, use == Cold), use, contents)
	d.pieces() <- piece
	if errors.Is(err, syscall.EIO) {
		err = fmt.Errorf("%w: %w", dbguard.ErrSync, err) // A direct write meets the failure that would otherwise hit the sync.
	}
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", d.Path(id), err)
	}
	if err := f.SyncData(); err != nil {
		return nil, fmt.Errorf("%w: %s: %w", dbguard.ErrSync, d.Path(id), err)
	}
	if pos == 0 {
		err = dbguard.SyncDir(d.fs, d.path)
	}
	return tables, err
}

func writeTables(out *pages.Writer, use Use, contents []Content) ([]Table, error) {
	tables := make([]Table, len(contents))
	builder := table.Writer{Out: out}
	for i, c := range contents {
		if use != Packed {
			out.EndPage()
		}
		t := Table{Extent: c.Extent, Pos: out.End()}
		var err error
		t.Size, t.FooterSum, err = c.write(&builder)
		if err != nil {
			return nil, err
		}
		tables[i] = t
	}
	_, err := out.Flush(0)
	return tables, err
}

func (c *Content) write(builder *table.Writer) (size int64, footerSum uint32, err error) {
	if c.whole != nil {
		_, err := builder.Out.Write(c.whole)
		return int64(len(c.whole)), table.FooterSum(c.whole), err
	}
	for _, b := range c.batches {
		builder.Add(b)
	}
	return builder.Finish()
}

// newPieces returns the memory through which all tables are written. It bounds
// what a small append's sync can find queued before it at the disk.
func newPieces() chan []byte {
	pieces := make(chan []byte, pages.HugeSize/pieceSize)
	for piece := range slices.Chunk(pages.Huge(), pieceSize) {
		pieces <- piece
	}
	return pieces
}
