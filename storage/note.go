package storage

import (
	"fmt"

	"github.com/ebb/ebb/internal/dbguard"
)

// Note returns what SetNote stored last, or nil.
func (s *Engine) Note() (note []byte, err error) {
	err = s.use(func() error {
		note, err = s.db.Note()
		return err
	})
	return note, err
}

// SetNote stores a few bytes for the store's owner. They are synced behind all
// that is durable, so a copy of the store that has the note also has all that.
// If the database cannot write, it fails, though the note may be stored later.
// It takes one call at a time.
func (s *Engine) SetNote(note []byte) error {
	if !s.noting.TryLock() {
		return fmt.Errorf("%w: an earlier note is still waiting", dbguard.ErrStuck)
	}
	engine := func() error {
		defer s.noting.Unlock()
		return s.use(func() error { return s.db.SetNote(note) })
	}
	return s.patient.Await(s.limits.patience, engine, nil)
}

// Renew gives the store a new disk id, because it may lack records that it once
// held. The logs stay. It must not run beside a call of Disk.
func (s *Engine) Renew() error { return s.use(s.db.Renew) }
