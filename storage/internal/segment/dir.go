package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/table"
)

// Dir is the directory of all segment files. It keeps none open: opening is
// cheap beside a sync or a block read, and there may be any number of them.
type Dir struct {
	fs        vfs.FS
	path      string
	pieces    func() chan []byte
	hugePages sync.Pool
}

// NewDir returns the directory at path, which must exist.
func NewDir(fs vfs.FS, path string) *Dir {
	return &Dir{fs: fs, path: path, pieces: sync.OnceValue(newPieces)}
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

// Size returns the size of a file.
func (d *Dir) Size(id ID) (int64, error) {
	info, err := d.fs.Stat(d.Path(id))
	if err != nil {
		return 0, d.classify(id, err)
	}
	return info.Size(), nil
}

// CheckSize reports a file that is missing or shorter than least.
func (d *Dir) CheckSize(id ID, least int64) error {
	size, err := d.Size(id)
	if err == nil && size < least {
		return d.classify(id, fmt.Errorf("%w: %d bytes of %d", io.ErrUnexpectedEOF, size, least))
	}
	return err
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

// classify tells damage from passing trouble, such as too many open files.
func (d *Dir) classify(id ID, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF),
		errors.Is(err, syscall.EIO), errors.Is(err, table.ErrMalformed):
		return fmt.Errorf("%w: %s: %w", ErrDamaged, d.Path(id), err)
	}
	return fmt.Errorf("read %s: %w", d.Path(id), err)
}
