package protocol

import (
	"maps"
	"slices"
	"sync"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// doubts are the logs that may hold committed records of which the metadata
// knows nothing: those from before the quorum was rebuilt, and those that have
// forked. A doubt ends when the log leads, or is found to be a prefix of its
// leader's. The lock is taken under a replica's.
type doubts struct {
	mu   sync.Mutex
	logs map[ids.Partition]bool
}

func (d *doubts) has(id ids.Partition) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logs[id]
}

func (d *doubts) add(id ids.Partition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.logs == nil {
		d.logs = map[ids.Partition]bool{}
	}
	d.logs[id] = true
}

func (d *doubts) remove(id ids.Partition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, id)
}

// Doubted lists, in order, the logs that the next run must get in Config.Doubted.
func (s *Set) Doubted() []ids.Partition {
	s.doubts.mu.Lock()
	defer s.doubts.mu.Unlock()
	return slices.SortedFunc(maps.Keys(s.doubts.logs), ids.Partition.Compare)
}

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

func (s *Set) delete(id ids.Partition) {
	s.cfg.Storage.Delete(id)
	s.doubts.remove(id)
}

// Strays lists the logs that are no replica's, and that there is no evidence to delete.
func (s *Set) Strays() []ids.Partition {
	s.applying.Lock()
	defer s.applying.Unlock()
	return slices.Clone(s.strays)
}

// Discard deletes those of some logs that are still strays. It is for an operator's command.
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
