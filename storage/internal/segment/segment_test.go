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

func TestNoFlippedBitIsServed(t *testing.T) {
	fs := vfs.NewMem()
	d := NewDir(fs, "/")
	defer d.Release()
	var want record.Batches
	for i := range ids.Offset(3) {
		b := record.Build([]record.Record{{Value: []byte("value")}})
		b.Stamp(i, 4)
		want = append(want, b...)
	}
	table, err := d.Append(1, 0, Cold, Measure(0, 3, want), want)
	if err != nil {
		t.Fatal(err)
	}
	read := func() (got record.Batches, err error) {
		err = d.Scan(1, table, 0, func(b record.Batch) bool {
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

// Left to Pebble, this would take minutes: see section.ReadAt.
func TestDamageToALargeBatchIsFoundBeforePebbleSeesIt(t *testing.T) {
	fs := vfs.NewMem()
	d := NewDir(fs, "/")
	defer d.Release()
	batches := record.Batches(record.Build([]record.Record{{Value: make([]byte, 1<<20)}}))
	table, err := d.Append(1, 0, Hot, Measure(0, 1, batches), batches)
	if err != nil {
		t.Fatal(err)
	}
	data, err := fs.UnsafeGetFileDataBuffer(d.Path(1))
	if err != nil {
		t.Fatal(err)
	}
	data[len(data)/2] ^= 0xff
	if err := d.Scan(1, table, 0, func(record.Batch) bool { return true }); !errors.Is(err, ErrDamaged) || !errors.Is(err, errBlock) {
		t.Fatalf("got %v", err)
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
			if _, err := d.Append(1, 0, Cold, Measure(0, 1, batches), batches); !errors.Is(err, cause) || errors.Is(err, dbguard.ErrSync) != fatal {
				t.Errorf("%v gives %v", cause, err)
			}
		}
	}
}
