package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
)

// What a store's directory holds.
const (
	formatFile  = "FORMAT"  // written last when a store is made
	damagedFile = "DAMAGED" // the database was found damaged while it was open
	lockFile    = "LOCK"
	databaseDir = "db"
	segmentsDir = "segments"
	damagedDir  = "damaged"   // segments that were found damaged, and then replaced
	setAsideDir = "set-aside" // files that the catalogue cannot account for

	formatVersion = 1
	formatText    = "ebb storage format %d\n"
)

func (s *Engine) path(name string) string { return s.opts.FS.PathJoin(s.opts.Dir, name) }

func (s *Engine) readFile(name string) (text string, found bool, err error) {
	f, err := s.opts.FS.Open(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	} else if err != nil {
		return "", false, err
	}
	defer f.Close()
	raw, err := io.ReadAll(io.LimitReader(f, 4096))
	return string(raw), true, err
}

func (s *Engine) writeFile(name, text string) error {
	return dbguard.ReplaceFile(s.opts.FS, s.path(name), s.path(name+".tmp"), []byte(text))
}

// checkFormat reports whether the directory holds a store, if it is one that can be opened.
func (s *Engine) checkFormat() (exists bool, err error) {
	text, exists, err := s.readFile(formatFile)
	if err != nil || !exists {
		return false, err
	}
	var version int
	if _, err := fmt.Sscanf(text, formatText, &version); err != nil || version < 1 {
		return true, fmt.Errorf("%w: %s reads %q", ErrDamaged, formatFile, text)
	}
	if version > formatVersion {
		return true, fmt.Errorf("%w: %d, and this ebb reads up to %d; run a newer ebb", ErrNewerFormat, version, formatVersion)
	}
	cause, damaged, err := s.readFile(damagedFile)
	if damaged {
		return true, fmt.Errorf("%w: an earlier run found %q", ErrDamaged, cause)
	}
	return true, err
}

// markDamaged makes the next Open fail, which may not read the damaged part itself.
func (s *Engine) markDamaged(cause error) {
	if err := s.writeFile(damagedFile, cause.Error()); err != nil {
		s.opts.Logger.Error("cannot mark the store as damaged", "error", err)
	}
}

// SetAside renames a store that Open found damaged, and returns its new name.
// The next Open makes an empty store with a new disk id. A nil fsys is the real one.
func SetAside(fsys vfs.FS, dir string) (string, error) {
	if fsys == nil {
		fsys = vfs.Default
	}
	dir = fsys.PathJoin(dir) // drops a trailing slash
	for n := 1; ; n++ {
		aside := fmt.Sprintf("%s.damaged-%d", dir, n)
		if _, err := fsys.Stat(aside); err == nil {
			continue
		}
		if err := fsys.Rename(dir, aside); err != nil {
			return "", fmt.Errorf("set the damaged store aside: %w", err)
		}
		return aside, dbguard.SyncDir(fsys, fsys.PathDir(dir))
	}
}
