package protocol

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// Each replica compacts by itself, so a copy that takes an old value from one
// source and goes on from another, which has dropped the key's tombstone, would
// bring the key back. A log's Purged prevents that. It says two things:
//
//   - Tombstones below it may be missing.
//   - The log holds no value that a tombstone below it deletes.
//
// A copy that starts from a checkpoint has a Purged above its End. There the
// second part is a promise about records that are yet to come, and only a
// source that has purged as far can keep it. With any other source the copy
// first takes the promise back, and keeps what it has. If it then returns to a
// source that has purged further, it must start again.
//
// A marker stays while a batch of its transaction does, so it may lie below
// Purged on one source and be gone from another. A copy that has such a batch
// and awaits the marker therefore keeps its promise with no other source.

// mustRestart reports whether a log that has come as far as next cannot go on
// from this one as it is: what follows is gone, lacks tombstones that it has
// not seen, or has values that it has promised not to hold.
func mustRestart(b logstate.Bounds, next, purged ids.Offset) bool {
	gone := next < b.Start
	missesTombstones := b.Purged > max(next, purged)
	breaksPromise := purged > max(next, b.Purged)
	return gone || missesTombstones || breaksPromise
}

// retract takes back what the log has promised beyond a source's Purged, and reports whether there was anything. It needs
// the lock.
func (r *Replica) retract(purged ids.Offset) bool {
	b := r.log.Bounds()
	if b.Purged <= max(b.End, purged) {
		return false
	}
	r.log.LowerPurged(purged)
	return true
}

// purgedBy returns how much of the log's promise a source that has purged so far can keep. It needs the lock.
func (r *Replica) purgedBy(source ids.Node, purged ids.Offset) ids.Offset {
	if r.promisedBy != r.originOf(source) && r.log.Bounds().AnyOpen {
		return 0
	}
	return purged
}

// disown takes back all that a checkpoint has said about records that the log lacks. It is for when other records may come
// to have their offsets. The producers' state would otherwise pass over those, and so take a batch twice. It needs the lock.
func (r *Replica) disown() {
	r.retract(0)
	r.log.ForgetProducersAhead()
}

// mayHaveLostItsSequel reports whether the replica has just learnt of a decision
// that may have given up the records which follow its own. It needs the lock.
func (r *Replica) mayHaveLostItsSequel(old *metadata.Partition) bool {
	p, last := r.part, r.log.Epochs().Last()
	lossAccepted := p.LossEpoch != old.LossEpoch && last < p.LossEpoch
	recovered := old.Epoch == ids.NoEpoch && r.set.State().RecoveredSince(p, last)
	return lossAccepted || recovered
}

// restart takes a Restart, after which the replica must ask again. If only its promise was
// in the way, it keeps its records. If more was, it will be told once more. It needs the lock.
func (r *Replica) restart(source ids.Node, c logstate.Checkpoint) error {
	retracted := r.retract(r.purgedBy(source, c.Purged))
	if !retracted {
		if err := r.reset(c); err != nil {
			return err
		}
	}
	r.promisedBy = r.originOf(source)
	return nil
}

// holdToPromise reports whether Data from a source that has purged so far keeps the log's promise. If not,
// it takes the promise back, and the replica must ask again. It needs the lock.
func (r *Replica) holdToPromise(source ids.Node, purged ids.Offset) (kept bool) {
	if r.promisedByLevel1(source, purged) {
		return true
	}
	retracted := r.retract(r.purgedBy(source, purged))
	r.promisedBy = r.originOf(source)
	return !retracted
}
