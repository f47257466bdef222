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
func (e *Engine) admitLoss(logs map[ids.Partition]*catalog.Log) error {
	e.opts.Logger.Error("the write-ahead log is damaged, and records that were acknowledged are missing here; "+
		"the rest is kept, and counts as an incomplete copy", "dir", e.opts.Dir, "set_aside_in", e.path(setAsideDir))
	batch := e.db.NewBatch()
	growing := map[segment.ID]int64{} // These are the files that may have grown, and the sizes that are catalogued.
	for id, l := range logs {
		for i := range l.Segments {
			seg := &l.Segments[i]
			if !seg.Closed || seg.Pack != 0 {
				growing[seg.File()] = max(growing[seg.File()], seg.Size)
			}
			if !seg.Closed {
				seg.Closed = true // The next spill would otherwise overwrite those tables.
				batch.PutSegment(id, *seg)
			}
		}
	}
	for id, size := range growing {
		if err := e.keepIfLonger(e.files.Path(id), size); err != nil {
			return err
		}
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	return e.db.Renew()
}

// keepIfLonger keeps a segment file that holds more than the catalogue says.
func (e *Engine) keepIfLonger(path string, size int64) error {
	info, err := e.opts.FS.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Its log will be marked as damaged.
	}
	if err != nil || info.Size() <= size {
		return err
	}
	return e.keep(path)
}

// keep gives a file a second name among those that are set aside.
func (e *Engine) keep(path string) error { return e.link(path, setAsideDir) }

// link gives a file a second name in one of the engine's directories.
func (e *Engine) link(path, dirName string) error {
	fsys, dir := e.opts.FS, e.path(dirName)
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
func (e *Engine) clearStrays(strays map[segment.ID]bool) error {
	if e.db.Verdict() == dbguard.Whole {
		for id := range strays {
			e.unlinks.push(removal{id: id})
		}
		return nil
	}
	if len(strays) == 0 {
		return e.db.Settle()
	}
	fsys, aside := e.opts.FS, e.path(setAsideDir)
	e.opts.Logger.Warn("setting aside the segments that the catalogue cannot account for",
		"files", len(strays), "set_aside_in", aside)
	if err := dbguard.MakeDir(fsys, aside); err != nil {
		return err
	}
	for id := range strays {
		if err := e.files.MoveTo(id, aside); err != nil {
			return err
		}
	}
	for _, dir := range []string{aside, e.path(segmentsDir)} {
		if err := dbguard.SyncDir(fsys, dir); err != nil {
			return err
		}
	}
	return e.db.Settle()
}
