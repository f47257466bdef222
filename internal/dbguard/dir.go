package dbguard

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrSync marks a failed sync. What the disk holds is unknown afterwards, and a later sync that succeeds proves nothing.
var ErrSync = errors.New("sync failed")

// MakeDir creates a directory and its parents, durably.
func MakeDir(fsys vfs.FS, dir string) error {
	_, err := fsys.Stat(dir)
	parent := fsys.PathDir(dir)
	if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return nil
	}
	if err := MakeDir(fsys, parent); err != nil {
		return err
	}
	if err := fsys.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return SyncDir(fsys, parent)
}

// SyncDir makes the names in a directory durable. Only a failure of the sync itself is
// an ErrSync. After any other, such as a lack of descriptors, the call may be repeated.
func SyncDir(fsys vfs.FS, path string) error {
	dir, err := fsys.OpenDir(path)
	if err != nil {
		return err
	}
	if err := dir.Sync(); err != nil {
		return errors.Join(fmt.Errorf("%w: %s: %w", ErrSync, path, err), dir.Close())
	}
	return dir.Close()
}

// ReplaceFile gives a file new content, durably and as one step. It writes
// the content to a draft, which must be a path in the same directory.
func ReplaceFile(fsys vfs.FS, path, draft string, content []byte) error {
	f, err := fsys.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(draft, path); err != nil {
		return err
	}
	return SyncDir(fsys, fsys.PathDir(path))
}
