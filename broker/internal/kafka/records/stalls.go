package records

import (
	"maps"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

const (
	// stallFor outlasts a client's longest pause between two tries.
	stallFor = 2 * time.Second
	// glance is all that a stalled partition is waited for. It leaves time to look at the metadata.
	glance = 5 * time.Millisecond
)

// stalls remembers the partitions that a request has just waited for in vain,
// so that the client's retries do not each hold up its other partitions again.
type stalls struct {
	mu    sync.Mutex
	noted map[ids.Partition]time.Time
	swept time.Time
}

// note says that a wait for a partition was in vain. It takes the lock.
func (s *stalls) note(id ids.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.noted == nil {
		s.noted = map[ids.Partition]time.Time{}
	}
	if now.Sub(s.swept) > stallFor {
		maps.DeleteFunc(s.noted, func(_ ids.Partition, at time.Time) bool { return now.Sub(at) > stallFor })
		s.swept = now
	}
	// A glance that fails is no news, so now and then a request waits in full again.
	if _, stalled := s.noted[id]; !stalled {
		s.noted[id] = now
	}
}

// patience returns how long to wait for a partition. It takes the lock.
func (s *stalls) patience(id ids.Partition, usual time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.noted[id]) < stallFor {
		return min(glance, usual)
	}
	delete(s.noted, id)
	return usual
}
