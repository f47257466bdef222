package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"pgregory.net/rapid"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

func batchAt(offset ids.Offset, size int) record.Batch {
	b := record.Build([]record.Record{{Value: bytes.Repeat([]byte{byte(offset)}, size)}})
	b.Stamp(offset, 4)
	return b
}

// drawBatches leaves gaps that carry into the higher bytes of a key, where Pebble shortens the keys of its index.
func drawBatches(t *rapid.T) (batches []record.Batch) {
	var next ids.Offset
	for range rapid.IntRange(0, 40).Draw(t, "batches") {
		next += rapid.SampledFrom([]ids.Offset{0, 0, 1, 250, 70_000, 1 << 33}).Draw(t, "gap")
		batches = append(batches, batchAt(next, rapid.SampledFrom([]int{0, 100, 20_000, BlockSize + 1}).Draw(t, "size")))
		next++
	}
	return batches
}

func write(batches []record.Batch) []byte {
	var out bytes.Buffer
	w := Writer{Out: &out}
	for _, b := range batches {
		w.Add(b)
	}
	size, sum, err := w.Finish()
	if err != nil || size != int64(out.Len()) || sum != FooterSum(out.Bytes()) {
		panic("Finish does not describe its table")
	}
	return out.Bytes()
}

func keyOf(next ids.Offset) []byte { return binary.BigEndian.AppendUint64(nil, uint64(next)) }

// writeWithPebble has the options of release 39cfd5a.
func writeWithPebble(t *rapid.T, batches []record.Batch) []byte {
	out := new(objstorage.MemObj)
	w := sstable.NewWriter(out, sstable.WriterOptions{
		TableFormat: sstable.TableFormatPebblev4, BlockSize: BlockSize, Compression: sstable.NoCompression, DisableValueBlocks: true,
	})
	for _, b := range batches {
		must(t, w.Set(keyOf(b.NextOffset()), b))
	}
	must(t, w.Close())
	return out.Data()
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(a, b []record.Batch) bool {
	return slices.EqualFunc(a, b, func(x, y record.Batch) bool { return bytes.Equal(x, y) })
}

func TestPebbleReadsWhatIsWrittenHere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batches := drawBatches(t)
		r, err := sstable.NewMemReader(write(batches), sstable.ReaderOptions{})
		must(t, err)
		defer r.Close()
		must(t, r.ValidateBlockChecksums())
		it, err := r.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
		must(t, err)
		defer it.Close()
		first := rapid.IntRange(0, len(batches)).Draw(t, "first")
		sought := ids.Offset(1 << 50)
		if first < len(batches) {
			sought = batches[first].NextOffset()
		}
		var got []record.Batch
		for kv := it.SeekGE(keyOf(sought), 0); kv != nil; kv = it.Next() {
			value, _, err := kv.Value(nil)
			must(t, err)
			got = append(got, bytes.Clone(value))
		}
		must(t, it.Error())
		if !same(got, batches[first:]) {
			t.Fatalf("Pebble reads %d batches of %d", len(got), len(batches)-first)
		}
	})
}

func TestTablesOfEitherWriterAreRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batches := drawBatches(t)
		for _, table := range [][]byte{write(batches), writeWithPebble(t, batches)} {
			whole, err := Check(table)
			must(t, err)
			if !same(whole.Batches, batches) {
				t.Fatalf("%d batches of %d", len(whole.Batches), len(batches))
			}
			for _, b := range batches {
				checkSeek(t, table, b)
			}
		}
	})
}

// checkSeek wants a batch in the first block that its offset leads to.
func checkSeek(t *rapid.T, table []byte, want record.Batch) {
	trailer, err := ReadFooter(table, int64(len(table)))
	must(t, err)
	blocks, err := trailer.Blocks(nil, table[trailer.Pos():], want.BaseOffset())
	must(t, err)
	missed, err := ScanBlock(table[blocks[0].Pos:blocks[0].End()], func(b record.Batch) bool { return !bytes.Equal(b, want) })
	if missed || err != nil {
		t.Fatalf("offset %d is not in its block: %v", want.BaseOffset(), err)
	}
}

func TestEveryFlippedBitIsFound(t *testing.T) {
	table := write([]record.Batch{batchAt(0, 5), batchAt(1, 5)})
	for bit := range 8 * len(table) {
		table[bit/8] ^= 1 << (bit % 8)
		if _, err := Check(table); !errors.Is(err, ErrMalformed) {
			t.Fatalf("byte %d of %d: %v", bit/8, len(table), err)
		}
		table[bit/8] ^= 1 << (bit % 8)
	}
}

func TestSoundChecksumsDoNotVouchForWhatIsNoLog(t *testing.T) {
	for name, batches := range map[string][]record.Batch{
		"offsets that go back":  {batchAt(5, 1), batchAt(4, 1)},
		"a batch that is short": {batchAt(0, 10)[:record.HeaderSize+1]},
	} {
		if _, err := Check(write(batches)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// FuzzScanBlock gives its input a sound checksum, as a peer could.
func FuzzScanBlock(f *testing.F) {
	table := write([]record.Batch{batchAt(0, 5)})
	trailer, err := ReadFooter(table, int64(len(table)))
	must(f, err)
	f.Add(table[:trailer.Pos()-4])
	f.Fuzz(func(t *testing.T, block []byte) {
		block = binary.LittleEndian.AppendUint32(slices.Clip(block), Checksum(block))
		_, _ = ScanBlock(block, func(b record.Batch) bool {
			if len(record.Batches(b).First()) != len(b) {
				t.Fatalf("an entry of %d bytes passes for a batch", len(b))
			}
			return true
		})
	})
}
