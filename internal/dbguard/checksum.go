package dbguard

import (
	"hash/crc32"
	"math/bits"
)

// checksum extends a CRC-32C.
func checksum(sum uint32, p []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), p)
}

// PebbleChecksum is the checksum that Pebble stores with a chunk of a log or a block of a table. Its own code for it is internal.
func PebbleChecksum(p []byte) uint32 {
	const mask = 0xa282ead8
	return bits.RotateLeft32(checksum(0, p), -15) + mask
}
