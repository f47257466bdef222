package segment

import (
	"cmp"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/table"
	"github.com/ebb/ebb/storage/internal/pages"
)

// trailerSize takes in the index, properties and footer of most tables with one read.
const trailerSize = 2048

var errFooter = fmt.Errorf("%w: its footer does not match its checksum", table.ErrMalformed)

// Reader reads the tables of one file. It must be closed.
type Reader struct {
	dir *Dir
	id  ID
	f   vfs.File

	// held is the bytes of the file from heldAt on that were read last.
	held   []byte
	heldAt int64
	blocks []table.Span
}

// Open returns a reader of a file.
func (d *Dir) Open(id ID) (*Reader, error) {
	f, err := d.fs.Open(d.Path(id))
	if err != nil {
		return nil, d.classify(id, err)
	}
	return &Reader{dir: d, id: id, f: f}, nil
}

// Close lets go of the file, and of the batches that Scan has shown.
func (r *Reader) Close() {
	buffer.Put(r.held)
	_ = r.f.Close() // Nothing was written.
}

// ReadAhead has the system fetch tables into the page cache, and does not wait for them.
// If the last is there, it takes the others to be there too.
func (r *Reader) ReadAhead(tables []Table) {
	if len(tables) == 0 || !pages.Uncached(r.f, tables[len(tables)-1].Pos) {
		return
	}
	for len(tables) > 0 {
		from, end := tables[0].Pos, tables[0].End()
		for len(tables) > 0 && tables[0].Pos <= end {
			end = tables[0].End()
			tables = tables[1:]
		}
		_ = r.f.Prefetch(from, end-from) // It is only advice.
	}
}

// Whole reads a table for a copy, and checks it. That leaves the page cache to what consumers read. The caller releases the memory.
func (r *Reader) Whole(t Table) (table.Whole, *buffer.Shared, error) {
	room := int(t.End() - t.Pos)
	memory := r.dir.memoryFor(room)
	whole, err := r.readWhole(memory.Bytes[:room], t)
	if err != nil {
		memory.Release()
		return table.Whole{}, nil, r.dir.classify(r.id, err)
	}
	return whole, memory, nil
}

func (r *Reader) readWhole(dst []byte, t Table) (table.Whole, error) {
	n, err := pages.ReadAt(r.f, dst, t.Pos)
	if int64(n) < t.Size {
		return table.Whole{}, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	dst = dst[:t.Size]
	if table.FooterSum(dst) != t.FooterSum {
		return table.Whole{}, errFooter
	}
	return table.Check(dst)
}

// memoryFor returns a huge page if n bytes are worth one, since a device fills that much faster than scattered pages.
func (d *Dir) memoryFor(n int) *buffer.Shared {
	if n > pages.HugeSize || n < pages.HugeSize/8 {
		return buffer.Share(n)
	}
	page, ok := d.hugePages.Get().(*[]byte)
	if !ok {
		page = new(pages.Huge())
	}
	return buffer.Wrap(*page, func([]byte) { d.hugePages.Put(page) })
}

// Scan shows visit the batches of a table that end above from, checked, until it returns false.
// A batch is valid only during the call. Wanted is about how many bytes visit will take.
func (r *Reader) Scan(t Table, from ids.Offset, wanted int64, visit func(record.Batch) bool) error {
	return r.dir.classify(r.id, r.scan(t, from, wanted, visit))
}

func (r *Reader) scan(t Table, from ids.Offset, wanted int64, visit func(record.Batch) bool) error {
	// One read from front to back costs least, and the system then reads ahead by itself.
	mostIsWanted := min(wanted, t.BytesFrom(from)) >= t.Bytes/2
	first := min(trailerSize, t.Size)
	if mostIsWanted || t.Size <= table.BlockSize {
		first = t.Size
	}
	if err := r.findBlocks(t, from, first); err != nil {
		return err
	}
	show := func(b record.Batch) bool {
		// A truncation lowers the table's end and leaves the file as it is.
		return b.NextOffset() <= from || b.NextOffset() <= t.Next && visit(b)
	}
	for _, span := range r.blocks {
		block, err := r.bytes(t.Pos+span.Pos, span.Size)
		if err != nil {
			return err
		}
		more, err := table.ScanBlock(block, show)
		if !more {
			return err
		}
	}
	return nil
}

// findBlocks lists those that may have a batch above from. It begins by reading so many of the table's last bytes.
func (r *Reader) findBlocks(t Table, from ids.Offset, first int64) error {
	end, err := r.bytes(t.Pos+t.Size-first, first)
	if err != nil {
		return err
	}
	if table.FooterSum(end) != t.FooterSum {
		return errFooter
	}
	trailer, err := table.ReadFooter(end, t.Size)
	if err != nil {
		return err
	}
	end, err = r.bytes(t.Pos+trailer.Pos(), t.Size-trailer.Pos())
	if err != nil {
		return err
	}
	r.blocks, err = trailer.Blocks(r.blocks[:0], end, from)
	return err
}

// bytes returns a part of the file, which is valid until the next call. It reads it unless it is held.
func (r *Reader) bytes(pos, size int64) ([]byte, error) {
	if at := pos - r.heldAt; at >= 0 && at+size <= int64(len(r.held)) {
		return r.held[at:][:size], nil
	}
	if int64(cap(r.held)) < size {
		buffer.Put(r.held)
		r.held = buffer.Get(buffer.Coarse(int(max(size, table.BlockSize))))
	}
	r.held = r.held[:size]
	r.heldAt = pos
	if n, err := r.f.ReadAt(r.held, pos); n < len(r.held) {
		r.held = r.held[:0]
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	return r.held, nil
}
