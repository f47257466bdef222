package dbguard

import (
	"errors"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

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

// SyncDir makes the names in a directory durable.
func SyncDir(fsys vfs.FS, path string) error {
	dir, err := fsys.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
