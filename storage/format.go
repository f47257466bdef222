package storage

import (
	"fmt"

	"github.com/ebb/ebb/internal/release"
)

// A directory's format is the highest cluster level that it has seen. It begins at the first, and only rises.
const (
	firstFormat = 1
	formatText  = "ebb storage format %d\n"
)

// readFormat returns the directory's format, or 0 if no engine has used the directory yet.
func (e *Engine) readFormat() (release.Level, error) {
	text, exists, err := e.readFile(formatFile)
	if err != nil || !exists {
		return 0, err
	}
	var format release.Level
	_, err = fmt.Sscanf(text, formatText, &format)
	if err != nil || format < firstFormat {
		return 0, fmt.Errorf("%w: %s reads %q", ErrDamaged, formatFile, text)
	}
	if format > release.Highest {
		return 0, fmt.Errorf("%w: %d, and this ebb reads up to %d; run a newer ebb", ErrNewerFormat, format, release.Highest)
	}
	return format, nil
}

func (e *Engine) writeFormat(format release.Level) error {
	if err := e.writeFile(formatFile, fmt.Sprintf(formatText, format)); err != nil {
		return err
	}
	e.level.Store(int64(format))
	return nil
}

// mayWrite reports whether the directory's format has a feature.
func (e *Engine) mayWrite(f release.Feature) bool { return release.Level(e.level.Load()).Has(f) }

// RaiseFormat makes a release that does not support the level refuse the directory. It must return before
// anything of that level is written. Calls must not overlap.
func (e *Engine) RaiseFormat(level release.Level) error {
	format, err := e.readFormat()
	if err != nil || format >= level {
		return err
	}
	return e.writeFormat(level)
}
