package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/pages"
)

const (
	// blockSize is the least that a read takes from the file and checks.
	blockSize = 128 << 10
	// pieceSize is how much of a table goes to the disk at a time.
	pieceSize = 1 << 20
	// footerSize is that of the table format in use.
	footerSize = 53
)

// key is a batch's next offset, so that a seek finds the batch that holds an offset.
func key(buf *[8]byte, next ids.Offset) []byte {
	binary.BigEndian.PutUint64(buf[:], uint64(next))
	return buf[:]
}

// Use says whether a table is likely to be read soon.
type Use bool

// A cold table goes to the disk past the page cache, which takes a fraction of
// the CPU and leaves the cache to what is being read.
const Cold, Hot Use = false, true

// Append writes batches as one table at pos, and syncs it. Position 0 makes a new file.
func (d *Dir) Append(id ID, pos int64, use Use, extent Extent, pieces ...record.Batches) (Table, error) {
	f, err := d.fs.OpenReadWrite(d.Path(id), vfs.WriteCategoryUnspecified)
	if err != nil {
		return Table{}, err
	}
	defer f.Close()
	piece := <-d.pieces()
	out := &sink{w: pages.NewWriter(f, pos, piece, use == Cold)}
	err = writeTable(out, pieces)
	d.pieces() <- piece
	if errors.Is(err, syscall.EIO) {
		err = fmt.Errorf("%w: %w", dbguard.ErrSync, err) // A direct write meets the failure that would otherwise hit the sync.
	}
	if err != nil {
		return Table{}, fmt.Errorf("write %s: %w", d.Path(id), err)
	}
	if err := f.SyncData(); err != nil {
		return Table{}, fmt.Errorf("%w: %s: %w", dbguard.ErrSync, d.Path(id), err)
	}
	if pos == 0 {
		err = dbguard.SyncDir(d.fs, d.path)
	}
	return Table{Extent: extent, Pos: pos, Size: out.size, FooterSum: crc32.ChecksumIEEE(out.last[:])}, err
}

func writeTable(out *sink, pieces []record.Batches) error {
	w := sstable.NewWriter(out, sstable.WriterOptions{
		TableFormat:        sstable.TableFormatPebblev4,
		BlockSize:          blockSize,
		Compression:        sstable.NoCompression, // Producers compress, and batches stay as sent.
		DisableValueBlocks: true,
	})
	var buf [8]byte
	for _, piece := range pieces {
		for b := range piece.All() {
			if err := w.Set(key(&buf, b.NextOffset()), b); err != nil {
				return errors.Join(err, w.Close())
			}
		}
	}
	return w.Close()
}

// sink is where an sstable writer puts a table.
type sink struct {
	w    *pages.Writer
	size int64
	last [footerSize]byte // These are the latest bytes, which in the end are the footer.
}

func (s *sink) Write(p []byte) error {
	s.size += int64(len(p))
	end := p[max(0, len(p)-footerSize):]
	kept := copy(s.last[:], s.last[len(end):])
	copy(s.last[kept:], end)
	_, err := s.w.Write(p)
	return err
}

func (s *sink) Finish() error {
	_, err := s.w.Flush(0)
	return err
}

func (s *sink) Abort() {}

// newPieces returns the memory through which all tables are written. It bounds
// what a small append's sync can find queued before it at the disk.
func newPieces() chan []byte {
	pieces := make(chan []byte, pages.HugeSize/pieceSize)
	for piece := range slices.Chunk(pages.Huge(), pieceSize) {
		pieces <- piece
	}
	return pieces
}
