package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
)

// These are the names in an engine's directory.
const (
	formatFile  = "FORMAT"  // It is written last when the directory is made.
	damagedFile = "DAMAGED" // It says that the database was found damaged while it was open.
	lockFile    = "LOCK"
	databaseDir = "db"
	segmentsDir = "segments"
	damagedDir  = "damaged"   // It holds segments that were found damaged, and then replaced.
	setAsideDir = "set-aside" // It holds files that the catalogue cannot account for.
)

func (e *Engine) path(name string) string { return e.opts.FS.PathJoin(e.opts.Dir, name) }

func (e *Engine) readFile(name string) (text string, found bool, err error) {
	f, err := e.opts.FS.Open(e.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	if err != nil {
		return "", false, err
	}
	defer f.Close()
	raw, err := io.ReadAll(io.LimitReader(f, 4096))
	return string(raw), true, err
}

func (e *Engine) writeFile(name, text string) error {
	return dbguard.ReplaceFile(e.opts.FS, e.path(name), e.path(name+".tmp"), []byte(text))
}

// checkFormat reports whether an engine has used the directory before. It fails if what that has left cannot be opened.
func (e *Engine) checkFormat() (exists bool, err error) {
	format, err := e.readFormat()
	if err != nil || format == 0 {
		return false, err
	}
	e.level.Store(int64(format))
	cause, damaged, err := e.readFile(damagedFile)
	if damaged {
		return true, fmt.Errorf("%w: an earlier run found %q", ErrDamaged, cause)
	}
	return true, err
}

// markDamaged makes the next Open fail, which may not read the damaged part itself.
func (e *Engine) markDamaged(cause error) {
	if err := e.writeFile(damagedFile, cause.Error()); err != nil {
		e.opts.Logger.Error("cannot mark the store as damaged", "error", err)
	}
}

// SetAside renames a directory that Open found damaged, and returns its new name.
// The next Open makes an empty one with a new disk id. A nil fsys is the real one.
func SetAside(fsys vfs.FS, dir string) (string, error) {
	if fsys == nil {
		fsys = vfs.Default
	}
	dir = fsys.PathJoin(dir) // This drops a trailing slash.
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
