// Package conn owns the connections of Kafka clients: their frames, their login, the memory that they
// hold, and the chain in chain.go that every request goes through. What a request means is for the
// handlers in its Table to say. They import this package, and it knows none of them.
package conn

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/moveon"
	"github.com/ebb/ebb/broker/internal/kafka/quota"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
)

// Config is what a Server works with.
type Config struct {
	Node     ids.Node
	APIs     Table
	Limits   Limits
	Memory   *Memory
	Metadata *fresh.Metadata
	// Logins is nil on a node that is open to all.
	Logins  *auth.Logins
	Trail   *audit.Trail
	Codes   *codes.Reporter
	Notices *problem.Notices
	Logger  *slog.Logger
}

// Server serves all Kafka connections of one node. Its lock guards the set of
// sessions, and methods that do not mention it leave it alone.
type Server struct {
	cfg Config
	// descriptors returns how many connections the limit on open files leaves room for.
	descriptors func() int
	// meters is nil until Instrument is called.
	meters meters
	stop   moveon.Stop
	// leaving is set by Leave, and closing by CloseAll.
	leaving, closing atomic.Bool

	accounts quota.Accounts
	// throttling is nil until Instrument is called.
	throttling *throttling

	mu       sync.Mutex
	sessions map[*session]struct{}
}

// NewServer returns a server, which starts no goroutine outside Serve.
func NewServer(cfg Config) *Server {
	return &Server{
		cfg:         cfg,
		descriptors: func() int { return cfg.Limits.Connections },
		sessions:    map[*session]struct{}{},
	}
}

// APIs returns what is served.
func (srv *Server) APIs() Table { return srv.cfg.APIs }

// Entrance is how a client has come in.
type Entrance struct {
	// Listener is metadata.MainListener, or the name of a further one.
	Listener string
	// User, unless empty, is who the client is taken for. It does not log in.
	User string
	// Visit is nil unless the node is in transition.
	Visit *lockout.Visit
}

// Serve serves one connection, of which first was read already, until the
// client leaves or ctx ends. It closes the connection. It takes the lock at its start and its end.
func (srv *Server) Serve(ctx context.Context, socket net.Conn, first []byte, through Entrance) {
	defer socket.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s := newSession(srv, socket, stop)
	s.entrance = through
	accepted := srv.accept(s)
	if !accepted {
		return
	}
	defer srv.forget(s)
	if srv.closing.Load() {
		s.close()
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	s.run(ctx, first)
	srv.logEnd(s, context.Cause(ctx))
}

// logEnd logs why the node has closed a connection. A client that has merely left gets no line.
func (srv *Server) logEnd(s *session, cause error) {
	const message = "closed a Kafka connection"
	switch {
	case errors.Is(cause, ErrPanic):
		srv.cfg.Logger.Error(message, "client", s.host, "error", cause)
	case errors.Is(cause, errLogin):
		source := audit.Source{User: s.claimed, From: s.host, Client: s.name()}
		srv.cfg.Trail.Record(source, audit.Denial("log in", "", strings.TrimPrefix(cause.Error(), errLogin.Error()+": ")))
	case errors.Is(cause, ErrProtocol), errors.Is(cause, errEvicted), errors.Is(cause, ErrUnacknowledged):
		srv.cfg.Codes.Warn(message, "client", s.host, "client_id", s.name(), "error", cause)
	}
}
