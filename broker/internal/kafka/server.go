// Package kafka serves the Kafka protocol. It owns client connections, their
// limits, and the translation between Kafka's requests and the rest of the
// node. It keeps nothing that a restart would miss.
//
// Each API has a file, and a row in the table in endpoints.go.
package kafka

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// Metadata is this node's member of the metadata quorum.
type Metadata interface {
	State() *metadata.State
	Changed() <-chan struct{}
	Propose(context.Context, metadata.Command) (metadata.Result, error)
	Sync(context.Context) error
	Leader() ids.Node
}

// Reassigner starts moves, and cancels those whose list is nil. It returns the refusals.
type Reassigner interface {
	Reassign(context.Context, map[ids.Partition][]ids.Node) map[ids.Partition]error
}

// Config is what a Server works with. Metadata must have a state.
type Config struct {
	Node       ids.Node
	DataDir    string
	Metadata   Metadata
	Storage    *storage.Engine
	Replicas   *replication.Manager
	Groups     *coordinator.Coordinator
	Reassigner Reassigner
	// Logins is nil on a node that is open to all.
	Logins  *auth.Logins
	Notices *problem.Notices
	Logger  *slog.Logger
}

// Server serves all Kafka connections of one node.
type Server struct {
	cfg       Config
	limits    limits
	endpoints table
	// writer waits for a partition that this node leads.
	writer func(ctx context.Context, arrived time.Time, id ids.Partition) (writer, error)
	// descriptors returns how many connections the limit on open files leaves room for.
	descriptors func() int

	requests, decoded, responses *budget
	stalls                       stalls
	gaps                         gaps
	// loading has a unit for each byte that is being read from the shared store.
	loading *semaphore.Weighted
	// searching has a place for each search by time in a local log, which may decompress a batch.
	searching    chan struct{}
	buffers      buffer.Pool
	produceTimes *latencies
	producerIDs  producerIDs
	// expired is a context that has ended, for calls that must not wait.
	expired context.Context
	// warnings keeps clients from flooding the log.
	warnings *rate.Limiter
	// noQuorumUntil is the verdict of WatchQuorum, or nil.
	noQuorumUntil atomic.Pointer[time.Time]

	quiescing chan struct{}
	quiesce   sync.Once

	mu       sync.Mutex
	sessions map[*session]struct{}
}

// New returns a server, which starts no goroutine outside Serve.
func New(cfg Config) *Server { return newServer(cfg, defaultLimits()) }

func newServer(cfg Config, l limits) *Server {
	expired, expire := context.WithCancel(context.Background())
	expire()
	return &Server{
		cfg: cfg, limits: l, endpoints: newTable(), expired: expired,
		writer: func(ctx context.Context, arrived time.Time, id ids.Partition) (writer, error) {
			return cfg.Replicas.Writer(ctx, arrived, id)
		},
		descriptors: func() int { return l.connections },
		requests:    newBudget(l.requestBytes, l.grace), responses: newBudget(l.responseBytes, l.grace),
		decoded:      newBudget(l.decodedBytes, l.grace),
		loading:      semaphore.NewWeighted(maxLoadingBytes),
		searching:    make(chan struct{}, runtime.GOMAXPROCS(0)),
		produceTimes: newLatencies(),
		producerIDs:  producerIDs{turn: make(chan struct{}, 1), node: cfg.Node},
		warnings:     rate.NewLimiter(1, 20),
		quiescing:    make(chan struct{}),
		sessions:     map[*session]struct{}{},
	}
}

// Serve serves one connection, of which first was read already, until the
// client leaves or ctx ends. It closes the connection.
func (srv *Server) Serve(ctx context.Context, conn net.Conn, first []byte) {
	defer conn.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String()) // empty for a pipe
	s := &session{Server: srv, conn: conn, host: host, stop: stop, evict: func() { stop(errEvicted) }}
	s.address, _ = netip.ParseAddr(host) // no ACL names the zero address
	s.lastHeard.Store(time.Now().UnixNano())
	if !srv.admit(s) {
		return
	}
	defer srv.forget(s)
	s.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(first), conn), readBufferSize)
	s.out.session, s.queue = s, make(chan queued, maxPipelined)
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var writer sync.WaitGroup
	writer.Go(func() { s.writeLoop(ctx) })
	err := s.readLoop(ctx)
	if errors.Is(err, errProtocol) || errors.Is(err, errUnacknowledged) {
		s.pending.Wait() // the earlier requests were sound
	}
	if s.holds.unacknowledged {
		s.holds.running.Wait() // such a producer may hang up as soon as it has written
	}
	stop(err)
	close(s.queue)
	writer.Wait()
	s.holds.running.Wait()

	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errPanic):
		srv.cfg.Logger.Error("closed a Kafka connection", "client", host, "error", cause)
	case errors.Is(cause, errProtocol), errors.Is(cause, errEvicted), errors.Is(cause, errLogin), errors.Is(cause, errUnacknowledged):
		srv.warn("closed a Kafka connection", "client", host, "client_id", s.name(), "error", cause)
	}
}

func (srv *Server) warn(message string, args ...any) {
	if srv.warnings.Allow() {
		srv.cfg.Logger.Warn(message, args...)
	}
}

// Run does the server's chores until ctx ends.
func (srv *Server) Run(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			srv.cfg.Notices.WithdrawLapsed()
			srv.announceShifting(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (srv *Server) connected() []*session {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return slices.Collect(maps.Keys(srv.sessions))
}

// Clients lists who is connected, by client id and host.
func (srv *Server) Clients() []api.Client {
	counts := map[api.Client]int{}
	for _, s := range srv.connected() {
		counts[api.Client{ClientID: s.name(), Host: s.host}]++
	}
	clients := make([]api.Client, 0, len(counts))
	for c, n := range counts {
		c.Connections = n
		clients = append(clients, c)
	}
	slices.SortFunc(clients, func(a, b api.Client) int {
		return cmp.Or(cmp.Compare(a.ClientID, b.ClientID), cmp.Compare(a.Host, b.Host))
	})
	return clients
}

// ProduceP99 is the 99th percentile of the time from a Produce request to its
// answer, over the last second or two. It is 0 if there was none.
func (srv *Server) ProduceP99() time.Duration { return srv.produceTimes.p99(time.Now()) }

// Quiesce returns when the requests that are in flight now have been answered,
// or ctx ends. From then on fetches no longer wait for records.
func (srv *Server) Quiesce(ctx context.Context) {
	srv.quiesce.Do(func() { close(srv.quiescing) })
	due := map[*session]int64{}
	for _, s := range srv.connected() {
		due[s] = s.begun.Load()
	}
	// Polling keeps the cost of stopping out of every request.
	tick := time.NewTicker(2 * time.Millisecond)
	defer tick.Stop()
	for s, n := range due {
		for s.answered.Load() < n {
			select {
			case <-tick.C:
			case <-ctx.Done():
				return
			}
		}
	}
}
