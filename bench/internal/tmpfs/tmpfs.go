// Package tmpfs makes file systems in memory that can be filled to the last byte.
//
// Such a file system is attached to no directory. It is reached through a
// descriptor of this process, so the kernel removes it however the process ends.
package tmpfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Fill shrinks the file system to this much more than it holds, so that filling it costs little memory.
const fillerBytes = 16 << 20

// FS is a mounted file system. It takes only as much memory as its files do.
type FS struct {
	// Dir is its root, for this process and for others of the same user.
	Dir  string
	root *os.File
	size int64
}

// Mount makes a file system of so many bytes. It needs Linux and the right to mount. Close must follow.
func Mount(size int64) (*FS, error) {
	root, err := mount(size)
	if err != nil {
		return nil, fmt.Errorf("mounting a tmpfs: %w", err)
	}
	return &FS{Dir: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), root.Fd()), root: root, size: size}, nil
}

func (f *FS) filler() string { return filepath.Join(f.Dir, "filler") }

// Fill takes all the room that is left, as another program might. It may be called again.
func (f *FS) Fill() error {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(f.Dir, &stat); err != nil {
		return err
	}
	used := int64(stat.Blocks-stat.Bfree) * int64(stat.Bsize) //nolint:unconvert // The field's type differs by system.
	// The kernel refuses if the files have outgrown the new size meanwhile. The filler is then larger.
	err := resize(f.root, min(used+fillerBytes, f.size))
	if err != nil && !errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("shrinking a tmpfs: %w", err)
	}
	filler, err := os.OpenFile(f.filler(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	zeros := make([]byte, 1<<20)
	for err == nil {
		_, err = filler.Write(zeros)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = nil
	}
	return errors.Join(err, filler.Close())
}

// Free undoes Fill.
func (f *FS) Free() error { return errors.Join(resize(f.root, f.size), os.Remove(f.filler())) }

// Close removes the file system, as soon as no other process has a file open on it.
func (f *FS) Close() error { return f.root.Close() }
