package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// keptBlockPools is how many readers at once get by without allocating.
const keptBlockPools = 4

// Dir is the directory of all segment files. It keeps none open: opening is
// cheap beside a sync or a block read, and there may be any number of them.
type Dir struct {
	fs         vfs.FS
	path       string
	pieces     func() chan []byte
	blockPools chan *block.BufferPool // A sync.Pool will not do, because with cgo they must be freed.
}

// NewDir returns the directory at path, which must exist.
func NewDir(fs vfs.FS, path string) *Dir {
	return &Dir{
		fs:         fs,
		path:       path,
		pieces:     sync.OnceValue(newPieces),
		blockPools: make(chan *block.BufferPool, keptBlockPools),
	}
}

// Path is where a segment's file is.
func (d *Dir) Path(id ID) string { return d.fs.PathJoin(d.path, id.String()) }

// List returns the segment files that exist.
func (d *Dir) List() (map[ID]bool, error) {
	names, err := d.fs.List(d.path)
	found := make(map[ID]bool, len(names))
	for _, name := range names {
		if id, ok := parseID(name); ok {
			found[id] = true
		}
	}
	return found, err
}

// CheckSize reports a file that is missing or shorter than size.
func (d *Dir) CheckSize(id ID, size int64) error {
	info, err := d.fs.Stat(d.Path(id))
	if err == nil && info.Size() < size {
		err = fmt.Errorf("%w: %d bytes of %d", io.ErrUnexpectedEOF, info.Size(), size)
	}
	return d.classify(id, err)
}

// Remove unlinks a file, if it exists. Those who have it open can go on reading.
func (d *Dir) Remove(id ID) error {
	return unlessMissing(d.fs.Remove(d.Path(id)))
}

// MoveTo moves a file, if it exists, into another directory.
func (d *Dir) MoveTo(id ID, dir string) error {
	if err := d.fs.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return unlessMissing(d.fs.Rename(d.Path(id), d.fs.PathJoin(dir, id.String())))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Release frees the memory that is kept for readers.
func (d *Dir) Release() {
	for {
		select {
		case pool := <-d.blockPools:
			pool.Release()
		default:
			return
		}
	}
}

// classify tells damage from passing trouble, such as too many open files.
func (d *Dir) classify(id ID, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF),
		errors.Is(err, syscall.EIO), errors.Is(err, errFooter), errors.Is(err, errBlock), pebble.IsCorruptionError(err):
		return fmt.Errorf("%w: %s: %w", ErrDamaged, d.Path(id), err)
	}
	return fmt.Errorf("read %s: %w", d.Path(id), err)
}
