package record

import (
	"encoding/binary"
	"errors"
	"io"
)

// These are parts of the LZ4 frame format.
const (
	lz4Magic = 0x184D2204

	// These are bits of the FLG byte.
	lz4Independent     = 0x20
	lz4BlockChecksums  = 0x10
	lz4ContentSize     = 0x08
	lz4ContentChecksum = 0x04
	// The others are the version, a reserved bit and the flag for a dictionary.
	lz4Others   = 0xC3
	lz4Version1 = 0x40
	// lz4Reserved are bits of the BD byte.
	lz4Reserved = 0x8F

	// lz4Stored marks, in its size field, a block that is not compressed.
	lz4Stored = 1 << 31
)

// checkLZ4 refuses what the library here reads and Kafka's Java client does not:
// that takes exactly one frame, of independent blocks and without a dictionary.
// A consumer could never get past any other batch.
func checkLZ4(src []byte) error {
	c := cursor{rest: src}
	head := c.take(7) // These are the magic, FLG, BD, and the first byte of what follows them.
	if c.bad || binary.LittleEndian.Uint32(head) != lz4Magic {
		return errors.New("it is not in the frame format")
	}
	flags := head[4]
	switch {
	case flags&lz4Independent == 0:
		return errors.New("its blocks are linked, and Kafka's clients read only independent ones")
	case flags&lz4Others != lz4Version1, head[5]&lz4Reserved != 0:
		return errors.New("it needs a dictionary, or a later version of the format")
	}
	skipIf := func(flag byte, n int64) {
		if flags&flag != 0 {
			c.take(n)
		}
	}
	skipIf(lz4ContentSize, 8)
	for {
		field := c.take(4)
		if c.bad {
			return io.ErrUnexpectedEOF
		}
		size := binary.LittleEndian.Uint32(field) &^ lz4Stored
		if size == 0 {
			break
		}
		c.take(int64(size))
		skipIf(lz4BlockChecksums, 4)
	}
	skipIf(lz4ContentChecksum, 4)
	if len(c.rest) > 0 {
		return errors.New("bytes follow the end of its frame")
	}
	return nil
}
