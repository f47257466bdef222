// Package peer connects the nodes of one cluster. It owns the handshake, the
// framing and the book of addresses, and knows nothing of what frames mean.
package peer

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// handshakeTimeout bounds a connect and the two hellos, so that a silent
// stranger holds nothing for long.
const handshakeTimeout = 5 * time.Second

// Config says who this end is.
type Config struct {
	Cluster    string
	Generation uint64
	Node       ids.Node
	Member     ids.Member
	Advertise  string
	Release    release.Release
	Security   *Security
	Logger     *slog.Logger
	// OnForeign, if set, is told of each node of another cluster that dials
	// this one, and of each node of another generation, whichever dialled.
	// It must not block.
	OnForeign func(Hello)
}

// Transport is one node's end of all its connections to other nodes. It is safe for concurrent use. No method needs a lock,
// and none takes the transport's unless it says so.
type Transport struct {
	self      Hello
	level     atomic.Int64
	security  *Security
	logger    *slog.Logger
	onForeign func(Hello)
	book      book
	callers   callers

	// open ends at Close.
	open  context.Context
	close context.CancelFunc

	// mu guards handlers and methods.
	mu       sync.Mutex
	handlers map[Channel]func(context.Context, *Conn)
	methods  map[string]method
}

// New returns a transport that can dial at once, and answers once Serve runs.
func New(config Config) *Transport {
	t := &Transport{
		self: Hello{
			Version:    Version,
			Cluster:    config.Cluster,
			Generation: config.Generation,
			Node:       config.Node,
			Member:     config.Member,
			Process:    ids.Random[uint64](),
			Address:    config.Advertise,
			Release:    config.Release,
		},
		security:  config.Security,
		logger:    config.Logger,
		onForeign: config.OnForeign,
		book:      book{entries: map[ids.Node]entry{}},
		callers:   callers{idle: map[ids.Node][]*caller{}},
		handlers:  map[Channel]func(context.Context, *Conn){},
		methods:   map[string]method{},
	}
	if t.logger == nil {
		t.logger = slog.New(slog.DiscardHandler)
	}
	if t.onForeign == nil {
		t.onForeign = func(Hello) {}
	}
	t.open, t.close = context.WithCancel(context.Background())
	t.Handle(Calls, t.serveCalls)
	return t
}

// Handle serves a channel from now on; until then its connections are refused.
// The connection is closed when the handler returns. It takes the lock.
func (t *Transport) Handle(channel Channel, handler func(context.Context, *Conn)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handlers[channel] = handler
}

// Close ends every connection, and Serve.
func (t *Transport) Close() {
	t.close()
	t.callers.close()
}

// wrap makes a Conn that closes with ctx or the transport, and has until the
// handshake's deadline. Every socket passes through here before its hello, so
// nothing that a stranger says is believed. dialled is empty for one that was accepted.
func (t *Transport) wrap(ctx context.Context, conn net.Conn, dialled string, omitted Demands) (*Conn, error) {
	bare := &socket{Conn: conn}
	hangUp := func() {
		conn.Close()
		t.security.forget(bare)
	}
	releaseContext := context.AfterFunc(ctx, hangUp)
	releaseTransport := context.AfterFunc(t.open, hangUp)
	// It closes the bare socket, because TLS would first wait to say goodbye.
	closeSocket := func() error {
		releaseContext()
		releaseTransport()
		t.security.forget(bare)
		return conn.Close()
	}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // It fails only on a closed socket, as the hello then will.
	secured, err := t.security.secure(bare, dialled, omitted)
	if err != nil {
		tell := t.security.worthTelling(err)
		if tell {
			t.logger.Warn("a peer connection failed its proof; give every node the same secret and certificate authority",
				"peer", conn.RemoteAddr(), "error", err)
		}
		_ = closeSocket() // The proof's error says more than this one could.
		return nil, cmp.Or(ctx.Err(), err)
	}
	c := newConn(secured, bare)
	c.close = closeSocket
	return c, nil
}
