// Package httpapi is the HTTP side of a node's client port: the HTTP API, the
// health checks, the metrics and the console. It parses, asks the controller
// or proposes, and replies.
package httpapi

import (
	"context"
	"maps"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/auth/inspect"
	"github.com/ebb/ebb/broker/internal/backups"
	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/leftover"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/broker/internal/upgrade"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// proposeFor is how long a change waits for the quorum.
const proposeFor = 5 * time.Second

// Config is what the API works with.
type Config struct {
	Node         ids.Node
	Metadata     *quorum.Node
	Transport    *peer.Transport
	Controller   *controller.Controller
	Kafka        *kafka.Server
	Groups       *coordinator.Coordinator
	Transactions *transactions.Coordinator
	Replicas     *replication.Manager
	Storage      *storage.Engine
	Leftovers    *leftover.Keeper
	Upgrader     *upgrade.Upgrader
	Trail        *audit.Trail
	Backups      backups.Cluster
	Inspector    *inspect.Inspector
	// Pprof serves Go's profiles under /debug/pprof/.
	Pprof bool
}

type server struct{ Config }

// New returns the handler for all but the paths that a node serves before it has joined.
func New(cfg Config) http.Handler {
	s := &server{cfg}
	askClients.Handle(cfg.Transport, func(context.Context, struct{}) ([]api.Client, error) { return cfg.Kafka.Clients(), nil })
	askGroups.Handle(cfg.Transport, func(ctx context.Context, _ struct{}) ([]api.Group, error) { return s.localGroups(ctx) })
	askGroup.Handle(cfg.Transport, s.localGroup)
	askExtents.Handle(cfg.Transport, s.localExtents)
	askExpiries.Handle(cfg.Transport, s.localExpiries)
	askDiscard.Handle(cfg.Transport, cfg.Leftovers.Discard)
	s.answerOfTransactions()
	mux := http.NewServeMux()
	for pattern, handler := range s.routes() {
		mux.Handle(pattern, s.audited(pattern, checkQuery(handler)))
	}
	if cfg.Pprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return s.refuseOtherOrigins(limitBodies(mux))
}

func (s *server) routes() map[string]http.HandlerFunc {
	routes := map[string]http.HandlerFunc{
		"GET /{$}":                                 serveFile,
		"GET /console/{file}":                      serveFile,
		"GET /openapi.yaml":                        serveFile,
		"GET /readyz":                              s.ready,
		"GET /metrics":                             s.metrics(),
		"GET /v1/status":                           reply(s.status),
		"GET /v1/audit":                            reply(s.auditTrail),
		"GET /v1/config":                           reply(s.settings),
		"PATCH /v1/config":                         reply(s.configure),
		"GET /v1/preview":                          reply(s.preview),
		"GET /v1/quotas":                           reply(s.quotas),
		"PATCH /v1/quotas":                         reply(s.changeQuota),
		"GET /v1/security":                         reply(s.security),
		"GET /v1/upgrade":                          reply(s.upgrade),
		"POST /v1/upgrade/finish":                  reply(s.finishUpgrade),
		"POST /v1/accept-loss":                     reply(s.acceptLoss),
		"GET /v1/nodes/{node}/leftovers":           reply(s.leftovers(true)),
		"DELETE /v1/nodes/{node}/leftovers":        reply(s.leftovers(false)),
		"POST /v1/drains":                          reply(s.drainSeveral),
		"GET /v1/drains":                           reply(s.rackDrains),
		"DELETE /v1/drains":                        reply(s.cancelRackDrains),
		"GET /v1/drains/{node}":                    reply(s.job(metadata.KindDrain)),
		"PUT /v1/drains/{node}":                    reply(s.start(metadata.KindDrain)),
		"DELETE /v1/drains/{node}":                 reply(s.cancel(metadata.KindDrain)),
		"GET /v1/rebalance":                        reply(s.job(metadata.KindRebalance)),
		"PUT /v1/rebalance":                        reply(s.start(metadata.KindRebalance)),
		"DELETE /v1/rebalance":                     reply(s.cancel(metadata.KindRebalance)),
		"POST /v1/cancellations":                   reply(s.cancelExpected),
		"GET /v1/group":                            reply(s.group),
		"GET /v1/groups":                           reply(s.groups),
		"GET /v1/transactions":                     reply(s.transactions),
		"GET /v1/transaction":                      reply(s.transaction),
		"POST /v1/aborts":                          reply(s.abort),
		"GET /v1/topics":                           reply(s.topics),
		"GET /v1/topics/{name}/partitions":         reply(s.partitions),
		"PUT /v1/topics/{name}/replication-factor": reply(s.resize),
		"POST /v1/replication-factor":              reply(s.resizeSeveral),
		"GET /v1/nodes/{node}/maintenance":         reply(s.maintenance),
		"PUT /v1/nodes/{node}/maintenance":         reply(s.setMaintenance(true)),
		"DELETE /v1/nodes/{node}/maintenance":      reply(s.setMaintenance(false)),
		"DELETE /v1/nodes/{node}":                  reply(s.remove),
		"POST /v1/removals":                        reply(s.removeSeveral),
	}
	maps.Copy(routes, s.backupRoutes())
	return routes
}

func (s *server) propose(ctx context.Context, command metadata.Command) (metadata.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, proposeFor)
	defer cancel()
	return s.Metadata.Propose(ctx, command)
}

// freshState returns a state that a linearizable read has vouched for.
func (s *server) freshState(ctx context.Context) (*metadata.State, error) {
	ctx, cancel := context.WithTimeout(ctx, proposeFor)
	defer cancel()
	err := s.Metadata.Sync(ctx)
	return s.Metadata.State(), err
}
