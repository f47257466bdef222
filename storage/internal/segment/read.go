package segment

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// trailerSize takes in a table's index, properties and footer with one read.
const trailerSize = 2048

var (
	errFooter = errors.New("a table's footer does not match its checksum")
	errBlock  = errors.New("a block does not match its checksum")
)

// Scan shows visit the batches of a table that end above from, checked, until
// it returns false. A batch is valid only during the call.
func (d *Dir) Scan(id ID, t Table, from ids.Offset, visit func(record.Batch) bool) error {
	f, err := d.fs.Open(d.Path(id))
	if err != nil {
		return d.classify(id, err)
	}
	defer f.Close()
	var pool *block.BufferPool
	select {
	case pool = <-d.blockPools:
	default:
		pool = new(block.BufferPool)
		pool.Init(3) // It holds an index block, a data block and the next.
	}
	err = scan(&section{f: f, table: t}, pool, from, visit)
	select {
	case d.blockPools <- pool:
	default:
		pool.Release()
	}
	return d.classify(id, err)
}

func scan(s *section, pool *block.BufferPool, from ids.Offset, visit func(record.Batch) bool) error {
	if err := s.readTrailer(); err != nil {
		return err
	}
	r, err := sstable.NewReader(context.Background(), s, sstable.ReaderOptions{})
	if err != nil {
		return err
	}
	defer r.Close()
	it, err := r.NewPointIter(context.Background(), sstable.IterOptions{
		Env:            sstable.ReadEnv{Block: block.ReadEnv{BufferPool: pool}},
		ReaderProvider: sstable.MakeTrivialReaderProvider(r),
		BlobContext:    sstable.AssertNoBlobHandles,
	})
	if err != nil {
		return err
	}
	defer it.Close()
	var buf [8]byte
	for kv := it.SeekGE(key(&buf, from+1), 0); kv != nil; kv = it.Next() {
		value, _, err := kv.Value(nil)
		if err != nil {
			return err
		}
		// A truncation lowers the table's end and leaves the file as it is.
		b := record.Batch(value)
		if b.NextOffset() > s.table.Next {
			break
		}
		wantsMore := visit(b)
		if !wantsMore {
			break
		}
	}
	return it.Error()
}

// section shows one table of a file to an sstable reader.
type section struct {
	f       vfs.File
	table   Table
	trailer []byte
	buf     [trailerSize]byte
}

func (s *section) readTrailer() error {
	trailer := s.buf[:min(trailerSize, s.table.Size)]
	if err := s.read(trailer, s.table.Size-int64(len(trailer))); err != nil {
		return err
	}
	if crc32.ChecksumIEEE(trailer[max(0, len(trailer)-footerSize):]) != s.table.FooterSum {
		return errFooter
	}
	s.trailer = trailer
	return nil
}

// ReadAt checks a block before Pebble does. Pebble answers a mismatch by
// summing the block again for every bit that might have flipped, which takes
// minutes on a large batch.
func (s *section) ReadAt(_ context.Context, p []byte, off int64) error {
	if err := s.read(p, off); err != nil {
		return err
	}
	if isFooter := off+int64(len(p)) == s.table.Size; isFooter {
		return nil // The footer is no block, and has been checked.
	}
	body := max(len(p)-4, 0)
	sum := dbguard.PebbleChecksum(p[:body])
	if body == 0 || sum != binary.LittleEndian.Uint32(p[body:]) {
		return errBlock
	}
	return nil
}

// read fills p from the trailer if that holds it, and otherwise from the file.
func (s *section) read(p []byte, off int64) error {
	if off+int64(len(p)) > s.table.Size {
		return io.ErrUnexpectedEOF
	}
	if at := off - (s.table.Size - int64(len(s.trailer))); at >= 0 {
		copy(p, s.trailer[at:])
		return nil
	}
	n, err := s.f.ReadAt(p, s.table.Pos+off)
	if n == len(p) {
		return nil
	}
	return cmp.Or(err, io.ErrUnexpectedEOF)
}

func (s *section) Close() error { return nil }
func (s *section) Size() int64  { return s.table.Size }

func (s *section) NewReadHandle(objstorage.ReadBeforeSize) objstorage.ReadHandle {
	h := objstorage.MakeNoopReadHandle(s)
	return &h
}
