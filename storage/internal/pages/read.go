package pages

import (
	"errors"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ReadAt reads whole pages past the page cache, where the file system, the position and the memory allow it.
func ReadAt(f vfs.File, p []byte, pos int64) (int, error) {
	if pos%Size != 0 || !setDirect(f, true) {
		return f.ReadAt(p, pos)
	}
	n, err := f.ReadAt(p, pos)
	setDirect(f, false)
	if errors.Is(err, syscall.EINVAL) {
		return f.ReadAt(p, pos)
	}
	return n, err
}
