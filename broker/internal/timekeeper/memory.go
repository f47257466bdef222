package timekeeper

import (
	"encoding/json"
	"errors"
	"io"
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
	past, err := readMemory(fsys, dataDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("cannot read when this node last ran; until another node confirms its clock, age counts from now", "error", err)
		past = clock.Memory{Last: time.Unix(0, 0)}
	}
	return clock.New(wall, past)
}

func readMemory(fsys vfs.FS, dataDir string) (past clock.Memory, err error) {
	file, err := fsys.Open(filepath.Join(dataDir, memoryFile))
	if err != nil {
		return past, err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return past, err
	}
	err = json.Unmarshal(text, &past)
	return past, err
}

func writeMemory(fsys vfs.FS, dataDir string, memory clock.Memory) error {
	text, err := json.Marshal(memory)
	if err != nil {
		return err
	}
	path := filepath.Join(dataDir, memoryFile)
	return dbguard.ReplaceFile(fsys, path, path+".new", text)
}
