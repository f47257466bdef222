package timekeeper

import (
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/dbguard"
)

// memoryFile, in the data directory, holds a clock.Memory.
const memoryFile = "clock.json"

// Open returns a clock that starts from what the node's last process remembered.
// A memory that cannot be read is replaced by one that vouches for no earlier time.
func Open(fsys vfs.FS, dataDir string, wall func() time.Time, logger *slog.Logger) *clock.Clock {
	past, err := dbguard.ReadJSON[clock.Memory](fsys, filepath.Join(dataDir, memoryFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("cannot read when this node last ran; until another node confirms its clock, age counts from now", "error", err)
		past = clock.Memory{Last: time.Unix(0, 0)}
	}
	return clock.New(wall, past)
}
