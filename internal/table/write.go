package table

import (
	"encoding/binary"
	"io"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Writer writes tables, one after another. It keeps no batch, and hands Out many small pieces.
type Writer struct {
	Out io.Writer

	err     error // It is the first that Out gave.
	size    int64 // So much of the table is written.
	batches uint64
	next    ids.Offset // The latest batch ends here.
	index   []byte     // These are the entries for the blocks that are complete.

	blockAt int64
	sum     uint32 // It is that of the open block so far.
	scratch []byte
}

// Add writes a batch, which must end above the one before it.
func (w *Writer) Add(b record.Batch) {
	held := w.size - w.blockAt
	if held > 0 && held+int64(len(b)) > BlockSize {
		w.endDataBlock()
	}
	w.next = b.NextOffset()
	w.batches++
	w.scratch = appendEntryHead(w.scratch[:0], 8+keyTrailer, 1+len(b))
	w.scratch = appendKey(w.scratch, w.next)
	w.scratch = append(w.scratch, inPlace)
	w.writeSummed(w.scratch)
	w.writeSummed(b)
}

// Finish ends the table, and returns its size and its FooterSum. The next Add begins another.
func (w *Writer) Finish() (size int64, footerSum uint32, err error) {
	if w.size > w.blockAt {
		w.endDataBlock()
	}
	w.writeSummed(w.index)
	index := w.endBlock()
	var value [2 * binary.MaxVarintLen64]byte
	properties := w.writeNamed("rocksdb.num.entries", binary.AppendUvarint(value[:0], w.batches))
	metaindex := w.writeNamed("rocksdb.properties", properties.appendTo(value[:0]))
	w.scratch = appendFooter(w.scratch[:0], metaindex, index)
	w.write(w.scratch)

	size, footerSum, err = w.size, FooterSum(w.scratch), w.err
	*w = Writer{Out: w.Out, index: w.index[:0], scratch: w.scratch}
	return size, footerSum, err
}

func appendEntryHead(dst []byte, keySize, valueSize int) []byte {
	dst = append(dst, 0) // The key shares no bytes with the one before it.
	dst = binary.AppendUvarint(dst, uint64(keySize))
	return binary.AppendUvarint(dst, uint64(valueSize))
}

func (w *Writer) endDataBlock() {
	block := w.endBlock()
	w.scratch = block.appendTo(w.scratch[:0])
	w.index = appendEntryHead(w.index, 8+keyTrailer, len(w.scratch))
	w.index = appendKey(w.index, w.next)
	w.index = append(w.index, w.scratch...)
}

// writeNamed writes a block of one entry.
func (w *Writer) writeNamed(name string, value []byte) Span {
	w.scratch = appendEntryHead(w.scratch[:0], len(name), len(value))
	w.scratch = append(w.scratch, name...)
	w.scratch = append(w.scratch, value...)
	w.writeSummed(w.scratch)
	return w.endBlock()
}

func (w *Writer) endBlock() Span {
	// A search begins at position 0, that is the only such position, and the block is not compressed.
	w.scratch = append(w.scratch[:0], 0, 0, 0, 0, 1, 0, 0, 0, 0)
	sum := mask(extendSum(w.sum, w.scratch))
	w.scratch = binary.LittleEndian.AppendUint32(w.scratch, sum)
	w.write(w.scratch)
	block := Span{Pos: w.blockAt, Size: w.size - w.blockAt}
	w.blockAt = w.size
	w.sum = 0
	return block
}

func (w *Writer) writeSummed(p []byte) {
	w.sum = extendSum(w.sum, p)
	w.write(p)
}

func (w *Writer) write(p []byte) {
	w.size += int64(len(p))
	if w.err == nil {
		_, w.err = w.Out.Write(p)
	}
}
