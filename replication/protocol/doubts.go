package protocol

import (
	"maps"
	"slices"
	"sync"

	"github.com/ebb/ebb/internal/ids"
)

// doubts are the logs that may hold committed records of which the metadata knows nothing: those from before the quorum was
// rebuilt, and those that have forked. A doubt ends when the log leads, or is found to be a prefix of its leader's. Every
// method takes the doubts' lock, which may be taken under a replica's.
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
	d.logs[id] = true
}

func (d *doubts) remove(id ids.Partition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, id)
}

// Doubted lists, sorted, the logs that the node's next process must get in Config.Doubted. It takes the doubts' lock.
func (s *Set) Doubted() []ids.Partition {
	s.doubts.mu.Lock()
	defer s.doubts.mu.Unlock()
	return slices.SortedFunc(maps.Keys(s.doubts.logs), ids.Partition.Compare)
}
