package segment

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

const (
	// blockSize is the least that a read takes from the file and checks.
	blockSize = 128 << 10
	// writeBuffer gathers the small pieces of a table. Blocks bypass it.
	writeBuffer = 16 << 10
	// writeBack is how much of a table goes to the disk at a time, and so about
	// what a small append's sync can find queued before it.
	writeBack = 256 << 10
	// footerSize is that of the table format in use.
	footerSize = 53
)

// key is a batch's next offset, so that a seek finds the batch that holds an offset.
func key(buf *[8]byte, next ids.Offset) []byte {
	binary.BigEndian.PutUint64(buf[:], uint64(next))
	return buf[:]
}

// Append writes batches as one table at pos, and syncs it. Position 0 makes a new file.
func (d *Dir) Append(id ID, pos int64, extent Extent, runs ...record.Batches) (Table, error) {
	f, err := d.fs.OpenReadWrite(d.pathOf(id), vfs.WriteCategoryUnspecified)
	if err != nil {
		return Table{}, err
	}
	defer f.Close()
	buffered, ok := d.writers.Get().(*bufio.Writer)
	if !ok {
		buffered = bufio.NewWriterSize(nil, writeBuffer)
	}
	defer d.writers.Put(buffered)
	buffered.Reset(&pacedFile{f: f, pos: pos, pause: pos + writeBack})
	out := &sink{w: buffered}
	if err := writeTable(out, runs); err != nil {
		return Table{}, fmt.Errorf("write %s: %w", d.pathOf(id), err)
	}
	if err := f.SyncData(); err != nil {
		return Table{}, fmt.Errorf("%w: %s: %w", ErrSync, d.pathOf(id), err)
	}
	if pos == 0 {
		err = SyncDir(d.fs, d.path)
	}
	return Table{Extent: extent, Pos: pos, Size: out.size, FooterSum: crc32.ChecksumIEEE(out.last[:])}, err
}

func writeTable(out *sink, runs []record.Batches) error {
	w := sstable.NewWriter(out, sstable.WriterOptions{
		TableFormat:        sstable.TableFormatPebblev4,
		BlockSize:          blockSize,
		Compression:        sstable.NoCompression, // producers compress, and batches stay as sent
		DisableValueBlocks: true,
	})
	var buf [8]byte
	for _, run := range runs {
		for b := range run.All() {
			if err := w.Set(key(&buf, b.NextOffset()), b); err != nil {
				return errors.Join(err, w.Close())
			}
		}
	}
	return w.Close()
}

// sink is where an sstable writer puts a table.
type sink struct {
	w    *bufio.Writer
	size int64
	last [footerSize]byte
}

func (s *sink) Write(p []byte) error {
	s.size += int64(len(p))
	end := p[max(0, len(p)-footerSize):]
	copy(s.last[copy(s.last[:], s.last[len(end):]):], end)
	_, err := s.w.Write(p)
	return err
}

func (s *sink) Finish() error { return s.w.Flush() }
func (s *sink) Abort()        {}

// pacedFile hands a table to the disk piece by piece while it is being
// written. Left to the sync, it would all be queued at once.
type pacedFile struct {
	f          vfs.File
	pos, pause int64
}

func (w *pacedFile) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := w.f.WriteAt(p[written:][:min(int64(len(p)-written), w.pause-w.pos)], w.pos)
		if written, w.pos = written+n, w.pos+int64(n); err != nil {
			return written, err
		}
		if w.pos < w.pause {
			break
		}
		fullSync, err := w.f.SyncTo(w.pos)
		if err != nil {
			return written, fmt.Errorf("%w: %w", ErrSync, err)
		}
		if w.pause += writeBack; fullSync {
			w.pause = math.MaxInt64 // this file system has only the costly kind
		}
	}
	return written, nil
}
