package protocol

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// A damaged log is cured in three steps. It stops following. It has the metadata
// say that it is not complete. Only then does it start again, empty. The epoch
// must have risen meanwhile, or a leader might yet vouch for the old records.

// noticeDamage takes the next step in the cure of a log that is damaged, if it is. It needs the lock.
func (r *Replica) noticeDamage() {
	if !r.damaged() {
		hasMetadata := r.part.Epoch != ids.NoEpoch
		if !hasMetadata || !r.log.Damaged() {
			return
		}
		r.damagedIn = r.part.Epoch
		r.set.troubled.Store(true)
		r.dropSession()
	}
	replaceable := r.part.Leader != ids.NoNode && !r.part.Complete().Has(r.self())
	switch {
	case r.mustReportDamage():
		r.propose()
	case !replaceable:
		// It is the last complete copy, or there is no leader to copy from.
	case r.set.doubts.has(r.id) && !r.givenUp():
		// Its intact part may be the only copy of something, so an operator must choose.
		r.fork()
	default:
		r.rebuild()
	}
}

// damaged reports whether damage has been noticed, and is not cured yet. It needs the lock.
func (r *Replica) damaged() bool { return r.damagedIn != ids.NoEpoch }

// rebuild wipes a damaged log, and follows the leader again. It needs the lock.
func (r *Replica) rebuild() {
	if err := r.reset(logstate.Checkpoint{}); err != nil {
		return // The next call of noticeDamage tries again.
	}
	r.set.cfg.Logger.Warn("rebuilding a damaged replica from the leader", "partition", r.name())
	r.damagedIn = ids.NoEpoch
	r.resubscribe()
}

// mustReportDamage reports whether the metadata has yet to hear of the damage. The last
// complete copy keeps quiet, since most of it may still be read. It needs the lock.
func (r *Replica) mustReportDamage() bool {
	if !r.damaged() {
		return false
	}
	complete := r.part.Complete()
	if complete.Has(r.self()) {
		return len(complete) > 1
	}
	return r.part.Epoch == r.damagedIn
}
