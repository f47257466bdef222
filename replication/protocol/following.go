package protocol

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

const (
	// FollowFor is how long after the quorum's last answer a follower serves clients. What it serves is committed whatever
	// the quorum says. The bound only keeps clients from waiting at a follower that has been left behind unawares.
	FollowFor = 2 * time.Second
	// readersStay is how long after a request a follower counts as having readers. It covers the pause between two fetches.
	readersStay = 5 * time.Second
)

// ErrOutOfTouch means that a follower has no word from its leader, or from the quorum. That may pass in a moment.
var ErrOutOfTouch = fmt.Errorf("%w, and cannot tell whether its copy is current", ErrNotLeader)

// Following is one unbroken stretch in which a follower serves clients. It lies within one session with the leader, and
// so the log is never cut or reset during one. Its replica's lock guards it.
type Following struct{ r *Replica }

// Follow returns the following, for a request that came at a moment and names an epoch or NoEpoch. It takes the lock.
func (r *Replica) Follow(epoch ids.Epoch, since time.Time) (*Following, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	otherEpoch := epoch != ids.NoEpoch && epoch != r.part.Epoch
	switch {
	case otherEpoch, !r.fitToServe():
		return nil, ErrNotLeader
	case !r.accepted, !r.set.Vouched(since, FollowFor):
		return nil, ErrOutOfTouch
	}
	if r.following == nil {
		r.following = &Following{r: r}
	}
	r.readUntil = r.set.now() + readersStay
	return r.following, nil
}

// fitToServe reports whether the metadata lets this replica serve as a follower. One that is being drained does so
// until it is released. It needs the lock.
func (r *Replica) fitToServe() bool {
	state := r.set.State()
	current := !r.closed && r.tenure == nil && r.part.ISR.Has(r.self())
	return current && state.Level.Has(release.FollowerReads) && state.Node(r.self()).Serving()
}

// endFollowing turns the follower's readers away, and wakes those that wait. It needs the lock.
func (r *Replica) endFollowing() {
	if r.following != nil {
		r.following = nil
		r.notify(Committed)
	}
}

// hasReaders reports whether clients wait here for the high watermark. It needs the lock.
func (r *Replica) hasReaders() bool {
	return r.following != nil && (len(r.watches) > 0 || r.set.now() < r.readUntil)
}

// Offsets returns where the log stands. The high watermark may trail the leader's. It takes the lock.
func (f *Following) Offsets() (Offsets, error) {
	f.r.mu.Lock()
	defer f.r.mu.Unlock()
	if f.r.following != f {
		return Offsets{}, ErrNotLeader
	}
	return f.r.offsets(f.r.log.Bounds()), nil
}

// AwaitsStore is false, since only a leader holds its log against the shared store. It needs no lock.
func (*Following) AwaitsStore() bool { return false }

// Refer names nobody, since only the leader knows how far each follower is. It needs no lock.
func (*Following) Refer(string, ids.Offset) ids.Node { return ids.NoNode }
