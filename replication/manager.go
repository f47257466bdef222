// Package replication keeps a node's replicas in step with their leaders, and
// serves the partitions that it leads. The protocol is in internal/replica;
// this package gives it goroutines, connections, a clock and the store.
//
// It is a part of package broker, and of no use alone.
package replication

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

// proposeFor bounds one proposal. What it was for is proposed again afterwards.
const proposeFor = 2 * time.Second

// Config is what a Manager works with.
type Config struct {
	Process   metadata.Process
	Storage   *storage.Engine
	Ledger    *custody.Ledger
	Metadata  *quorum.Node
	Transport *peer.Transport
	Clock     *clock.Clock
	Notices   *problem.Notices
	Logger    *slog.Logger
}

// Manager runs the replicas of one node.
type Manager struct {
	cfg       Config
	set       *protocol.Set
	buffers   bytebufferpool.Pool
	proposals chan struct{}
	// synced is when the latest finished look at the metadata's leader began.
	synced atomic.Pointer[time.Time]
	// written means that a log has changed on the disk since the store's mark last rose.
	written atomic.Bool

	shared shared
	lease  lease

	mu    sync.Mutex
	links map[protocol.Link]*link
}

// New opens the replicas that the metadata assigns to the node.
func New(cfg Config) *Manager {
	m := &Manager{cfg: cfg, proposals: make(chan struct{}, 1), links: map[protocol.Link]*link{}}
	m.synced.Store(&time.Time{})
	m.lease.init()
	m.set = protocol.NewSet(protocol.Config{
		Process: cfg.Process, Storage: logs{cfg.Storage}, Doubted: cfg.Ledger.Doubted(), Now: time.Now, Logger: cfg.Logger,
		OnSend:    func(l protocol.Link) { nudge(m.link(l).wake) },
		Clogged:   func(l protocol.Link) bool { return m.link(l).writing.Load() },
		OnPropose: func() { nudge(m.proposals) },
	})
	m.set.Apply(cfg.Metadata.State())
	cfg.Transport.Handle(peer.Replicate, m.serveFollower)
	askWitness.Handle(cfg.Transport, m.testify)
	checkStore.Handle(cfg.Transport, m.serveCheck)
	return m
}

func nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// logs is a storage.Engine as a protocol.Storage.
type logs struct{ *storage.Engine }

func (s logs) Open(id ids.Partition, c *metadata.TopicConfig) protocol.Log {
	log := s.Log(id)
	log.Configure(storage.LogConfig{SegmentBytes: c.SegmentBytes, SegmentAge: c.SegmentAge})
	return log
}

// logOf returns what logs.Open made.
func logOf(log protocol.Log) *storage.Log { return log.(*storage.Log) }

// Set is the replicas.
func (m *Manager) Set() *protocol.Set { return m.set }

// Synced is for the store to call when a log has become durable, or is damaged.
func (m *Manager) Synced(id ids.Partition) {
	m.written.Store(true)
	if r := m.set.Replica(id); r != nil {
		r.Synced()
	}
}

// Sizes returns the bytes that each replica holds.
func (m *Manager) Sizes() map[ids.Partition]int64 {
	sizes := map[ids.Partition]int64{}
	for _, r := range m.set.All() {
		sizes[r.ID()] = r.Log().Bounds().Bytes
	}
	return sizes
}

// Run replicates until ctx ends, and then ends every leadership.
func (m *Manager) Run(ctx context.Context) {
	defer m.set.Close()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { m.tick(ctx) })
	wg.Go(func() { m.propose(ctx) })
	wg.Go(func() { m.keepLedger(ctx) })
	wg.Go(func() { m.nameObstacles(ctx) })
	wg.Go(func() { m.retain(ctx) })
	wg.Go(func() { m.compact(ctx) })
	wg.Go(func() { m.upload(ctx) })
	wg.Go(func() { m.tendStore(ctx) })
	wg.Go(func() { m.question(ctx, theQuorum) })
	wg.Go(func() { m.question(ctx, m.cfg.Process.Node) })
	followed := map[ids.Node]bool{m.cfg.Process.Node: true}
	for ctx.Err() == nil {
		changed := m.cfg.Metadata.Changed()
		state := m.cfg.Metadata.State()
		m.tellOfQuorum()
		m.set.Apply(state)
		m.renewForHandovers()
		m.lease.announce()
		for _, n := range state.Members() {
			if !followed[n.ID] {
				followed[n.ID] = true
				wg.Go(func() { m.follow(ctx, n.ID) })
				wg.Go(func() { m.question(ctx, n.ID) })
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}

func (m *Manager) tick(ctx context.Context) {
	every(ctx, protocol.TickEvery, func() {
		m.set.SetFull(m.cfg.Storage.Full())
		m.tellOfQuorum()
		m.set.Tick()
		m.renewForHandovers()
		m.lease.renew()
	})
}

// propose sends one command at a time. What piles up meanwhile shares the next.
func (m *Manager) propose(ctx context.Context) {
	for {
		select {
		case <-m.proposals:
		case <-ctx.Done():
			return
		}
		for _, command := range m.set.Proposals() {
			ctx, cancel := context.WithTimeout(ctx, proposeFor)
			if _, err := m.cfg.Metadata.Propose(ctx, command); err != nil {
				m.cfg.Logger.Debug("a change to in-sync sets is still pending", "error", err)
			}
			cancel()
		}
	}
}
