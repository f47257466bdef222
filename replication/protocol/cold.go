package protocol

import (
	"maps"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// coldFor is how long a node that has started again copies before writes wait for it. At first it is busy with all its
// partitions at once, and a write to one that is current would wait behind what the others have missed.
const coldFor = time.Second

// warmFrom says when each node that has started again stops being cold. It is replaced, and never changed.
type warmFrom map[ids.Node]time.Duration

// noteRestarts needs the applying lock.
func (s *Set) noteRestarts(old, state *metadata.State) {
	warm := maps.Clone(*s.warm.Load())
	for _, n := range state.Nodes {
		if was := old.Node(n.ID); was != nil && was.Incarnation != n.Incarnation {
			warm[n.ID] = s.now() + coldFor
		}
	}
	s.warm.Store(&warm)
}

// tooCold reports whether a follower outside the in-sync set is left to warm up. Where it is needed for commits, it is not.
// It needs the lock.
func (t *Tenure) tooCold(f *tracked) bool {
	set := t.r.set
	return !t.r.belowMinISR() && set.now() < (*set.warm.Load())[f.node]
}
