package record

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"testing"
)

// hello is the one record of a batch.
const hello = "16000000010a68656c6c6f00"

func packed(t *testing.T, codec Codec, hexBytes string) Batch {
	raw, err := hex.DecodeString(hexBytes)
	if err != nil {
		t.Fatal(err)
	}
	b := slices.Concat(Build([]Record{{Value: []byte("hello")}})[:HeaderSize], raw)
	b[atAttributes+1] |= byte(codec)
	b.seal()
	return b
}

func TestLZ4IsTakenOnlyAsJavaReadsIt(t *testing.T) {
	// python-lz4 wrote both frames.
	const (
		linked      = "04224d184040c00c00008016000000010a68656c6c6f0000000000"
		independent = "04224d187c400c00000000000000ea0c00008016000000010a68656c6c6f00147701a600000000147701a6"
	)
	if _, err := Validate(packed(t, LZ4, independent), Rules{}); err != nil {
		t.Errorf("independent blocks, with every optional field: %v", err)
	}
	if _, err := Validate(packed(t, LZ4, linked), Rules{}); !errors.Is(err, ErrInvalid) {
		t.Errorf("linked blocks: %v", err)
	}
	const skippable = "502a4d1800000000"
	for _, frames := range []string{skippable + independent, independent + skippable} {
		if _, err := Validate(packed(t, LZ4, frames), Rules{}); !errors.Is(err, ErrInvalid) {
			t.Errorf("two frames: %v", err)
		}
	}
	// Compaction must still read what an earlier release has stored.
	if got := recordsOf(t, packed(t, LZ4, linked)); string(got[0].Value) != "hello" {
		t.Errorf("a stored batch with linked blocks holds %+v", got)
	}
}

func TestZstdIsBoundedByItsOutputAndNotItsWindow(t *testing.T) {
	// A window of 128 MiB and no content size, as a stream at level 22 begins.
	const header = "28b52ffd" + "00" + "88"
	if _, err := Validate(packed(t, Zstd, header+"610000"+hello), Rules{}); err != nil {
		t.Errorf("one short record: %v", err)
	}
	if _, err := Validate(packed(t, Zstd, "28b52ffd0089610000"+hello), Rules{}); err == nil {
		t.Error("a window that consumers refuse is accepted")
	}
	const run, lastRun = "02001000", "03001000" // 128 KiB of zeros each
	bomb := header + string(bytes.Repeat([]byte(run), MaxDecompressed>>17)) + lastRun
	if _, err := Validate(packed(t, Zstd, bomb), Rules{}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("more than the limit: %v", err)
	}
	for _, size := range []int{64 << 10, 300 << 10, 5 << 20} {
		b, err := Build([]Record{{Value: bytes.Repeat([]byte("abc"), size/3)}}).Compress(Zstd)
		if err != nil {
			t.Fatal(err)
		}
		if got := recordsOf(t, b); len(got[0].Value) != size/3*3 {
			t.Errorf("%d bytes of %d", len(got[0].Value), size)
		}
	}
}
