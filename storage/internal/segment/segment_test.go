package segment

import (
	"bytes"
	"errors"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

func planOf(batches record.Batches, next ids.Offset, tableBytes int64) []Content {
	plan := Plan{TableBytes: tableBytes}
	plan.AddBatches(Extent{Next: next}, batches.All())
	return plan.Contents
}

func open(t *testing.T, d *Dir) *Reader {
	t.Helper()
	r, err := d.Open(1)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestNoFlippedBitIsServed(t *testing.T) {
	fs := vfs.NewMem()
	d := NewDir(fs, "/")
	var want record.Batches
	for i := range ids.Offset(3) {
		b := record.Build([]record.Record{{Value: []byte("value")}})
		b.Stamp(i, 4)
		want = append(want, b...)
	}
	tables, err := d.Append(1, 0, Cold, planOf(want, 3, 1<<20))
	if err != nil {
		t.Fatal(err)
	}
	table := tables[0]
	read := func() (got record.Batches, err error) {
		r := open(t, d)
		defer r.Close()
		_, memory, wholeErr := r.Whole(table)
		memory.Release()
		defer func() {
			if errors.Is(wholeErr, ErrDamaged) != errors.Is(err, ErrDamaged) {
				t.Fatalf("a scan says %v, and a read of the whole %v", err, wholeErr)
			}
		}()
		err = r.Scan(table, 0, 1, func(b record.Batch) bool {
			got = append(got, b...)
			return true
		})
		return got, err
	}
	data, err := fs.UnsafeGetFileDataBuffer(d.Path(1))
	if err != nil {
		t.Fatal(err)
	}
	for bit := range 8 * table.Size {
		data[bit/8] ^= 1 << (bit % 8)
		if got, err := read(); !errors.Is(err, ErrDamaged) || len(got) > 0 {
			t.Fatalf("byte %d of %d: read %d bytes, %v", bit/8, len(data), len(got), err)
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
	if got, err := read(); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the intact table: %d bytes of %d, %v", len(got), len(want), err)
	}
}

func TestTablesAreCutAtBatchesAndReadFromAnyOffset(t *testing.T) {
	var batches record.Batches
	var starts []int
	const count = 40
	for i := range ids.Offset(count) {
		b := record.Build([]record.Record{{Value: bytes.Repeat([]byte{byte(i)}, 30_000)}})
		b.Stamp(i, 0)
		starts = append(starts, len(batches))
		batches = append(batches, b...)
	}
	for _, use := range []Use{Cold, Hot, Packed} {
		d := NewDir(vfs.NewMem(), "/")
		tables, err := d.Append(1, 0, use, planOf(batches, count, 500_000))
		if err != nil || len(tables) != 3 {
			t.Fatalf("%d tables, %v", len(tables), err)
		}
		if padded := tables[1].Pos == tables[0].End(); padded == (use == Packed) {
			t.Errorf("use %d: the second table is at %d", use, tables[1].Pos)
		}
		r := open(t, d)
		for from := range ids.Offset(count) {
			var got record.Batches
			for _, table := range tables {
				err = errors.Join(err, r.Scan(table, from, int64(from%2)<<20, func(b record.Batch) bool {
					got = append(got, b...)
					return true
				}))
			}
			if err != nil || !bytes.Equal(got, batches[starts[from]:]) {
				t.Fatalf("use %d, from %d: %d bytes, %v", use, from, len(got), err)
			}
		}
		r.Close()
	}
}

func TestOnlyAFailingDiskCountsAsAFailedSync(t *testing.T) {
	batches := record.Batches(record.Build([]record.Record{{Value: []byte("value")}}))
	for cause, fatal := range map[error]bool{syscall.EIO: true, syscall.ENOSPC: false} {
		d := NewDir(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileWriteAt {
				return cause
			}
			return nil
		})), "/")
		for range 3 { // more than there are pieces, which must come back
			if _, err := d.Append(1, 0, Cold, planOf(batches, 1, 1<<20)); !errors.Is(err, cause) || errors.Is(err, dbguard.ErrSync) != fatal {
				t.Errorf("%v gives %v", cause, err)
			}
		}
	}
}
