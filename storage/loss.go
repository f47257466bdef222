package storage

import (
	"errors"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// This file is what Open does if the database may have lost commits. The verdict
// stands until all of it is durable, so after a crash every step is taken again.

// admitLoss draws a new disk id, so that no log counts as complete. It also
// keeps the tables that the lost commits had added to open segments.
func (s *Engine) admitLoss(logs map[ids.Partition]*catalog.Log) error {
	s.opts.Logger.Error("the write-ahead log is damaged, and records that were acknowledged are missing here; "+
		"the rest is kept, and counts as an incomplete copy", "dir", s.opts.Dir, "set_aside_in", s.path(setAsideDir))
	batch := s.db.NewBatch()
	for id, l := range logs {
		for i := range l.Segments {
			seg := &l.Segments[i]
			if seg.Closed {
				continue
			}
			seg.Closed = true // or the next spill would overwrite those tables
			batch.PutSegment(id, *seg)
			if err := s.keepIfLonger(s.files.Path(seg.ID), seg.Size); err != nil {
				return err
			}
		}
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	return s.db.Renew()
}

func (s *Engine) keepIfLonger(path string, size int64) error {
	info, err := s.opts.FS.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // its log will be marked as damaged
	}
	if err != nil || info.Size() <= size {
		return err
	}
	return s.keep(path)
}

// keep gives a file a second name among those that are set aside.
func (s *Engine) keep(path string) error {
	fsys, dir := s.opts.FS, s.path(setAsideDir)
	if err := dbguard.MakeDir(fsys, dir); err != nil {
		return err
	}
	err := vfs.LinkOrCopy(fsys, path, fsys.PathJoin(dir, fsys.PathBase(path)))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return dbguard.SyncDir(fsys, dir)
}

// clearStrays deals with the segment files that the catalogue does not list.
// Only a catalogue that is known to be whole proves that they were removed from
// it or never entered it. Otherwise they are set aside.
func (s *Engine) clearStrays(strays map[segment.ID]bool) error {
	if s.db.Verdict() == dbguard.Whole {
		for id := range strays {
			s.unlinks.push(removal{id: id})
		}
		return nil
	}
	if len(strays) == 0 {
		return s.db.Settle()
	}
	fsys, aside := s.opts.FS, s.path(setAsideDir)
	s.opts.Logger.Warn("setting aside the segments that the catalogue cannot account for", "files", len(strays), "set_aside_in", aside)
	if err := dbguard.MakeDir(fsys, aside); err != nil {
		return err
	}
	for id := range strays {
		if err := s.files.MoveTo(id, aside); err != nil {
			return err
		}
	}
	for _, dir := range []string{aside, s.path(segmentsDir)} {
		if err := dbguard.SyncDir(fsys, dir); err != nil {
			return err
		}
	}
	return s.db.Settle()
}
