package protocol

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// noticeDamage takes a damaged log through its cure: it stops following, has
// the metadata say that it is not complete, and only then starts again empty.
// The epoch must have risen meanwhile, or a leader might yet vouch for it.
func (r *Replica) noticeDamage() {
	if r.damagedIn == ids.NoEpoch {
		if r.part.Epoch == ids.NoEpoch || !r.log.Damaged() {
			return
		}
		r.damagedIn, r.session, r.accepted = r.part.Epoch, Session{}, false
	}
	replaceable := r.part.Leader != ids.NoNode && !r.part.Complete().Has(r.self())
	switch {
	case r.mustReportDamage():
		r.propose()
	case replaceable && r.set.doubts.has(r.id) && !r.givenUp():
		// Its intact part may be the only copy of something, so an operator must choose.
		r.forked = true
	case replaceable && r.reset(logstate.Checkpoint{}):
		r.set.cfg.Logger.Warn("rebuilding a damaged replica from the leader", "partition", r.name())
		r.damagedIn = ids.NoEpoch
		r.resubscribe()
	}
}

func (r *Replica) mustReportDamage() bool {
	if r.damagedIn == ids.NoEpoch {
		return false
	}
	if complete := r.part.Complete(); complete.Has(r.self()) {
		return len(complete) > 1
	}
	return r.part.Epoch == r.damagedIn
}
