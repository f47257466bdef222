package leftover

import (
	"errors"

	"github.com/ebb/ebb/storage"
)

// OpenOrSetAside opens a node's storage engine. One whose database is damaged is set aside, never
// deleted, and the node's replicas are then rebuilt from the others. The options must have a Logger.
func OpenOrSetAside(options storage.Options) (*storage.Engine, error) {
	engine, err := storage.Open(options)
	if !errors.Is(err, storage.ErrDamaged) {
		return engine, err
	}
	aside, asideErr := storage.SetAside(options.FS, options.Dir)
	if asideErr != nil {
		return nil, errors.Join(err, asideErr)
	}
	options.Logger.Error("the records are damaged; starting empty, to rebuild them from other replicas",
		"error", err, "set_aside_in", aside)
	return storage.Open(options)
}
