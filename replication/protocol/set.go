package protocol

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Set is the replicas of one node.
type Set struct {
	cfg     Config
	state   atomic.Pointer[metadata.State]
	applied atomic.Uint64
	// tokens counts the sessions that this process has opened.
	tokens atomic.Uint64
	// quorum is true if the quorum has just answered.
	quorum atomic.Bool
	// controls is true while this node is the controller, or knows of none.
	controls atomic.Bool
	// full is true while the disk is too full for producers' writes.
	full atomic.Bool
	// troubled means that a replica has lost its leader, is damaged or has forked, and the Reporter has yet to look.
	troubled atomic.Bool
	// unreached are the nodes that this one cannot dial.
	unreached atomic.Pointer[metadata.Nodes]

	born time.Time
	// stalled is the time, in nanoseconds, in which this node has stood still.
	stalled atomic.Int64
	// ticked is when Tick was last called. It belongs to the goroutine that calls it.
	ticked time.Duration

	activity activity
	wave     wave
	warm     atomic.Pointer[warmFrom]

	// applying keeps Apply apart from the Follows that may have to wait for it. It guards parked and strays.
	applying sync.Mutex
	parked   []parked
	// strays are the logs that are not, or not yet, a replica's.
	strays []ids.Partition

	// mu guards replicas and sorted.
	mu       sync.RWMutex
	replicas map[ids.Partition]*Replica
	// sorted is nil when it must be made again.
	sorted []*Replica

	// Each of these has a lock of its own.
	work   work
	lease  lease
	doubts doubts
	handed handed
}

// NewSet returns a set without replicas. The first state that it is given must
// hold the registration of this process.
func NewSet(cfg Config) *Set {
	s := &Set{
		cfg:      cfg,
		born:     cfg.Now(),
		strays:   cfg.Storage.Partitions(),
		replicas: map[ids.Partition]*Replica{},
		work:     work{outboxes: map[Link]*queue{}},
		lease:    lease{witnesses: map[ids.Node]witness{}, prods: map[ids.Node]prod{}},
		doubts:   doubts{logs: map[ids.Partition]bool{}},
		handed:   handed{at: map[ids.Partition]time.Time{}},
	}
	s.warm.Store(&warmFrom{})
	for _, h := range cfg.Handed {
		s.handed.add(h.Partition, h.At)
	}
	for _, id := range cfg.Doubted {
		s.doubts.add(id)
	}
	return s
}

// State is the metadata that was applied last. It takes no lock.
func (s *Set) State() *metadata.State { return s.state.Load() }

// Applied is the index of the latest metadata that every replica has taken in. It takes no lock.
func (s *Set) Applied() uint64 { return s.applied.Load() }

// Process is the incarnation of the node that the set belongs to. It takes no lock.
func (s *Set) Process() metadata.Process { return s.cfg.Process }

// Replica returns this node's replica of a partition, or nil. It takes the table's lock.
func (s *Set) Replica(id ids.Partition) *Replica {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.replicas[id]
}

// All returns the replicas, sorted by their ids. The slice is shared. It takes the table's lock.
func (s *Set) All() []*Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.replicas), func(a, b *Replica) int { return a.id.Compare(b.id) })
	}
	return s.sorted
}

// SetQuorum says whether the quorum has just answered. Unless it has, no
// handover begins, and one that was proposed does not hold writes for long. It takes no lock.
func (s *Set) SetQuorum(there bool) { s.quorum.Store(there) }

// SetController names the node that this one takes for the controller, or NoNode. It takes no lock.
func (s *Set) SetController(n ids.Node) { s.controls.Store(n == s.cfg.Process.Node || n == ids.NoNode) }

// abdicating reports whether this node is about to pass the controller's role on, or is doing so. It takes no lock.
func (s *Set) abdicating() bool {
	if !s.controls.Load() {
		return false
	}
	self := s.State().Node(s.cfg.Process.Node)
	return self.Stopping || self.Maintenance
}

// SetUnreached names the nodes that this one cannot dial. They are not given back the leaderships that they prefer. It takes
// no lock.
func (s *Set) SetUnreached(nodes metadata.Nodes) { s.unreached.Store(&nodes) }

// reaches reports whether this node can dial another. It takes no lock.
func (s *Set) reaches(n ids.Node) bool {
	unreached := s.unreached.Load()
	return unreached == nil || !unreached.Has(n)
}

// SetFull says whether the disk is too full for producers' writes. It takes each replica's lock.
func (s *Set) SetFull(full bool) {
	wasFull := s.full.Swap(full)
	if wasFull == full {
		return
	}
	for _, r := range s.All() {
		r.Synced()
	}
}

// clogged reports whether the link to a follower is waiting for it to take what was sent. It needs no lock.
func (s *Set) clogged(follower ids.Node) bool {
	return s.cfg.Clogged != nil && s.cfg.Clogged(Link{Peer: follower, Leading: true})
}

// Close ends every leadership and subscription. It takes each replica's lock.
func (s *Set) Close() {
	for _, r := range s.All() {
		r.close()
	}
}
