package protocol

import (
	"github.com/ebb/ebb/internal/logstate"
)

// cutBack answers Diverged. It truncates to where the two logs' epochs part, and not to the high watermark,
// which lags. If that would drop records that may be committed, the replica forks instead. It needs the lock.
func (r *Replica) cutBack(shared Position) error {
	b, epochs := r.log.Bounds(), r.log.Epochs()
	_, ownEnd := epochs.End(shared.LastEpoch, b.End)
	end := max(min(ownEnd, shared.End), 0)
	aboveWatermark := end >= b.Committed
	// Only the metadata vouches that a tail which the leader lacks was never committed. It cannot do so for a log in doubt.
	uncommitted := aboveWatermark && !r.set.doubts.has(r.id)
	givenUp := r.givenUp()
	logger := r.set.cfg.Logger
	switch {
	case uncommitted, givenUp && aboveWatermark:
		logger.Info("cutting an uncommitted tail that the leader does not have", "partition", r.name(), "from", end, "to", b.End)
		return r.noteFailure(r.log.Truncate(end))
	case givenUp:
		logger.Warn("deleting committed records that an accepted loss has given up", "partition", r.name(), "from", end, "to", b.End)
		return r.reset(logstate.Checkpoint{})
	}
	r.fork()
	r.set.doubts.add(r.id)
	logger.Error("the leader lacks records that were committed; keeping them, and not following",
		"partition", r.name(), "leader", r.part.Leader, "from", end, "to", b.End)
	return nil
}

// givenUp reports whether an accepted loss covers all of the log. It does not cover what was written after it. It needs the
// lock.
func (r *Replica) givenUp() bool {
	return r.part.LossEpoch > 0 && r.log.Epochs().Last() < r.part.LossEpoch
}

// fork notes that the replica has committed records that its leader lacks. It needs the lock.
func (r *Replica) fork() {
	r.forked = true
	r.set.troubled.Store(true)
}
