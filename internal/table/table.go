// Package table writes and reads the sstables of which segments are made. It does no I/O.
//
// The format is Pebble's (TableFormatPebblev4, uncompressed), and tests hold the package to Pebble's own reader and writer.
// Those copy a batch three times and sum it twice. Here a batch goes from where it lies to the output, and is summed once.
//
//	data block ... | index block | properties block | metaindex block | footer
//
// A block is entries, the positions at which a search may begin, a byte for its compression, and a checksum.
// An entry of a data block is one batch. Its key is the offset after the batch, so that a seek finds the batch that holds an offset.
package table

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"

	"github.com/ebb/ebb/internal/ids"
)

// ErrMalformed says that bytes are not what was written as a table. It is returned wrapped, with the cause.
var ErrMalformed = errors.New("malformed table")

const (
	// BlockSize is the most that a data block holds, unless it has only one batch. A block is the least that can be checked.
	BlockSize = 128 << 10
	// FooterSize is that of the part which says where the index is.
	FooterSize = 53

	// A block ends in a byte for its compression, and its checksum.
	blockTrailer = 1 + 4
	// A key ends in Pebble's kind and sequence number.
	keyTrailer = 8
	kindSet    = 1
	// inPlace precedes the value of each entry of a data block.
	inPlace = 0

	checksumCRC32C = 1
	// footerEnd is the format's version and Pebble's magic number.
	footerEnd = "\x04\x00\x00\x00\xf0\x9f\xaa\xb3\xf0\x9f\xaa\xb3"
)

// Span is where a block lies in its table, with its trailer.
type Span struct{ Pos, Size int64 }

// End is where the next block begins.
func (s Span) End() int64 { return s.Pos + s.Size }

func (s Span) appendTo(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(s.Pos))
	return binary.AppendUvarint(dst, uint64(s.Size-blockTrailer))
}

func appendKey(dst []byte, next ids.Offset) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(next))
	return binary.LittleEndian.AppendUint64(dst, kindSet)
}

func appendFooter(dst []byte, metaindex, index Span) []byte {
	end := len(dst) + FooterSize - len(footerEnd)
	dst = append(dst, checksumCRC32C)
	dst = metaindex.appendTo(dst)
	dst = index.appendTo(dst)
	dst = append(dst, make([]byte, end-len(dst))...)
	return append(dst, footerEnd...)
}

// FooterSum covers the one part of a table that has no checksum of its own. It takes the table's last bytes.
func FooterSum(end []byte) uint32 { return crc32.ChecksumIEEE(end[max(0, len(end)-FooterSize):]) }

func extendSum(sum uint32, p []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), p)
}

// Checksum is the one that Pebble stores with a block of a table, and with a chunk of its log.
func Checksum(p []byte) uint32 { return mask(extendSum(0, p)) }

func mask(sum uint32) uint32 { return bits.RotateLeft32(sum, -15) + 0xa282ead8 }
