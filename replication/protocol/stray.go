package protocol

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// sweep deletes the logs that are no replica's, but only on evidence: their
// topic was deleted, or the metadata that once put them here has moved them on.
// It needs the applying lock.
func (s *Set) sweep(state *metadata.State) {
	if len(s.strays) == 0 || !state.IsLatest(s.cfg.Process) {
		return
	}
	deleted := make(map[ids.Topic]bool, len(state.Deleted))
	for _, id := range state.Deleted {
		deleted[id] = true
	}
	var kept []ids.Partition
	for _, id := range s.strays {
		_, p := state.Partition(id)
		movedOn := p != nil && !p.Lost() && !s.doubts.has(id)
		switch {
		case s.Replica(id) != nil:
		case deleted[id.Topic], movedOn:
			s.delete(id)
		default:
			kept = append(kept, id)
		}
	}
	s.strays = kept
}

// delete deletes a stray log. It needs the applying lock.
func (s *Set) delete(id ids.Partition) {
	s.cfg.Storage.Delete(id)
	s.doubts.remove(id)
}

// Strays lists the logs that are no replica's, and that there is no evidence to delete. It takes the applying lock.
func (s *Set) Strays() []ids.Partition {
	s.applying.Lock()
	defer s.applying.Unlock()
	return slices.Clone(s.strays)
}

// Discard deletes those of some logs that are still strays. It is for an operator's command. It takes the applying lock.
func (s *Set) Discard(logs []ids.Partition) {
	s.applying.Lock()
	defer s.applying.Unlock()
	named := make(map[ids.Partition]bool, len(logs))
	for _, id := range logs {
		named[id] = true
	}
	var kept []ids.Partition
	for _, id := range s.strays {
		if named[id] {
			s.delete(id)
		} else {
			kept = append(kept, id)
		}
	}
	s.strays = kept
}
