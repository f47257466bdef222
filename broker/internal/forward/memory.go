package forward

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/replication/protocol"
)

// memoryFile is in the data directory from a clean stop to the next start. A client that was
// idle meanwhile has noticed nothing, and comes back for the partitions that the node had.
const memoryFile = "handed-over.json"

// Remember stores what a node that stops has handed over.
func Remember(fsys vfs.FS, dataDir string, handed []protocol.Handed) error {
	text, err := json.Marshal(handed)
	if err != nil {
		return err
	}
	path := filepath.Join(dataDir, memoryFile)
	return dbguard.ReplaceFile(fsys, path, path+".new", text)
}

// Recall returns what Remember stored, and removes it. After a crash there is nothing.
func Recall(fsys vfs.FS, dataDir string) ([]protocol.Handed, error) {
	path := filepath.Join(dataDir, memoryFile)
	file, err := fsys.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close(), fsys.Remove(path)); err != nil {
		return nil, err
	}
	var handed []protocol.Handed
	err = json.Unmarshal(text, &handed)
	return handed, err
}
