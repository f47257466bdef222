// Package protocol is the replication protocol: leader and follower, the
// in-sync set, the high watermark, handover, and the copy that fills a new
// replica.
//
// It starts no goroutine and touches no clock, socket or disk but those that
// it is given. Events come in as calls on a Set, and what there is to send or
// propose is fetched from it, so one loop can run a whole cluster. It is safe
// for concurrent use, with a lock for each partition.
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
	tokens  atomic.Uint64
	quorum  atomic.Bool
	full    atomic.Bool
	// unreached are the nodes that this one cannot dial.
	unreached atomic.Pointer[metadata.Nodes]
	born      time.Time
	stalled   atomic.Int64 // nanoseconds that do not count
	ticked    time.Duration

	// applying orders Apply with the Follows that have to wait for it.
	applying sync.Mutex
	parked   []parked
	strays   []ids.Partition // logs that are not, or not yet, a replica's

	mu       sync.RWMutex
	replicas map[ids.Partition]*Replica
	sorted   []*Replica // nil when it must be made again

	work   work
	lease  lease
	doubts doubts
}

// NewSet returns a set without replicas. The first state that it is given must
// hold the registration of this run.
func NewSet(cfg Config) *Set {
	s := &Set{cfg: cfg, born: cfg.Now(), replicas: map[ids.Partition]*Replica{}, strays: cfg.Storage.Partitions()}
	s.work.outboxes = map[Link]*queue{}
	s.lease.witnesses, s.lease.prods = map[ids.Node]witness{}, map[ids.Node]prod{}
	for _, id := range cfg.Doubted {
		s.doubts.add(id)
	}
	return s
}

// State is the metadata that was applied last.
func (s *Set) State() *metadata.State { return s.state.Load() }

// Applied is the index of the latest metadata that every replica has taken in.
func (s *Set) Applied() uint64 { return s.applied.Load() }

// Process is the run of the node that the set belongs to.
func (s *Set) Process() metadata.Process { return s.cfg.Process }

// Replica returns this node's replica of a partition, or nil.
func (s *Set) Replica(id ids.Partition) *Replica {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.replicas[id]
}

// All returns the replicas in the order of their ids. The slice is shared.
func (s *Set) All() []*Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.replicas), func(a, b *Replica) int { return a.id.Compare(b.id) })
	}
	return s.sorted
}

// SetQuorum says whether the quorum has just answered. Unless it has, no
// handover begins, and one that was proposed does not hold writes for long.
func (s *Set) SetQuorum(there bool) { s.quorum.Store(there) }

// SetUnreached names the nodes that this one cannot dial. They are not given back the leaderships that they prefer.
func (s *Set) SetUnreached(nodes metadata.Nodes) { s.unreached.Store(&nodes) }

func (s *Set) reaches(n ids.Node) bool {
	unreached := s.unreached.Load()
	return unreached == nil || !unreached.Has(n)
}

// SetFull says whether the disk is too full for producers' writes.
func (s *Set) SetFull(full bool) {
	if s.full.Swap(full) != full {
		for _, r := range s.All() {
			r.Synced()
		}
	}
}

// Close ends every leadership and subscription.
func (s *Set) Close() {
	for _, r := range s.All() {
		r.close()
	}
}
