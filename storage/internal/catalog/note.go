package catalog

import "bytes"

// Note returns what SetNote stored last, or nil.
func (db *DB) Note() (note []byte, err error) {
	err = db.each([]byte{kindNote}, []byte{kindNote + 1}, func(_, value []byte) error {
		note = bytes.Clone(value)
		return nil
	})
	return note, err
}

// SetNote replaces the note, and syncs.
func (db *DB) SetNote(note []byte) error {
	b := db.NewBatch()
	_ = b.b.Set([]byte{kindNote}, note, nil)
	return b.Commit()
}
