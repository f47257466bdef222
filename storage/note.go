package storage

// Note returns what SetNote stored last, or nil.
func (s *Store) Note() (note []byte, err error) {
	err = s.use(func() error {
		note, err = s.db.Note()
		return err
	})
	return note, err
}

// SetNote stores a few bytes for the store's owner. They are synced behind all
// that is durable, so a copy of the store that has the note also has all that.
func (s *Store) SetNote(note []byte) error {
	return s.use(func() error { return s.db.SetNote(note) })
}

// Renew gives the store a new disk id, because it may lack records that it once
// held. The logs stay. Call it before the store is shared.
func (s *Store) Renew() error { return s.use(s.db.Renew) }
