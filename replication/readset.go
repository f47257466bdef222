package replication

import (
	"slices"
	"sync"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/protocol"
)

// ReadSet follows any number of readers for as long as it is open, and says which of them have news.
// A reader has news when its high watermark has risen, and when it has ended.
// The set is for one goroutine.
type ReadSet struct {
	woken   await.Signal
	members []*member

	// mu guards changed, and listed in each member. It is taken under a replica's lock.
	mu      sync.Mutex
	changed []int
}

// member is one reader of a set.
type member struct {
	set    *ReadSet
	reader *Reader
	index  int
	// listed means that the index is in the set's changed.
	listed bool
}

// NewReadSet returns an empty set, which must be closed.
func NewReadSet() *ReadSet { return &ReadSet{woken: await.NewSignal()} }

// Add follows a reader from now on. Readers are numbered from 0 as they are added.
func (s *ReadSet) Add(r *Reader) {
	m := &member{set: s, reader: r, index: len(s.members)}
	s.members = append(s.members, m)
	r.replica.Watch(protocol.Committed, m)
}

// Woken receives a token when Changed may have something.
func (s *ReadSet) Woken() <-chan struct{} { return s.woken }

// Changed returns, in rising order, the numbers of the readers that have had news since the last call. It takes the lock.
func (s *ReadSet) Changed() []int {
	s.mu.Lock()
	changed := s.changed
	s.changed = nil
	for _, i := range changed {
		s.members[i].listed = false
	}
	s.mu.Unlock()
	slices.Sort(changed)
	return changed
}

// Close stops following the readers.
func (s *ReadSet) Close() {
	for _, m := range s.members {
		m.reader.replica.Unwatch(m)
	}
}

// Wake takes the set's lock.
func (m *member) Wake() {
	s := m.set
	s.mu.Lock()
	if !m.listed {
		m.listed = true
		s.changed = append(s.changed, m.index)
	}
	s.mu.Unlock()
	s.woken.Wake()
}
