package dbguard

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func walName(number uint64) string { return fmt.Sprintf("%06d.log", number) }

func walNumber(name string) (uint64, bool) {
	digits, isWAL := strings.CutSuffix(name, ".log")
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, isWAL && err == nil
}

func manifestNumber(name string) (uint64, bool) {
	digits, isManifest := strings.CutPrefix(name, "MANIFEST-")
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, isManifest && err == nil
}

// Create implements vfs.FS. It takes the lock.
func (w *Witness) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return w.watch(path, func() (vfs.File, error) { return w.FS.Create(path, category) })
}

// ReuseForWrite implements vfs.FS. It takes the lock.
func (w *Witness) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return w.watch(path, func() (vfs.File, error) { return w.FS.ReuseForWrite(old, path, category) })
}

// watch creates a file, and keeps evidence of it if it is a write-ahead log or a manifest. It takes the lock.
func (w *Witness) watch(path string, create func() (vfs.File, error)) (vfs.File, error) {
	wal, isWAL := walNumber(w.PathBase(path))
	manifest, isManifest := manifestNumber(w.PathBase(path))
	if !isWAL && !isManifest {
		return create()
	}
	watched := &watchedFile{witness: w, isManifest: isManifest, written: mark{Number: wal}}
	if isManifest {
		watched.written.Number = manifest
	}
	// The file is announced first, so that one which the evidence does not know is another release's.
	err := w.changeNow(func(e *evidence) {
		pair := watched.pair(e)
		*pair = [2]mark{pair[1], watched.written}
	})
	if err != nil {
		return nil, err
	}
	watched.File, err = create()
	if err != nil {
		return nil, err
	}
	if isManifest {
		// Pebble does this for a log. A name that a power cut takes back could be given to other bytes.
		if err := SyncDir(w.FS, w.dir); err != nil {
			return nil, errors.Join(err, watched.Close())
		}
	}
	return watched, nil
}

// watchedFile is a write-ahead log or a manifest. Pebble writes each from its
// start to its end, and never writes and syncs one at the same time.
type watchedFile struct {
	vfs.File
	witness    *Witness
	isManifest bool
	written    mark
}

func (f *watchedFile) pair(e *evidence) *[2]mark {
	if f.isManifest {
		return &e.Manifests
	}
	return &e.WALs
}

func (f *watchedFile) Write(p []byte) (int, error) {
	// A file may change p, so the sum comes first. After a failed write Pebble syncs no more.
	f.written.Length += uint64(len(p))
	f.written.Sum = checksum(f.written.Sum, p)
	return f.File.Write(p)
}

func (f *watchedFile) Sync() error { return f.attest(f.File.Sync) }

func (f *watchedFile) SyncData() error { return f.attest(f.File.SyncData) }

// attest syncs the file, and then notes that in the evidence. It takes the witness's lock.
func (f *watchedFile) attest(sync func() error) error {
	if err := sync(); err != nil {
		return err
	}
	note := func(e *evidence) {
		if newest := &f.pair(e)[1]; newest.Number == f.written.Number {
			*newest = f.written
		}
	}
	if f.isManifest {
		return f.witness.changeNow(note) // Pebble is about to delete files on the strength of this edit.
	}
	return f.witness.change(note)
}
