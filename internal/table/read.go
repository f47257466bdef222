package table

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

func malformed(cause string) error { return fmt.Errorf("%w: %s", ErrMalformed, cause) }

// Trailer says where the blocks lie that follow a table's data.
type Trailer struct{ index, properties, metaindex Span }

// ReadFooter takes the last bytes of a table of some size.
func ReadFooter(end []byte, size int64) (Trailer, error) {
	if len(end) < FooterSize {
		return Trailer{}, malformed("it is shorter than a footer")
	}
	footer := end[len(end)-FooterSize:]
	in := fields{rest: footer[1:]}
	var t Trailer
	t.metaindex = in.span()
	t.index = in.span()
	t.properties = Span{Pos: t.index.End(), Size: t.metaindex.Pos - t.index.End()}
	fits := !in.bad && t.properties.Size > 0 && t.metaindex.End() == size-FooterSize
	var again [FooterSize]byte
	if !fits || !bytes.Equal(footer, appendFooter(again[:0], t.metaindex, t.index)) {
		return Trailer{}, malformed("its footer does not fit it")
	}
	return t, nil
}

// Pos is where the trailer begins.
func (t Trailer) Pos() int64 { return t.index.Pos }

// Blocks checks the last bytes of a table, which must reach back to Pos. It appends to dst the
// data blocks from the first that may have a batch which ends above an offset.
func (t Trailer) Blocks(dst []Span, end []byte, above ids.Offset) ([]Span, error) {
	endAt := t.metaindex.End() + FooterSize - int64(len(end))
	bytesOf := func(s Span) []byte { return end[s.Pos-endAt:][:s.Size] }
	for _, s := range []Span{t.properties, t.metaindex} {
		if _, err := entriesOf(bytesOf(s)); err != nil {
			return nil, err
		}
	}
	in, err := entriesOf(bytesOf(t.index))
	if err != nil {
		return nil, err
	}
	var sought [8]byte
	binary.BigEndian.PutUint64(sought[:], uint64(above+1))
	var at int64
	for len(in.rest) > 0 {
		// The key is no lower than any in its block. Pebble shortens it, but shares none of its bytes.
		shared, key, value := in.entry()
		handle := fields{rest: value}
		block := handle.span()
		if in.bad || handle.bad || shared > 0 || len(key) < keyTrailer || block.Pos != at {
			return nil, malformed("an entry of its index cannot be read")
		}
		at = block.End()
		if bytes.Compare(key[:len(key)-keyTrailer], sought[:]) >= 0 {
			dst = append(dst, block)
		}
	}
	if at != t.index.Pos {
		return nil, malformed("its index does not cover its data")
	}
	return dst, nil
}

// ScanBlock checks a data block, and shows visit its batches until it returns false. It reports whether visit wants more.
func ScanBlock(block []byte, visit func(record.Batch) bool) (more bool, err error) {
	in, err := entriesOf(block)
	if err != nil {
		return false, err
	}
	for len(in.rest) > 0 {
		_, _, value := in.entry()
		if in.bad || len(value) == 0 || !record.Framed(value[1:]) {
			return false, malformed("an entry is not a batch")
		}
		if !visit(record.Batch(value[1:])) {
			return false, nil
		}
	}
	return true, nil
}

// Whole is a table in memory, of which every byte has been checked.
type Whole struct {
	Bytes []byte
	// Batches lie in Bytes, and their offsets rise.
	Batches []record.Batch
}

// Check takes a table from a disk or a peer. The result points into it.
func Check(table []byte) (Whole, error) {
	trailer, err := ReadFooter(table, int64(len(table)))
	if err != nil {
		return Whole{}, err
	}
	blocks, err := trailer.Blocks(nil, table, ids.NoOffset)
	if err != nil {
		return Whole{}, err
	}
	w := Whole{Bytes: table}
	var next ids.Offset
	for _, block := range blocks {
		rising, err := ScanBlock(table[block.Pos:block.End()], func(b record.Batch) bool {
			follows := b.BaseOffset() >= next && b.NextOffset() > b.BaseOffset()
			next = b.NextOffset()
			w.Batches = append(w.Batches, b)
			return follows
		})
		if err != nil {
			return Whole{}, err
		}
		if !rising {
			return Whole{}, malformed("its offsets do not rise")
		}
	}
	return w, nil
}

// entriesOf checks a block.
func entriesOf(block []byte) (fields, error) {
	if len(block) < 4+blockTrailer {
		return fields{}, malformed("a block is too short")
	}
	summed := len(block) - 4
	if Checksum(block[:summed]) != binary.LittleEndian.Uint32(block[summed:]) {
		return fields{}, malformed("a block does not match its checksum")
	}
	countAt := len(block) - blockTrailer - 4
	searchPositions := int64(binary.LittleEndian.Uint32(block[countAt:]))
	end := int64(countAt) - 4*searchPositions
	if compressed := block[summed-1] != 0; compressed || end < 0 {
		return fields{}, malformed("a block is of another format")
	}
	return fields{rest: block[:end]}, nil
}

// fields reads the entries of a block. Once it is bad, what it returns means nothing.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) number() int64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 || n > math.MaxUint32 {
		f.bad = true
		return 0
	}
	f.rest = f.rest[size:]
	return int64(n)
}

func (f *fields) bytes(n int64) []byte {
	if n > int64(len(f.rest)) {
		f.bad = true
		return nil
	}
	taken := f.rest[:n:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) span() Span {
	pos := f.number()
	return Span{Pos: pos, Size: f.number() + blockTrailer}
}

// entry returns how many bytes a key shares with the one before it, its other bytes, and its value.
func (f *fields) entry() (shared int64, key, value []byte) {
	shared = f.number()
	keySize := f.number()
	valueSize := f.number()
	key = f.bytes(keySize)
	return shared, key, f.bytes(valueSize)
}
