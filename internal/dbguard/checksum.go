package dbguard

import "hash/crc32"

// checksum extends a CRC-32C.
func checksum(sum uint32, p []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), p)
}
