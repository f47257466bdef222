package replication

import (
	"slices"
	"sync"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/protocol"
)

// ReadSet follows any number of readers for as long as it is open, and says which of them have news.
// A reader has news when its high watermark or its log start has risen, and when it has ended.
// The set is for one goroutine.
type ReadSet struct {
	woken await.Signal
	// members has nil at the numbers in free.
	members []*member
	free    []int

	// mu guards changed, and listed in each member. It is taken under a replica's lock.
	mu      sync.Mutex
	changed []*member
}

// member is one reader of a set.
type member struct {
	set     *ReadSet
	replica *protocol.Replica
	crowd   *crowd
	index   int
	// listed means that it is in the set's changed.
	listed bool
}

// NewReadSet returns an empty set, which must be closed.
func NewReadSet() *ReadSet { return &ReadSet{woken: await.NewSignal()} }

// Add follows a reader from now on. Readers are numbered from 0 as they are added, but the number of one that was removed is used again.
func (s *ReadSet) Add(r *Reader) (number int) {
	if len(s.free) == 0 {
		s.free = append(s.free, len(s.members))
		s.members = append(s.members, nil)
	}
	number = s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	m := &member{set: s, replica: r.replica, crowd: r.crowd, index: number}
	s.members[number] = m
	r.replica.Watch(protocol.Committed|protocol.Trimmed, m)
	return number
}

// Covers reports whether the news under a number are those of another reader too. They are if it reads the same replica.
func (s *ReadSet) Covers(number int, r *Reader) bool { return s.members[number].replica == r.replica }

// Remove stops following a reader.
func (s *ReadSet) Remove(number int) {
	m := s.members[number]
	m.replica.Unwatch(m)
	s.members[number] = nil
	s.free = append(s.free, number)
}

// Woken receives a token when Changed may have something.
func (s *ReadSet) Woken() <-chan struct{} { return s.woken }

// Changed returns, in rising order, the numbers of the readers that have had news since the last call. It takes the lock.
func (s *ReadSet) Changed() []int {
	s.mu.Lock()
	var changed []int
	for _, m := range s.changed {
		m.listed = false
		if s.members[m.index] == m {
			changed = append(changed, m.index)
		}
	}
	clear(s.changed)
	s.changed = s.changed[:0]
	s.mu.Unlock()
	slices.Sort(changed)
	return changed
}

// Close stops following the readers.
func (s *ReadSet) Close() {
	for _, m := range s.members {
		if m != nil {
			m.replica.Unwatch(m)
		}
	}
}

// Wake takes the set's lock.
func (m *member) Wake() {
	s := m.set
	s.mu.Lock()
	if !m.listed {
		m.listed = true
		s.changed = append(s.changed, m)
	}
	s.mu.Unlock()
	if m.replica.Readers() >= crowdSize {
		m.crowd.wakeSoon(s.woken)
	} else {
		s.woken.Wake()
	}
}
