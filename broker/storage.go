package broker

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/storage"
)

// openStorage opens the records. A damaged database is set aside, never deleted,
// and the node's replicas are then rebuilt from the others.
func (n *incarnation) openStorage() (err error) {
	synced := func(id ids.Partition) {
		if m := n.replicas.Load(); m != nil {
			m.Synced(id)
		}
	}
	options := storage.Options{
		FS: n.fs, Dir: filepath.Join(n.cfg.DataDir, "records"), MaxBytes: n.cfg.MaxDisk, Logger: n.log,
		Now: n.clock.Stamp, Reached: n.clock.Reached,
		OnChange: synced, OnFatal: n.end, OnShortage: n.noteShortage,
		OnDamage: func(id ids.Partition, _ error) { synced(id) },
	}
	if n.storage, err = storage.Open(options); !errors.Is(err, storage.ErrDamaged) {
		return err
	}
	aside, asideErr := storage.SetAside(n.fs, options.Dir)
	if asideErr != nil {
		return errors.Join(err, asideErr)
	}
	n.log.Error("the records are damaged; starting empty, to rebuild them from other replicas", "error", err, "set_aside_in", aside)
	n.storage, err = storage.Open(options)
	return err
}

// noteShortage tells `ebb status` why the store cannot write, or that it can again.
func (n *incarnation) noteShortage(cause error) {
	const key = "store cannot write"
	if cause == nil {
		n.notices.Withdraw(key)
		return
	}
	n.notices.Post(key, problem.Notice{Unhealthy: true, Cause: problem.Cause{
		Code:   api.Exhausted,
		What:   fmt.Sprintf("the node at %s cannot write its records: %v", n.cfg.Advertise, cause),
		Remedy: dbguard.Remedy(cause),
	}})
}
