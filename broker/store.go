package broker

import (
	"errors"
	"path/filepath"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage"
)

// openStore opens the records. A damaged database is set aside, never deleted,
// and the node's replicas are then rebuilt from the others.
func (n *incarnation) openStore() (err error) {
	synced := func(id ids.Partition) {
		if m := n.replicas.Load(); m != nil {
			m.Synced(id)
		}
	}
	options := storage.Options{
		FS: n.fs, Dir: filepath.Join(n.cfg.DataDir, "records"), MaxBytes: n.cfg.MaxDisk, Logger: n.log,
		Now: n.clock.Stamp, Reached: n.clock.Reached,
		OnChange: synced, OnFatal: n.end,
		OnDamage: func(id ids.Partition, _ error) { synced(id) },
	}
	if n.store, err = storage.Open(options); !errors.Is(err, storage.ErrDamaged) {
		return err
	}
	aside, asideErr := storage.SetAside(n.fs, options.Dir)
	if asideErr != nil {
		return errors.Join(err, asideErr)
	}
	n.log.Error("the records are damaged; starting empty, to rebuild them from other replicas", "error", err, "set_aside_in", aside)
	n.store, err = storage.Open(options)
	return err
}
