package dbguard

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// examine holds the files that Pebble is about to read against the evidence,
// and keeps only the marks of those files. It does without the lock, since nothing else can reach the witness yet.
func (w *Witness) examine() error {
	e := &w.evidence
	wal, err := w.newestWAL()
	if err != nil {
		return err
	}
	// Pebble itself insists that an older log ends cleanly.
	walMark, announced := find(e.WALs, wal)
	walIntact, err := w.intact(walName(wal), walMark)
	if err != nil {
		return err
	}
	walIsGone := slices.ContainsFunc(e.WALs[:], func(m mark) bool { return m.Number > wal && m.Length > 0 })

	name, err := atomicfs.ReadMarker(w.FS, w.dir, "manifest")
	if err != nil {
		return err
	}
	manifest, _ := manifestNumber(name)
	manifestMark, _ := find(e.Manifests, manifest)
	manifestIntact, err := w.intact(name, manifestMark)
	if err != nil {
		return err
	}

	switch {
	case !manifestIntact:
		e.Verdict = Broken
	case !walIntact || walIsGone:
		e.Verdict = max(e.Verdict, EndsEarly)
	case !announced:
		e.Verdict = max(e.Verdict, Unproven)
	}
	e.WALs = [2]mark{1: walMark}
	e.Manifests = [2]mark{1: manifestMark}
	return nil
}

func find(pair [2]mark, number uint64) (mark, bool) {
	for _, m := range pair {
		if m.Number == number && number != 0 {
			return m, true
		}
	}
	return mark{}, false
}

// newestWAL returns the number of the newest write-ahead log, or 0 if there is none.
func (w *Witness) newestWAL() (newest uint64, err error) {
	names, err := w.List(w.dir)
	for _, name := range names {
		if number, isWAL := walNumber(name); isWAL {
			newest = max(newest, number)
		}
	}
	return newest, err
}

// intact reports whether a file begins with the bytes that were synced.
func (w *Witness) intact(name string, synced mark) (bool, error) {
	if synced.Length == 0 {
		return true, nil
	}
	f, err := w.Open(w.PathJoin(w.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer f.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	length, err := io.Copy(sum, io.LimitReader(f, int64(synced.Length)))
	return uint64(length) == synced.Length && sum.Sum32() == synced.Sum, err
}
