package storage

import (
	"errors"
	"io/fs"

	"github.com/ebb/ebb/storage/internal/segment"
)

// removal is for a segment that the stored catalogue does not list.
type removal struct {
	id       segment.ID
	size     int64 // So much of totals.segmentBytes is this file's.
	setAside bool  // It is damaged, and is kept for an operator.
	// pack is set if others may still use the file. The removal then ends one hold on it.
	pack *pack
}

func (e *Engine) unlink(r removal) {
	// If the commit that removed the file is ever lost, that must be noticed.
	err := e.db.Attest()
	if err != nil {
		e.fail(err)
		return
	}
	if r.pack != nil {
		if r.setAside {
			e.keepDamaged(r.id)
		}
		size, last := e.packs.release(r.pack)
		if !last {
			return
		}
		r = removal{id: r.id, size: size}
	}
	if r.setAside {
		err = e.files.MoveTo(r.id, e.path(damagedDir))
	} else {
		err = e.files.Remove(r.id)
	}
	if err != nil {
		e.opts.Logger.Warn("cannot remove a segment; the next start tries again", "error", err)
	}
	e.totals.segmentBytes.Add(-r.size)
	e.space.stale.Wake()
}

// keepDamaged gives a pack, which other segments may still need, a second name among the damaged files.
func (e *Engine) keepDamaged(id segment.ID) {
	if err := e.link(e.files.Path(id), damagedDir); !errors.Is(err, fs.ErrNotExist) {
		e.complain("cannot keep a damaged segment", err)
	}
}

func (e *Engine) unlinkAll() {
	for {
		r, ok := e.unlinks.pop()
		if !ok {
			return
		}
		e.unlink(r)
	}
}
