package protocol

import (
	"errors"

	"github.com/ebb/ebb/internal/logstate"
)

// ErrForkedFromStore means that the log and the shared store hold different committed records, and that nobody has given either up.
var ErrForkedFromStore = errors.New("the leader has committed records that differ from those in the shared store")

var errOldCheckpoint = errors.New("the uploads no longer end at the checkpoint")

// mayDifferFromStore reports whether the log may lack or contradict records in
// the shared store. That takes an accepted loss or a recovered quorum since its
// last write. Nothing is written before the check, so a later write shows that it was made. It needs the lock.
func (r *Replica) mayDifferFromStore() bool {
	if !r.config.Remote && len(r.part.Objects()) == 0 {
		return false
	}
	last := r.log.Epochs().Last()
	lossSince := r.part.LossEpoch > 0 && last < r.part.LossEpoch && len(r.part.Objects()) > 0
	return lossSince || r.set.State().RecoveredSince(r.part, last)
}

// behindStore reports whether the shared store has, or may have, more than this log. It needs the lock.
func (t *Tenure) behindStore() bool {
	if t.unchecked {
		return true
	}
	return t.r.part.Remote != nil && t.r.log.Bounds().End < t.r.part.Uploaded()
}

// AwaitsStore reports whether the tenure takes no write until Restore and Checked have been called. It takes the lock.
func (t *Tenure) AwaitsStore() bool {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	return t.final == nil && t.behindStore()
}

// Restore holds the log against the checkpoint at the end of the listed
// uploads. A log that ends before that, or has other epochs, restarts there. It takes the lock.
func (t *Tenure) Restore(c logstate.Checkpoint) error {
	r := t.r
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case t.final != nil:
		return ErrNotLeader
	case !t.behindStore():
		return nil
	case c.Start != r.part.Uploaded():
		return errOldCheckpoint
	}
	b, epochs := r.log.Bounds(), r.log.Epochs()
	fitsStore := b.End >= c.Start && !epochs.Contradict(c.Epochs, c.Start-1)
	if fitsStore {
		return nil
	}
	lastCommitted := min(b.Committed, c.Start) - 1
	givenUp := epochs.At(b.Committed-1) < r.part.LossEpoch
	if epochs.Contradict(c.Epochs, lastCommitted) && !givenUp {
		r.fork()
		return ErrForkedFromStore
	}
	if err := r.reset(c); err != nil {
		return ErrNotTaken
	}
	r.disown()
	r.forked = false
	t.start = c.Start
	t.queueAll() // The followers must be told to restart too.
	t.r.notify(Released | Trimmed)
	return nil
}

// Checked says that the log agrees with the shared store, which holds nothing more that could be listed. It takes the lock.
func (t *Tenure) Checked() {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	if t.final != nil || !t.unchecked {
		return
	}
	t.unchecked = false
	for _, f := range t.followers {
		if follow := f.unanswered; follow != nil {
			f.unanswered = nil
			t.answerFollow(f, *follow)
		}
	}
	t.step()
	t.r.notify(Released)
}

// postpone keeps a Follow until the log is checked. An answer from a log that
// is about to restart could make the follower drop records that are right.
func (f *tracked) postpone(follow Message) {
	if f.unanswered == nil || !f.unanswered.after(follow.Session) {
		f.unanswered = &follow
	}
}
