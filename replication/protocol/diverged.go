package protocol

import (
	"github.com/ebb/ebb/internal/logstate"
)

// cutBack truncates to where the histories part, never to the high watermark, which lags.
func (r *Replica) cutBack(m Message) bool {
	b, epochs := r.log.Bounds(), r.log.Epochs()
	_, end := epochs.End(m.LastEpoch, b.End)
	end = max(min(end, m.End), 0)
	// The stored high watermark lags. Only the metadata vouches for what is above it, and not for a log in doubt.
	uncommitted := end >= b.Committed && !r.set.doubts.has(r.id)
	givenUp := r.givenUp()
	switch {
	case uncommitted, givenUp && end >= b.Committed:
		r.set.cfg.Logger.Info("cutting an uncommitted tail that the leader does not have", "partition", r.name(), "from", end, "to", b.End)
		return r.succeeded(r.log.Truncate(end))
	case givenUp:
		r.set.cfg.Logger.Warn("deleting committed records that an accepted loss has given up", "partition", r.name(), "from", end, "to", b.End)
		return r.reset(logstate.Checkpoint{})
	}
	r.forked = true
	r.set.doubts.add(r.id)
	r.set.cfg.Logger.Error("the leader lacks records that were committed; keeping them, and not following",
		"partition", r.name(), "leader", r.part.Leader, "from", end, "to", b.End)
	return true
}

// givenUp reports whether an accepted loss covers all of the log. It does not cover what was written after it.
func (r *Replica) givenUp() bool {
	return r.part.LossEpoch > 0 && r.log.Epochs().Last() < r.part.LossEpoch
}
