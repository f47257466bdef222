package pages

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// setDirect has a file's writes skip the page cache or not, and reports whether its file system agrees.
func setDirect(f vfs.File, direct bool) bool {
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, flags)
	return err == nil
}

func adviseHuge(page []byte) {
	_ = unix.Madvise(page, unix.MADV_HUGEPAGE) // Small pages do too, and are only slower.
}

// Uncached reports whether a byte of a file is known not to be in the page cache.
func Uncached(f vfs.File, pos int64) bool {
	var one [1]byte
	_, err := unix.Preadv2(int(f.Fd()), [][]byte{one[:]}, pos, unix.RWF_NOWAIT)
	return errors.Is(err, unix.EAGAIN)
}
