package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/storage/internal/segment"
)

const (
	// rewriteCategory is how Pebble names the output of a rewrite to its file system.
	rewriteCategory = "pebble-blob-file-rewrite"
	// garbageRatio is the share of dead records in the blob files above which Pebble rewrites them.
	garbageRatio = 0.3
	// neverRewrite is the ratio that turns rewriting off.
	neverRewrite = 1.0
	// restAfterDamage is how long rewriting stays off after damage was met. Pebble would try the same file again at once.
	restAfterDamage = 10 * time.Minute
)

// blobFS finds damage to blob files, which hold the records of tails, before Pebble does.
//
// Pebble 2.1.7 panics, also on its own goroutines, when it finds a blob file missing or its footer damaged,
// and when any read fails in the middle of a rewrite. It does pass on an error from opening or creating a
// file. So damage comes to it as such an error, and then marks only the logs that have records there.
type blobFS struct {
	vfs.FS
	dir string
	// seen counts the blob files that were there at the start, or were made since.
	seen atomic.Uint64
	// rewritesFrom is nil until the files are known to be all there.
	rewritesFrom atomic.Pointer[time.Time]
	// rewriting is the input of the latest rewrite. Pebble does one at a time.
	rewriting atomic.Pointer[string]
}

func isBlob(name string) bool { return strings.HasSuffix(name, ".blob") }

func newBlobFS(inner vfs.FS, dir string) (*blobFS, error) {
	names, err := inner.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	b := &blobFS{FS: inner, dir: dir}
	for _, name := range names {
		if isBlob(name) {
			b.seen.Add(1)
		}
	}
	return b, nil
}

// checkAllThere must pass before anything is read. Pebble does not even try to open a file that was missing at its start.
func (b *blobFS) checkAllThere(db *pebble.DB) error {
	needed := db.Metrics().BlobFiles.LiveCount
	if seen := b.seen.Load(); seen < needed {
		return fmt.Errorf("%w: the database needs %d blob files, and has %d", segment.ErrDamaged, needed, seen)
	}
	b.rewritesFrom.Store(new(time.Now()))
	return nil
}

// targetGarbageRatio is for Pebble's policy, which it reads anew before each rewrite.
func (b *blobFS) targetGarbageRatio() float64 {
	if from := b.rewritesFrom.Load(); from == nil || time.Now().Before(*from) {
		return neverRewrite
	}
	return garbageRatio
}

func (b *blobFS) rewriteBegins(info pebble.BlobFileRewriteInfo) {
	b.rewriting.Store(new(b.PathJoin(b.dir, info.Input.DiskFileNum.String()+".blob")))
}

// Create ends a rewrite before its first read, if its input is not sound.
func (b *blobFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == rewriteCategory {
		input, err := b.openChecked(*b.rewriting.Load(), checkBlocks)
		if err != nil {
			return nil, err
		}
		input.Close()
	}
	if isBlob(name) {
		b.seen.Add(1)
	}
	return b.FS.Create(name, category)
}

func (b *blobFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if !isBlob(name) {
		return b.FS.Open(name, options...)
	}
	return b.openChecked(name, checkFooter, options...)
}

func (b *blobFS) openChecked(name string, check func(vfs.File) error, options ...vfs.OpenOption) (vfs.File, error) {
	f, err := b.FS.Open(name, options...)
	if err != nil {
		return nil, b.classify(name, err)
	}
	if err := check(f); err != nil {
		return nil, errors.Join(b.classify(name, err), f.Close())
	}
	return f, nil
}

// classify keeps only the text of damage, since Pebble would know its own errors again.
func (b *blobFS) classify(name string, err error) error {
	if !errors.Is(damageUnlessSystem(err), segment.ErrDamaged) {
		return err
	}
	b.rewritesFrom.Store(new(time.Now().Add(restAfterDamage)))
	return fmt.Errorf("%w: %s: %s", segment.ErrDamaged, name, err.Error())
}

// readFooter returns a reader that holds nothing but the file, and so need not be closed.
func readFooter(f vfs.File) (*blob.FileReader, error) {
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return nil, err
	}
	return blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
}

func checkFooter(f vfs.File) error {
	_, err := readFooter(f)
	return err
}

// checkBlocks reads every block, which checks its checksum.
func checkBlocks(f vfs.File) error {
	reader, err := readFooter(f)
	if err != nil {
		return err
	}
	ctx := context.Background()
	index, err := reader.ReadIndexBlock(ctx, block.NoReadEnv, nil)
	if err != nil {
		return err
	}
	defer index.Release()
	for _, handle := range blocksIn(index.BlockData()) {
		values, err := reader.ReadValueBlock(ctx, block.NoReadEnv, nil, handle)
		if err != nil {
			return err
		}
		values.Release()
	}
	return nil
}

// blocksIn decodes an index block, for which Pebble exports nothing. After a header of 4 bytes,
// its second column has the offset of each block, and then the end of the last.
func blocksIn(index []byte) []block.Handle {
	const headerSize, offsetColumn = 4, 1
	var decoder colblk.BlockDecoder
	decoder.Init(index, headerSize)
	offsets := colblk.DecodeColumn(&decoder, offsetColumn, decoder.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	handles := make([]block.Handle, decoder.Rows())
	for i := range handles {
		handles[i] = block.Handle{Offset: offsets.At(i), Length: offsets.At(i+1) - offsets.At(i) - block.TrailerLen}
	}
	return handles
}
