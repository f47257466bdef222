package forward

import (
	"errors"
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
	return dbguard.WriteJSON(fsys, filepath.Join(dataDir, memoryFile), handed)
}

// Recall returns what Remember stored, and removes it. After a crash there is nothing.
func Recall(fsys vfs.FS, dataDir string) ([]protocol.Handed, error) {
	path := filepath.Join(dataDir, memoryFile)
	handed, err := dbguard.ReadJSON[[]protocol.Handed](fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err := errors.Join(err, fsys.Remove(path)); err != nil {
		return nil, err
	}
	return handed, nil
}
