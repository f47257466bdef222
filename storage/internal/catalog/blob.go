package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Blob files hold the records of tails. Pebble 2.1.7 panics on two kinds of damage to them, and this file stands in the way of both:
// when a reader finds a file missing or its footer damaged, and when any read fails in the middle of a rewrite.

const (
	// unreadableBlobPanic is what Pebble panics with in the first case.
	unreadableBlobPanic = "unknown metadata type: <nil>"
	// rewriteCategory is how Pebble names the output of a rewrite to its file system.
	rewriteCategory = "pebble-blob-file-rewrite"
	// garbageRatio is the share of dead records in the blob files above which Pebble rewrites them.
	garbageRatio = 0.3
	// neverRewrite is the ratio that turns rewriting off.
	neverRewrite = 1.0
	// restAfterFailure is how long rewriting stays off after one has failed. Pebble would try the same file again at once.
	restAfterFailure = time.Minute
)

// valueAt returns an iterator's value. Pebble holds no lock when it panics here, and the iterator can still be closed.
func valueAt(it *pebble.Iterator) (value []byte, err error) {
	defer func() {
		cause := recover()
		if cause == unreadableBlobPanic {
			err = fmt.Errorf("%w: a blob file of the database is missing, or its footer is damaged", segment.ErrDamaged)
		} else if cause != nil {
			panic(cause)
		}
	}()
	return it.ValueAndErr()
}

// rewriteGuard is a file system that lets a rewrite begin only if all of its input can be read.
// Pebble creates the output before it reads anything, and gives up cleanly if that fails.
type rewriteGuard struct {
	vfs.FS
	dir    string
	logger *slog.Logger
	// input is the file of the latest rewrite. Pebble does one at a time.
	input    atomic.Pointer[string]
	failures dbguard.Trouble
}

// targetGarbageRatio is for Pebble's policy, which it reads anew before each rewrite.
func (g *rewriteGuard) targetGarbageRatio() float64 {
	if g.failures.Within(restAfterFailure) != nil {
		return neverRewrite
	}
	return garbageRatio
}

func (g *rewriteGuard) begin(info pebble.BlobFileRewriteInfo) {
	g.input.Store(new(g.PathJoin(g.dir, info.Input.DiskFileNum.String()+".blob")))
}

// end reports a failure, of which Pebble itself says nothing.
func (g *rewriteGuard) end(info pebble.BlobFileRewriteInfo) {
	if info.Err == nil || errors.Is(info.Err, pebble.ErrCancelledCompaction) {
		return
	}
	g.failures.Note(g.logger.With("file", *g.input.Load()), "cannot reclaim the space of deleted tails; will try again", info.Err)
}

func (g *rewriteGuard) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == rewriteCategory {
		if err := checkBlobFile(g.FS, *g.input.Load()); err != nil {
			return nil, err
		}
	}
	return g.FS.Create(name, category)
}

// checkBlobFile reads every block, which checks its checksum.
func checkBlobFile(fs vfs.FS, path string) error {
	f, err := fs.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() // The readers below hold nothing else.
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return err
	}
	ctx := context.Background()
	reader, err := blob.NewFileReader(ctx, readable, blob.FileReaderOptions{})
	if err != nil {
		return err
	}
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
