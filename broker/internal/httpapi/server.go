// Package httpapi is the HTTP side of a node's client port: the admin API, the
// health checks, the metrics and the console. It parses, asks the controller
// or proposes, and replies.
package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/leftover"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// proposeFor is how long a change waits for the quorum.
const proposeFor = 5 * time.Second

// Config is what the API works with.
type Config struct {
	Node       ids.Node
	Metadata   *quorum.Node
	Transport  *peer.Transport
	Controller *controller.Controller
	Kafka      *kafka.Server
	Groups     *coordinator.Coordinator
	Replicas   *replication.Manager
	Storage    *storage.Engine
	Leftovers  *leftover.Keeper
	// Pprof serves Go's profiles under /debug/pprof/.
	Pprof bool
}

type server struct{ Config }

// New returns the handler for all but the paths that a node serves before it has joined.
func New(cfg Config) http.Handler {
	s := &server{cfg}
	askClients.Handle(cfg.Transport, func(context.Context, struct{}) ([]api.Client, error) { return cfg.Kafka.Clients(), nil })
	askGroups.Handle(cfg.Transport, func(ctx context.Context, _ struct{}) ([]api.Group, error) { return s.localGroups(ctx) })
	askExtents.Handle(cfg.Transport, s.localExtents)
	askDiscard.Handle(cfg.Transport, cfg.Leftovers.Discard)
	mux := http.NewServeMux()
	for pattern, handler := range s.routes() {
		mux.Handle(pattern, handler)
	}
	if cfg.Pprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return http.NewCrossOriginProtection().Handler(limitBodies(mux))
}

func (s *server) routes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"GET /{$}":                                 serveFile,
		"GET /console/{file}":                      serveFile,
		"GET /openapi.yaml":                        serveFile,
		"GET /readyz":                              s.ready,
		"GET /metrics":                             s.metrics(),
		"GET /v1/status":                           reply(s.status),
		"GET /v1/config":                           reply(s.settings),
		"PATCH /v1/config":                         reply(s.configure),
		"POST /v1/accept-loss":                     reply(s.acceptLoss),
		"GET /v1/nodes/{node}/leftovers":           reply(s.leftovers(true)),
		"DELETE /v1/nodes/{node}/leftovers":        reply(s.leftovers(false)),
		"POST /v1/drains":                          reply(s.drainSeveral),
		"GET /v1/drains/{node}":                    reply(s.job(metadata.KindDrain)),
		"PUT /v1/drains/{node}":                    reply(s.start(metadata.KindDrain)),
		"DELETE /v1/drains/{node}":                 reply(s.cancel(metadata.KindDrain)),
		"GET /v1/rebalance":                        reply(s.job(metadata.KindRebalance)),
		"PUT /v1/rebalance":                        reply(s.start(metadata.KindRebalance)),
		"DELETE /v1/rebalance":                     reply(s.cancel(metadata.KindRebalance)),
		"GET /v1/groups":                           reply(s.groups),
		"GET /v1/topics":                           reply(s.topics),
		"GET /v1/topics/{name}/partitions":         reply(s.partitions),
		"PUT /v1/topics/{name}/replication-factor": reply(s.resize),
		"GET /v1/nodes/{node}/maintenance":         reply(s.maintenance),
		"PUT /v1/nodes/{node}/maintenance":         reply(s.setMaintenance(true)),
		"DELETE /v1/nodes/{node}/maintenance":      reply(s.setMaintenance(false)),
		"DELETE /v1/nodes/{node}":                  reply(s.remove),
	}
}

// errRefused makes a reply a 409 that still carries its document.
var errRefused = errors.New("refused")

// explained is a refusal with the cause to list its partitions under.
type explained struct {
	error
	cause problem.Cause
}

func (e explained) Unwrap() error { return e.error }

func explain(err error, cause problem.Cause) error {
	if refused, ok := errors.AsType[*metadata.Error](err); ok && len(refused.Partitions) > 0 {
		return explained{err, cause}
	}
	return err
}

// reply writes what a call returns. It is the one place where errors become statuses.
func reply[T any](call func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch value, err := call(r); {
		case err == nil:
			write(w, http.StatusOK, value)
		case errors.Is(err, errRefused):
			write(w, http.StatusConflict, value)
		default:
			Fail(w, err)
		}
	}
}

// Fail writes an error. One that is no refusal means that the node cannot serve now.
func Fail(w http.ResponseWriter, err error) {
	body, status := api.Error{Message: err.Error(), Problems: []api.Problem{}}, http.StatusServiceUnavailable
	if refused, ok := errors.AsType[*metadata.Error](err); ok {
		switch refused.Kind {
		case metadata.NotFound:
			status = http.StatusNotFound
		case metadata.Conflict, metadata.Exists, metadata.Stale:
			status = http.StatusConflict
		default:
			status = http.StatusBadRequest
		}
		if why, ok := errors.AsType[explained](err); ok {
			body.Problems = append(body.Problems, why.cause.Problem(refused.Partitions...))
		}
	}
	write(w, status, body)
}

func write[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client has gone, or it has not
}

// read parses a body, of which an empty one is the zero value.
func read[T any](r *http.Request) (value T, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil && !errors.Is(err, io.EOF) {
		return value, metadata.Errorf(metadata.Invalid, "the body is not the JSON object that this call takes: %v", err)
	}
	return value, nil
}

// node returns the node in the path, or NoNode for a path that has none.
func node(r *http.Request) (ids.Node, error) {
	text := r.PathValue("node")
	if text == "" {
		return ids.NoNode, nil
	}
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return ids.NoNode, metadata.Errorf(metadata.Invalid, "%.40q is not a node id", text)
	}
	return ids.Node(id), nil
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
