package protocol

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// rememberHandoverFor outlasts the 10 minutes within which every stock client looks its leaders up again.
const rememberHandoverFor = 15 * time.Minute

// Handed says when this node handed a leadership over.
type Handed struct {
	Partition ids.Partition `json:"partition"`
	At        time.Time     `json:"at"`
}

// handed are the leaderships that this node has handed over, and not got back. Clients may still come
// here for them. Every method takes its lock, which may be taken under a replica's.
type handed struct {
	mu sync.Mutex
	at map[ids.Partition]time.Time
	// swept is when the old entries were last dropped.
	swept time.Time
}

func (h *handed) add(id ids.Partition, at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if at.Sub(h.swept) > rememberHandoverFor {
		maps.DeleteFunc(h.at, func(_ ids.Partition, then time.Time) bool { return at.Sub(then) > rememberHandoverFor })
		h.swept = at
	}
	h.at[id] = at
}

func (h *handed) remove(id ids.Partition) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.at, id)
}

// HandedOver returns when this node's last tenure of a partition ended, if that was lately and by a handover. It takes the
// lock of handed.
func (s *Set) HandedOver(id ids.Partition) (at time.Time, ok bool) {
	s.handed.mu.Lock()
	defer s.handed.mu.Unlock()
	at, ok = s.handed.at[id]
	return at, ok && s.cfg.Now().Sub(at) <= rememberHandoverFor
}

// AllHanded lists, sorted, what the node's next process should get in Config.Handed. It takes the lock of handed.
func (s *Set) AllHanded() []Handed {
	s.handed.mu.Lock()
	defer s.handed.mu.Unlock()
	var all []Handed
	for _, id := range slices.SortedFunc(maps.Keys(s.handed.at), ids.Partition.Compare) {
		all = append(all, Handed{Partition: id, At: s.handed.at[id]})
	}
	return all
}
