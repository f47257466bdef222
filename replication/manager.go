// Package replication keeps a node's replicas in step with their leaders, and
// gives clients a Reader or a Writer for them. The protocol is in
// replication/protocol. This package gives it goroutines, connections, a clock
// and the disk.
//
// It is a part of package broker, and of no use alone.
package replication

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/replication/tier"
	"github.com/ebb/ebb/storage"
)

// proposeFor bounds one proposal. What it was for is proposed again afterwards.
const proposeFor = 2 * time.Second

// Config is what a Manager works with.
type Config struct {
	Process metadata.Process
	Storage *storage.Engine
	Ledger  *custody.Ledger
	// Handed is what AllHanded said in the node's last process, if that stopped cleanly.
	Handed    []protocol.Handed
	Metadata  *quorum.Node
	Transport *peer.Transport
	Clock     *clock.Clock
	Notices   *problem.Notices
	Logger    *slog.Logger
}

// Manager runs the replicas of one node. It alone owns their protocol.Set.
type Manager struct {
	cfg       Config
	set       *protocol.Set
	proposals await.Signal
	// synced is when the latest look at the controller's metadata ended.
	synced atomic.Pointer[time.Time]
	// written means that a log has changed on the disk since the disk's mark last rose.
	written atomic.Bool
	// changes is the storage engine's count, as of the last tick.
	changes uint64

	crowd    crowd
	links    *links
	lease    *lease
	shared   *tier.Access
	archiver *tier.Archiver
}

// New opens the replicas that the metadata assigns to the node.
func New(cfg Config) *Manager {
	m := &Manager{cfg: cfg, proposals: await.NewSignal()}
	m.synced.Store(&time.Time{})
	m.links = &links{cfg: cfg, byID: map[protocol.Link]*link{}}
	m.set = protocol.NewSet(protocol.Config{
		Process:   cfg.Process,
		Storage:   logs{cfg.Storage},
		Doubted:   cfg.Ledger.Doubted(),
		Handed:    cfg.Handed,
		Now:       time.Now,
		Logger:    cfg.Logger,
		OnSend:    func(id protocol.Link) { m.links.get(id).wake.Wake() },
		Clogged:   func(id protocol.Link) bool { return m.links.get(id).writing.Load() },
		OnPropose: m.proposals.Wake,
	})
	m.links.set = m.set
	m.CatchUp()
	m.lease = newLease(cfg, m.set, m.CatchUp)
	cfg.Transport.Handle(peer.Replicate, m.links.serveFollower)
	askProgress.Handle(cfg.Transport, m.tellProgress)

	tierConfig := tier.Config{
		Node:      cfg.Process.Node,
		Replicas:  m,
		Metadata:  cfg.Metadata,
		Transport: cfg.Transport,
		Clock:     cfg.Clock,
		Notices:   cfg.Notices,
		Logger:    cfg.Logger,
	}
	m.shared = tier.NewAccess(tierConfig)
	m.archiver = tier.NewArchiver(tierConfig, m.shared)
	return m
}

// CatchUp brings the replicas in line with the metadata that this node has, and returns that metadata.
// Run does so at each change. Others call it when they cannot wait for Run.
func (m *Manager) CatchUp() *metadata.State {
	state := m.cfg.Metadata.State()
	m.set.Apply(state)
	return state
}

// State is the metadata that the replicas have taken in last.
func (m *Manager) State() *metadata.State { return m.set.State() }

// Lull is nil unless nothing is happening to the replicas.
func (m *Manager) Lull() *protocol.Lull { return m.set.Lull() }

// SharedStore is this node's access to the shared store.
func (m *Manager) SharedStore() *tier.Access { return m.shared }

// Archiver keeps the shared store up with the partitions that this node leads.
func (m *Manager) Archiver() *tier.Archiver { return m.archiver }

// Synced is for the storage engine to call when a log has become durable, or is damaged.
func (m *Manager) Synced(id ids.Partition) {
	m.written.Store(true)
	if r := m.set.Replica(id); r != nil {
		r.Synced()
	}
}

// NewReporter returns the author of the replicas' part of heartbeats.
func (m *Manager) NewReporter() *protocol.Reporter { return protocol.NewReporter(m.set) }

// SetUnreached names the nodes that this one cannot dial.
func (m *Manager) SetUnreached(nodes metadata.Nodes) { m.set.SetUnreached(nodes) }

// Strays lists the logs that are no replica's, and that there is no evidence to delete.
func (m *Manager) Strays() []ids.Partition { return m.set.Strays() }

// Discard deletes those of some logs that are still strays. It is for an operator's command.
func (m *Manager) Discard(strays []ids.Partition) { m.set.Discard(strays) }

// Close ends every leadership and subscription. Run calls it when it ends.
func (m *Manager) Close() { m.set.Close() }

// Run replicates until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	defer m.Close()
	defer m.closeLedger()
	var wg sync.WaitGroup
	defer wg.Wait()
	self := m.cfg.Process.Node
	cleaner := &cleaner{cfg: m.cfg, replicas: m, shared: m.shared, archiver: m.archiver}
	wg.Go(func() { await.Every(ctx, protocol.TickEvery, m.tick) })
	wg.Go(func() { await.Every(ctx, noteEvery, m.keepLedger) })
	wg.Go(func() { m.propose(ctx) })
	wg.Go(func() { nameObstacles(ctx, m.set, m.cfg.Notices) })
	wg.Go(func() { cleaner.retain(ctx) })
	wg.Go(func() { cleaner.compact(ctx) })
	wg.Go(func() { m.lease.question(ctx, theQuorum) })
	wg.Go(func() { m.lease.question(ctx, self) })
	wg.Go(func() { m.tendSharedStore(ctx) })

	known := map[ids.Node]bool{self: true}
	for ctx.Err() == nil {
		changed := m.cfg.Metadata.Changed()
		m.lease.tellOfQuorum()
		state := m.CatchUp()
		m.lease.renewForHandovers()
		m.lease.sources.announce()
		for _, n := range state.Members() {
			if !known[n.ID] {
				known[n.ID] = true
				wg.Go(func() { m.links.follow(ctx, n.ID) })
				wg.Go(func() { m.lease.question(ctx, n.ID) })
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (m *Manager) tendSharedStore(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { m.archiver.Run(ctx) })
	m.shared.Run(ctx)
	wg.Wait()
	m.shared.Close()
}

func (m *Manager) tick() {
	if changes := m.cfg.Storage.Changes(); changes != m.changes {
		m.changes = changes
		m.set.Stir()
	}
	m.set.SetFull(m.cfg.Storage.Full())
	m.lease.tellOfQuorum()
	m.set.Tick()
	m.lease.renewForHandovers()
	m.lease.sources.renew()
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
