package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Consumers must be able to commit while a disk is full, since reading on is how
// a backlog is cleared. So the partitions of groups do without a full node where they can.

// fullLag is the lag at which such a partition drops a follower that is full.
const fullLag = time.Second

// sparesFull reports whether a follower that lags is full, and commits could go on without it. others is how many followers
// are being dropped already. It needs the lock.
func (t *Tenure) sparesFull(f *tracked, others int, now time.Duration) bool {
	enoughRemain := len(t.r.part.ISR)-others-1 >= t.r.minISR
	return t.r.internal && f.full && now-f.caughtUp > fullLag && enoughRemain
}

// avoidFull amends the successor that the metadata names: a full leader hands over, and a full follower does not take over.
// It needs the lock.
func (t *Tenure) avoidFull(successor ids.Node, urgent bool) (ids.Node, bool) {
	r := t.r
	if !r.internal || urgent || r.part.Move != nil {
		return successor, urgent
	}
	if r.set.full.Load() {
		for _, f := range t.followers {
			n := r.set.State().Node(f.node)
			current := f.streaming && r.part.ISR.Has(f.node) && !r.part.Restarted.Has(f.node)
			willing := n.Serving() && !n.Maintenance && !n.Leaving()
			if current && willing && !f.full {
				return f.node, true
			}
		}
	}
	if f := t.follower(successor); f != nil && f.full {
		return ids.NoNode, false
	}
	return successor, false
}
