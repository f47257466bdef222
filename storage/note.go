package storage

import (
	"fmt"

	"github.com/ebb/ebb/internal/dbguard"
)

// Note returns what SetNote stored last, or nil.
func (e *Engine) Note() (note []byte, err error) {
	err = e.use(func() error {
		note, err = e.db.Note()
		return err
	})
	return note, err
}

// SetNote stores a few bytes for the engine's owner. They are synced behind all
// that is durable, so a copy of the directory that has the note also has all that.
// If the database cannot write, it fails, though the note may be stored later.
// It takes one call at a time.
func (e *Engine) SetNote(note []byte) error {
	locked := e.noting.TryLock()
	if !locked {
		return fmt.Errorf("%w: an earlier note is still waiting", dbguard.ErrStuck)
	}
	write := func() error {
		defer e.noting.Unlock()
		return e.use(func() error { return e.db.SetNote(note) })
	}
	return e.patient.Await(e.limits.patience, write, nil)
}

// Renew draws a new disk id, because the engine may lack records that it once
// held. The logs stay. It must not run beside a call of Disk.
func (e *Engine) Renew() error { return e.use(e.db.Renew) }
