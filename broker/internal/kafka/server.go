// Package kafka serves the Kafka protocol. It keeps nothing that a restart would miss.
//
// This package holds the table of APIs, which joins the connections of package conn to the handlers
// of records, admin, groups and txns. A new API is a file in one of those four, and a row in table.go.
// The handlers share access (what a caller may do), lookup (topics and nodes as clients see them),
// fresh (metadata that is up to date), codes (errors), shape (what a request costs) and moveon (for how long a client is forwarded).
package kafka

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/broker/internal/kafka/admin"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/groups"
	"github.com/ebb/ebb/broker/internal/kafka/records"
	"github.com/ebb/ebb/broker/internal/kafka/txns"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// Config is what a Server works with. Metadata must have a state.
type Config struct {
	Node         ids.Node
	DataDir      string
	Metadata     fresh.Quorum
	Storage      *storage.Engine
	Replicas     *replication.Manager
	Groups       *coordinator.Coordinator
	Transactions *transactions.Coordinator
	Forwarder    *forward.Forwarder
	Reassigner   admin.Reassigner
	Placer       admin.Placer
	// Logins is nil on a node that is open to all.
	Logins  *auth.Logins
	Trail   *audit.Trail
	Notices *problem.Notices
	Logger  *slog.Logger
}

// Server is the connections of one node, and what its handlers keep between requests.
type Server struct {
	*conn.Server

	node         ids.Node
	forwarder    *forward.Forwarder
	router       *groups.Router
	notices      *problem.Notices
	metadata     *fresh.Metadata
	codes        *codes.Reporter
	partitions   *records.Partitions
	produce      *records.Produce
	transactions *txns.Router

	quiescing chan struct{}
	quiesce   sync.Once
}

// New returns a server, which starts no goroutine outside Serve.
func New(cfg Config) *Server {
	limits := conn.DefaultLimits()
	memory := conn.NewMemory(limits)
	srv := &Server{
		node:      cfg.Node,
		forwarder: cfg.Forwarder,
		notices:   cfg.Notices,
		metadata:  fresh.New(cfg.Metadata),
		codes:     codes.NewReporter(cfg.Logger),
		quiescing: make(chan struct{}),
	}
	srv.partitions = records.NewPartitions(cfg.Node, srv.metadata, cfg.Replicas, cfg.Forwarder, srv.codes)
	srv.produce = records.NewProduce(srv.partitions, cfg.Storage, memory, cfg.Transactions.Admit)
	srv.transactions = &txns.Router{
		Local:     cfg.Transactions,
		Groups:    cfg.Groups,
		IDs:       txns.NewProducerIDs(cfg.Metadata),
		Forwarder: cfg.Forwarder,
		Metadata:  srv.metadata,
	}
	srv.router = &groups.Router{Local: cfg.Groups, Forwarder: cfg.Forwarder, Metadata: srv.metadata}
	srv.Server = conn.NewServer(conn.Config{
		Node:     cfg.Node,
		APIs:     srv.newTable(cfg, limits),
		Limits:   limits,
		Memory:   memory,
		Metadata: srv.metadata,
		Logins:   cfg.Logins,
		Trail:    cfg.Trail,
		Codes:    srv.codes,
		Notices:  cfg.Notices,
		Logger:   cfg.Logger,
	})
	return srv
}

// Run does the server's chores until ctx ends.
func (srv *Server) Run(ctx context.Context) {
	await.Every(ctx, time.Second, func() {
		srv.notices.WithdrawLapsed()
		srv.closeSilentIfDrained()
	})
}

// Forwarded has the handlers of the requests that other nodes forward to this one.
func (srv *Server) Forwarded() map[forward.Kind]forward.Handler {
	return map[forward.Kind]forward.Handler{
		forward.Produce:     srv.produce.ServeForwarded,
		forward.Group:       srv.router.ServeForwarded,
		forward.Transaction: srv.transactions.ServeForwarded,
	}
}

// Instrument has every request counted and timed. It must be called before Serve.
func (srv *Server) Instrument(registry prometheus.Registerer) {
	srv.Server.Instrument(registry)
	srv.forwarder.Instrument(registry)
	srv.partitions.Instrument(registry)
}

// Fresh returns a state that shows whatever any node has told a client so far,
// or, if the quorum does not answer, the one at hand.
func (srv *Server) Fresh(ctx context.Context) *metadata.State { return srv.metadata.Fresh(ctx) }

// WatchQuorum finds out when the quorum is gone, so that requests need not wait for it, until ctx ends.
func (srv *Server) WatchQuorum(ctx context.Context) { srv.metadata.WatchQuorum(ctx) }

// StockProducerIDs reserves the node's first block of producer ids. It tries until ctx ends.
func (srv *Server) StockProducerIDs(ctx context.Context) { srv.transactions.IDs.Stock(ctx) }

// ProduceP99 is the 99th percentile of the time from a Produce request to its
// answer, over the last second or two. It is 0 if there was none.
func (srv *Server) ProduceP99() time.Duration { return srv.produce.P99() }
