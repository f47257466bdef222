// Package dbguard stands between a Pebble database and its file system, for the
// two cases that Pebble gets wrong for a broker. It takes damage to its newest
// log or its manifest for a torn write: a Witness notices. And it panics or
// spins when space or descriptors run out: a Patient waits. The package knows
// Pebble's files, and nothing of what they hold.
package dbguard

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	witnessFile = "SYNCED"
	// witnessLag is how long new evidence may wait for its own sync.
	witnessLag = time.Second
)

// Verdict says whether a database still holds all that it once synced.
type Verdict uint8

// These are the verdicts, from best to worst.
const (
	Whole Verdict = iota
	// Unproven says that there is no evidence, as after an older release has used the database.
	Unproven
	// EndsEarly says that the newest write-ahead log has lost synced commits.
	// What precedes them is a state that the database once had.
	EndsEarly
	// Broken says that the manifest has lost synced edits.
	Broken
)

// mark says that the first bytes of a numbered file were synced.
type mark struct {
	Number, Length uint64
	Sum            uint32
}

// evidence is the content of the witness file. It fits into one sector.
type evidence struct {
	// Verdict outlasts a crash until the database's owner has acted on it.
	Verdict Verdict
	// The older of each pair counts until Pebble has switched to the newer.
	WALs, Manifests [2]mark
}

// Witness is a file system for one database that keeps, in a file of its own,
// the length and checksum of what has been synced of the newest write-ahead log
// and of the manifest.
//
// The evidence is written after each sync, so it never claims too much, and
// before the commit returns, so it misses nothing if only the process dies. It
// is synced within witnessLag, which spares a commit a second sync. It names
// files, whose synced bytes never change, so a release that ignores it may run
// on the database in between.
//
// A method that does not mention the lock neither takes nor needs it.
type Witness struct {
	vfs.FS
	dir  string
	file vfs.File

	syncing sync.Mutex // It is held across a sync of the file, and is taken before mu.

	mu       sync.Mutex
	evidence evidence
	encoded  []byte
	unsynced bool
	lazy     *time.Timer
	err      error // It is the first failure, or says that the witness is closed.
}

// OpenWitness holds the files in dir against the evidence. Call it before
// Pebble opens them, which would delete what it cannot read.
func OpenWitness(fs vfs.FS, dir string) (*Witness, error) {
	file, err := fs.OpenReadWrite(fs.PathJoin(dir, witnessFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	w := &Witness{FS: fs, dir: dir, file: file}
	if err := w.load(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return w, nil
}

// load reads the evidence, judges the files and writes the verdict. It takes the lock only to write.
func (w *Witness) load() error {
	size := binary.Size(w.evidence)
	raw := make([]byte, size+crc32.Size)
	if _, err := w.file.ReadAt(raw, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	// A file that is new or damaged is no evidence.
	if checksum(0, raw[:size]) == binary.LittleEndian.Uint32(raw[size:]) {
		if _, err := binary.Decode(raw, binary.LittleEndian, &w.evidence); err != nil {
			return err
		}
	}
	if err := w.examine(); err != nil {
		return err
	}
	// The verdict is synced by the time that Pebble makes a manifest or a log.
	if err := w.change(func(*evidence) {}); err != nil {
		return err
	}
	return SyncDir(w.FS, w.dir)
}

// Verdict is the worst that was found since the last call of Settle, by any process. It takes the lock.
func (w *Witness) Verdict() Verdict {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.evidence.Verdict
}

// Settle says that the owner has acted on the verdict, durably. From here on
// the database counts as whole. It takes the lock.
func (w *Witness) Settle() error {
	return w.changeNow(func(e *evidence) { e.Verdict = Whole })
}

// change edits the evidence and writes it, without waiting for the disk. It takes the lock.
func (w *Witness) change(edit func(*evidence)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	edit(&w.evidence)
	w.encoded, w.err = binary.Append(w.encoded[:0], binary.LittleEndian, &w.evidence)
	if w.err != nil {
		return w.err
	}
	w.encoded = binary.LittleEndian.AppendUint32(w.encoded, checksum(0, w.encoded))
	_, w.err = w.file.WriteAt(w.encoded, 0)
	if !w.unsynced {
		w.unsynced = true
		w.lazy = time.AfterFunc(witnessLag, func() { _ = w.Sync() }) // The next change returns the error.
	}
	return w.err
}

// changeNow is change, and then Sync. It takes the lock.
func (w *Witness) changeNow(edit func(*evidence)) error {
	if err := w.change(edit); err != nil {
		return err
	}
	return w.Sync()
}

// Sync makes the evidence of all commits so far outlast a power cut. It takes the lock, but does not hold it while it waits.
func (w *Witness) Sync() error {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.mu.Lock()
	unsynced, err := w.unsynced, w.err
	if unsynced {
		w.unsynced = false
		w.lazy.Stop()
	}
	w.mu.Unlock()
	if err != nil || !unsynced {
		return err
	}
	err = w.file.SyncData()
	if err != nil {
		w.stop(err)
	}
	return err
}

// stop makes every later change fail. It takes the lock.
func (w *Witness) stop(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = cause
}

// Close syncs the evidence. Call it after the database is closed. It takes the lock.
func (w *Witness) Close() error {
	err := w.Sync()
	w.stop(errors.New("the witness is closed"))
	return errors.Join(err, w.file.Close())
}
