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
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

const (
	// TickEvery is how often Set.Tick should be called.
	TickEvery = 50 * time.Millisecond
	// stall is the longest gap between ticks that counts as time passed. In a
	// longer one this node stood still, which is not its followers' fault.
	stall = 10 * TickEvery
)

// Log is a partition's records. Only Read waits for a disk.
type Log interface {
	Bounds() logstate.Bounds
	Epochs() logstate.Epochs
	CheckProducer(record.Batch) (logstate.Duplicate, error)
	Checkpoint() logstate.Checkpoint
	Damaged() bool
	Append(logstate.Chunk) error
	Commit(ids.Offset)
	Truncate(ids.Offset) error
	Reset(logstate.Checkpoint) error
	SetStart(ids.Offset)
	LowerPurged(ids.Offset)
	ForgetProducersAhead()
	Read(dst []byte, from, limit ids.Offset, maxBytes int) (logstate.Chunk, error)
	BytesFrom(ids.Offset) int64
}

// Storage holds a node's logs.
type Storage interface {
	// Open returns a partition's log, which is empty if there was none. It is
	// called again when the topic's settings change.
	Open(ids.Partition, *metadata.TopicConfig) Log
	Partitions() []ids.Partition
	Delete(ids.Partition)
}

// Config connects a Set to its surroundings. The callbacks must not block or
// call the Set.
type Config struct {
	Process metadata.Process
	Storage Storage
	// Doubted is what Set.Doubted said in the last run, or every log if the quorum was rebuilt since.
	Doubted []ids.Partition
	Now     func() time.Time
	Logger  *slog.Logger
	// OnSend says that Next has something for a link.
	OnSend func(Link)
	// OnPropose says that Proposals has something.
	OnPropose func()
	// Clogged, if set, reports whether a link is waiting for its peer to take what is sent.
	Clogged func(Link) bool
}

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

// parked is a Follow from a node that is ahead in the metadata.
type parked struct {
	from ids.Node
	Message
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

// now is the time for which this node has been running.
func (s *Set) now() time.Duration { return s.cfg.Now().Sub(s.born) - time.Duration(s.stalled.Load()) }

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

// Apply brings the replicas in line with newer metadata. States may be skipped.
func (s *Set) Apply(state *metadata.State) {
	s.applying.Lock()
	defer s.applying.Unlock()
	old := s.state.Load()
	if old != nil && state.Index <= old.Index {
		return
	}
	s.state.Store(state)
	for id := range state.Changes(old) {
		s.applyTo(state, id)
	}
	if old != nil && !slices.Equal(old.Nodes, state.Nodes) {
		for _, r := range s.All() {
			s.applyTo(state, r.id)
		}
	}
	s.sweep(state)
	s.applied.Store(state.Index)
	waiting := s.parked
	s.parked = nil
	for _, p := range waiting {
		s.follow(p.from, p.Message)
	}
}

func (s *Set) applyTo(state *metadata.State, id ids.Partition) {
	t, p := state.Partition(id)
	r := s.Replica(id)
	switch mine := p != nil && p.Replicas.Has(s.cfg.Process.Node) && state.IsLatest(s.cfg.Process); {
	case mine && r == nil:
		r = newReplica(s, t, p)
		s.put(id, r)
		r.apply(t, p)
	case mine:
		r.apply(t, p)
	case r != nil:
		s.put(id, nil)
		r.close()
		s.strays = append(s.strays, id)
	}
}

func (s *Set) put(id ids.Partition, r *Replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replicas[id], s.sorted = r, nil; r == nil {
		delete(s.replicas, id)
	}
}

// Receive takes a message that came over a link.
func (s *Set) Receive(link Link, m Message) {
	if m.Kind == Follow && link.Leading {
		s.noteFollow(link.Peer, m)
		s.applying.Lock()
		defer s.applying.Unlock()
		s.follow(link.Peer, m)
		return
	}
	switch r := s.Replica(m.Partition); {
	case r == nil:
	case !link.Leading:
		r.fromLeader(link.Peer, m)
	case m.Kind == Ack:
		r.ack(link.Peer, m)
	}
}

// maxParked bounds the Follows that wait. A peer sends one for each partition.
const maxParked = 2 * metadata.MaxPartitions

func (s *Set) follow(from ids.Node, m Message) {
	if m.Index > s.State().Index {
		if len(s.parked) < maxParked {
			s.parked = append(s.parked, parked{from, m})
		}
	} else if r := s.Replica(m.Partition); r != nil {
		r.subscribe(from, m)
	}
}

// Reconnect says that a link's connection is gone, with whatever was in flight.
func (s *Set) Reconnect(link Link) {
	if link.Leading {
		s.applying.Lock()
		s.parked = slices.DeleteFunc(s.parked, func(p parked) bool { return p.from == link.Peer })
		s.applying.Unlock()
	}
	for _, r := range s.All() {
		r.reconnect(link)
	}
}

// Follows reports whether a node leads any partition that this one has.
func (s *Set) Follows(leader ids.Node) bool {
	return slices.ContainsFunc(s.All(), func(r *Replica) bool { return r.Status().Partition.Leader == leader })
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

// Tick lets time pass. Its cost does not depend on idle partitions. It must
// not be called from two goroutines.
func (s *Set) Tick() {
	if gap := s.now() - s.ticked; gap > stall {
		s.stalled.Add(int64(gap - stall))
	}
	s.ticked = s.now()
	for _, r := range s.work.take(&s.work.ticking) {
		r.tick()
	}
}

// Close ends every leadership and subscription.
func (s *Set) Close() {
	for _, r := range s.All() {
		r.close()
	}
}
