package dbguard

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// ballastPieces is more than the files that Pebble makes when it opens. They
	// are given up one by one, so whatever filled the disk cannot take all at once.
	ballastPieces = 8
	// ballastShare is the most that a ballast takes of a small file system, as a divisor.
	ballastShare = 16
	refillEvery  = 5 * time.Second
)

// ballast is space and inodes that a database holds back for the day when the
// file system has none. Its files are empty, with blocks allocated past their end.
type ballast struct {
	fs    vfs.FS
	dir   string
	bytes int64

	mu     sync.Mutex
	spent  bool // A piece is missing.
	refill *time.Timer
	closed bool
}

// piece returns the path of a piece. It has nothing to do with the lock.
func (b *ballast) piece(i int) string { return b.fs.PathJoin(b.dir, fmt.Sprint("BALLAST-", i)) }

// fill makes the pieces if there is ample room, and otherwise tries again later. It takes the lock.
func (b *ballast) fill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	disk, err := b.fs.GetDiskUsage(b.dir)
	size := min(b.bytes, int64(disk.UsedBytes+disk.AvailBytes)/ballastShare)
	if b.closed || err != nil || size == 0 {
		return
	}
	b.spent = int64(disk.AvailBytes) < 2*size
	for i := 0; i < ballastPieces && !b.spent; i++ {
		err := b.allocate(i, size/ballastPieces)
		b.spent = isShortage(err) // Other errors do not count, since not every file system can allocate.
	}
	if b.spent {
		b.refill = time.AfterFunc(refillEvery, b.fill)
	}
}

// allocate makes one piece. It needs the lock.
func (b *ballast) allocate(i int, size int64) error {
	f, err := b.fs.OpenReadWrite(b.piece(i), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Preallocate(0, size), f.Close())
}

// release gives up one piece, and reports whether there was one. It takes the lock.
func (b *ballast) release() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.spent && !b.closed {
		b.spent = true
		b.refill = time.AfterFunc(refillEvery, b.fill)
	}
	for i := range ballastPieces {
		if _, err := b.fs.Stat(b.piece(i)); err == nil {
			err = b.fs.Remove(b.piece(i))
			return err == nil
		}
	}
	return false
}

// isSpent reports whether a piece is missing. It takes the lock.
func (b *ballast) isSpent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spent
}

// close ends the refills, and leaves the pieces. It takes the lock.
func (b *ballast) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	if b.refill != nil {
		b.refill.Stop()
	}
}
