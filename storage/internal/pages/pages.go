// Package pages writes and reads files in whole pages, which can go past the
// page cache. For bytes that are synced at once and not read soon, that takes
// a fraction of the CPU, and leaves the cache to what is being read.
package pages

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// Size is that of a page.
	Size = 4096
	// HugeSize is that of a huge page.
	HugeSize = 2 << 20
)

// Round returns n, raised to a whole number of pages.
func Round[T int | int64](n T) T { return (n + Size - 1) / Size * Size }

// Huge returns one huge page of memory for Writers. Being in one piece, it
// reaches the device as one request, where scattered pages make hundreds of parts.
func Huge() []byte {
	room := make([]byte, 2*HugeSize)
	skip := -uintptr(unsafe.Pointer(&room[0])) % HugeSize
	page := room[skip:][:HugeSize:HugeSize]
	adviseHuge(page)
	return page
}

// Writer writes a file from some page on.
type Writer struct {
	f      vfs.File
	pos    int64 // of held in the file
	held   []byte
	direct bool
	// unpaced is set where only a full sync can start a write-back.
	unpaced bool
}

// NewWriter returns a writer that gathers bytes in buf, which is whole pages
// of Huge. Where the file system allows it, a direct one skips the page cache.
func NewWriter(f vfs.File, pos int64, buf []byte, direct bool) *Writer {
	w := &Writer{f: f, pos: pos, held: buf[:0:len(buf)]}
	if direct {
		w.direct = setDirect(f, true)
	}
	return w
}

// End is where the next byte goes.
func (w *Writer) End() int64 { return w.pos + int64(len(w.held)) }

func (w *Writer) Write(p []byte) (written int, err error) {
	for written < len(p) {
		if len(w.held) == cap(w.held) {
			if err := w.makeRoom(); err != nil {
				return written, err
			}
		}
		n := min(len(p)-written, cap(w.held)-len(w.held))
		w.held = append(w.held, p[written:][:n]...)
		written += n
	}
	return written, nil
}

// EndPage fills the present page with zeros, if it has been begun.
func (w *Writer) EndPage() {
	used := len(w.held)
	w.held = w.held[:Round(used)]
	clear(w.held[used:])
}

// makeRoom starts a full buffer on its way to the disk. Left to a sync, all
// that is in the page cache would be queued at once.
func (w *Writer) makeRoom() error {
	_, err := w.Flush(0)
	if err == nil && !w.direct && !w.unpaced {
		w.unpaced, err = w.f.SyncTo(w.pos)
	}
	return err
}

// Flush hands all bytes to the file, followed by zeros: the rest of their page,
// and up to ahead more. It returns where the zeros end. A later Write continues
// after the bytes.
func (w *Writer) Flush(ahead int) (int64, error) {
	used := len(w.held)
	padded := w.held[:min(Round(used+ahead), cap(w.held))]
	clear(padded[used:])
	_, err := w.f.WriteAt(padded, w.pos)
	if w.direct && errors.Is(err, syscall.EINVAL) {
		// The device's blocks are larger than a page, so the writes must go through the cache.
		switched := setDirect(w.f, false)
		if switched {
			w.direct = false
			_, err = w.f.WriteAt(padded, w.pos)
		}
	}
	if err != nil {
		return 0, err
	}
	end := w.pos + int64(len(padded))
	// A page that is partly filled stays, and is written again with what follows.
	whole := used / Size * Size
	rest := copy(w.held, w.held[whole:])
	w.held = w.held[:rest]
	w.pos += int64(whole)
	return end, nil
}
