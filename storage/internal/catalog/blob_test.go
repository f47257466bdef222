package catalog

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/storage/internal/segment"
)

// blobs is a database whose one blob file holds the values of the keys xa to xj.
type blobs struct {
	*DB
	t    *testing.T
	mem  *vfs.MemFS
	path string
	// noDescriptors makes it fail to open blob files.
	noDescriptors atomic.Bool
	// warnings counts the lines of the log.
	warnings atomic.Int64
	// opens counts the attempts to open a blob file.
	opens atomic.Int64
}

func valueOf(letter byte) []byte { return bytes.Repeat([]byte{letter}, 5000) }

func newBlobs(t *testing.T) *blobs {
	b := &blobs{t: t, mem: vfs.NewMem()}
	b.must(b.mem.MkdirAll("db", 0o755))
	b.must(b.open())
	for letter := byte('a'); letter <= 'j'; letter++ {
		b.must(b.pebble.Set([]byte{'x', letter}, valueOf(letter), pebble.Sync))
	}
	b.must(b.pebble.Flush())
	b.close()
	b.path = b.files()[0]
	return b
}

func (b *blobs) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *blobs) open() (err error) {
	logger := slog.New(slog.NewTextHandler(b, nil))
	faulty := errorfs.Wrap(b.mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind != errorfs.OpOpen || !strings.HasSuffix(op.Path, ".blob") {
			return nil
		}
		b.opens.Add(1)
		if b.noDescriptors.Load() {
			return syscall.EMFILE
		}
		return nil
	}))
	patient := dbguard.NewPatient(faulty, "db", 0, logger)
	b.t.Cleanup(patient.Close)
	onFailure := func(err error) { b.t.Errorf("the whole database has failed: %v", err) }
	b.DB, err = Open(Options{FS: patient, Dir: "db", MemTableBytes: 1 << 20, Logger: logger, OnFailure: onFailure})
	return err
}

func (b *blobs) Write(line []byte) (int, error) {
	b.warnings.Add(1)
	return len(line), nil
}

func (b *blobs) close() { b.must(b.Close()) }

func (b *blobs) files() (paths []string) {
	names, err := b.mem.List("db")
	b.must(err)
	for _, name := range names {
		if strings.HasSuffix(name, ".blob") {
			paths = append(paths, "db/"+name)
		}
	}
	return paths
}

func (b *blobs) content() []byte {
	content, err := b.mem.UnsafeGetFileDataBuffer(b.path)
	b.must(err)
	return content
}

func (b *blobs) read(letter byte) error {
	var got []byte
	err := b.each([]byte{'x', letter}, []byte{'x', letter + 1}, func(_, value []byte) error {
		got = bytes.Clone(value)
		return nil
	})
	if err == nil && !bytes.Equal(got, valueOf(letter)) {
		b.t.Errorf("the value of %c is not what was written", letter)
	}
	return err
}

// invite makes most of the blob file garbage, and gives Pebble the time and the occasion to rewrite it.
func (b *blobs) invite() {
	b.must(b.pebble.DeleteRange([]byte("xc"), []byte("xz"), pebble.Sync))
	b.must(b.Reclaim(b.t.Context()))
	time.Sleep(time.Minute)
	b.must(b.pebble.Set([]byte("y"), nil, pebble.Sync))
	b.must(b.pebble.Flush())
	time.Sleep(time.Minute)
}

func TestADamagedFooterOfABlobFileIsDamage(t *testing.T) {
	const footerSize = 38
	for back := 1; back <= footerSize; back++ {
		b := newBlobs(t)
		b.content()[len(b.content())-back] ^= 1
		b.must(b.open())
		if err := b.read('a'); !errors.Is(err, segment.ErrDamaged) {
			t.Errorf("with a flip %d bytes before the end: %v", back, err)
		}
		b.close()
	}
}

func TestAMissingBlobFileIsDamage(t *testing.T) {
	b := newBlobs(t)
	b.must(b.open())
	b.must(b.mem.Remove(b.path))
	if err := b.read('a'); !errors.Is(err, segment.ErrDamaged) {
		t.Errorf("gone while the database is open: %v", err)
	}
	b.close()
	b.must(b.open())
	defer b.close()
	if err := b.read('a'); !errors.Is(err, segment.ErrDamaged) {
		t.Errorf("gone at the start: %v", err)
	}
}

func TestARewriteThatCannotReadItsInputWaitsAndSaysSo(t *testing.T) {
	// Each fault is undone by a second call.
	for name, toggle := range map[string]func(*blobs){
		"a damaged block":  func(b *blobs) { b.content()[len(valueOf('a'))+1000] ^= 1 },
		"a damaged footer": func(b *blobs) { b.content()[len(b.content())-20] ^= 1 },
		"no descriptors":   func(b *blobs) { b.noDescriptors.Store(!b.noDescriptors.Load()) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBlobs(t)
				toggle(b)
				b.must(b.open())
				defer b.close()
				began := time.Now()
				b.invite()
				most := 1 + int64(time.Since(began)/restAfterFailure)
				if logged := b.warnings.Load(); logged < 1 || logged > most {
					t.Errorf("%d failures are logged, want 1 to %d", logged, most)
				}
				if tries := b.opens.Load(); tries > most {
					t.Errorf("the rewrite is tried %d times, want at most %d", tries, most)
				}

				toggle(b)
				b.invite()
				if slices.Contains(b.files(), b.path) {
					t.Error("the file is not rewritten once it can be")
				}
				b.must(errors.Join(b.read('a'), b.read('b')))
			})
		})
	}
}
