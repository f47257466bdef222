package checker

import (
	"encoding/binary"
	"math/bits"
	"time"
)

// MinValueSize is the size of the smallest value: its header.
const MinValueSize = 24

// Value is what a record says about itself. The rest of its bytes follow from
// these fields, so a reader can check every byte with no copy to compare with.
//
// The layout is a word that mixes the fields and the size, the three fields,
// noise that is seeded by that word, and Zeros zero bytes.
type Value struct {
	ID ID
	// Due is when the record was meant to be sent, on the writer's clock.
	Due time.Duration
	// Zeros is how many bytes at the end are left for a compressor to save.
	Zeros uint32
}

// Encode fills dst, which must hold at least MinValueSize + v.Zeros bytes.
func (v Value) Encode(dst []byte) {
	state := v.seed(len(dst))
	binary.LittleEndian.PutUint64(dst, state)
	// The fields are masked so that they do not compress either.
	binary.LittleEndian.PutUint64(dst[8:], (uint64(v.ID)<<32|uint64(v.Zeros))^noise(&state))
	binary.LittleEndian.PutUint64(dst[16:], uint64(v.Due)^noise(&state))
	end := len(dst) - int(v.Zeros)
	rest := dst[MinValueSize:end]
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.LittleEndian.PutUint64(rest, noise(&state))
	}
	for i := range rest {
		rest[i] = byte(noise(&state))
	}
	clear(dst[end:])
}

// Decode reports whether src is, byte for byte, a value that Encode wrote.
func Decode(src []byte) (Value, bool) {
	if len(src) < MinValueSize {
		return Value{}, false
	}
	seed := binary.LittleEndian.Uint64(src)
	state := seed
	word := binary.LittleEndian.Uint64(src[8:]) ^ noise(&state)
	v := Value{ID: ID(word >> 32), Zeros: uint32(word)}
	v.Due = time.Duration(binary.LittleEndian.Uint64(src[16:]) ^ noise(&state))
	if seed != v.seed(len(src)) || int(v.Zeros) > len(src)-MinValueSize {
		return Value{}, false
	}
	end := len(src) - int(v.Zeros)
	var wrong uint64
	rest := src[MinValueSize:end]
	for ; len(rest) >= 8; rest = rest[8:] {
		wrong |= binary.LittleEndian.Uint64(rest) ^ noise(&state)
	}
	for _, b := range rest {
		wrong |= uint64(b ^ byte(noise(&state)))
	}
	for _, b := range src[end:] {
		wrong |= uint64(b)
	}
	return v, wrong == 0
}

func (v Value) seed(size int) uint64 {
	state := uint64(v.ID)<<32 | uint64(v.Zeros)
	state = noise(&state) ^ uint64(v.Due)
	state = noise(&state) ^ uint64(size)
	return noise(&state)
}

// noise costs one multiplication a word, which keeps writing and checking
// gigabytes cheap beside the brokers that share the machine.
func noise(state *uint64) uint64 {
	*state += 0x9e3779b97f4a7c15
	high, low := bits.Mul64(*state, *state^0xd1b54a32d192ed03)
	return high ^ low
}
