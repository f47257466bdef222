package protocol

import (
	"github.com/ebb/ebb/internal/metadata"
)

// Heirs describes the followers that could take a leadership over once they are current.
type Heirs struct {
	// Full are those that have no room to catch up.
	Full metadata.Nodes
	// Synced sums the log ends of those that are out of sync, so that it rises while any comes closer.
	Synced int64
}

// Heirs describes the followers, if this replica leads. It takes the lock.
func (r *Replica) Heirs() (h Heirs) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tenure == nil {
		return h
	}
	for _, f := range r.tenure.followers {
		if r.part.ISR.Has(f.node) {
			continue
		}
		h.Synced += int64(max(f.durable, 0))
		if f.full {
			h.Full = append(h.Full, f.node)
		}
	}
	return h
}
