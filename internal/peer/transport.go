// Package peer connects the nodes of one cluster. It owns the handshake, the
// framing and the book of addresses, and knows nothing of what frames mean.
package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/valyala/bytebufferpool"
	"golang.org/x/time/rate"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
)

const (
	// handshakeTimeout bounds a connect and the two hellos, so that a silent
	// stranger holds nothing for long.
	handshakeTimeout = 5 * time.Second
	// maxInbound is some forty connections from each of a hundred nodes.
	maxInbound = 4096
	// The pause after a failed accept lets file descriptors come free. It doubles while accepts fail.
	firstAcceptPause, lastAcceptPause = 10 * time.Millisecond, 500 * time.Millisecond
	// remindEvery is how often a port that turns connections away says so.
	remindEvery = time.Minute
)

// Config says who this end is.
type Config struct {
	Cluster    string
	Generation uint64
	Node       ids.Node
	Member     ids.Member
	Advertise  string
	Security   *Security
	Logger     *slog.Logger
	// OnForeign, if set, is told of each node of another cluster that dials
	// this one, and of each node of another generation, whichever dialled.
	// It must not block.
	OnForeign func(Hello)
}

// Transport is one node's end of all its connections to other nodes.
type Transport struct {
	self      Hello
	security  *Security
	logger    *slog.Logger
	onForeign func(Hello)
	buffers   bytebufferpool.Pool
	book      book
	callers   callers

	open  context.Context // ends at Close
	close context.CancelFunc

	mu       sync.Mutex
	handlers map[Channel]func(context.Context, *Conn)
	methods  map[string]method
}

// New returns a transport that can dial at once, and answers once Serve runs.
func New(config Config) *Transport {
	t := &Transport{
		self: Hello{
			Version: Version, Cluster: config.Cluster, Generation: config.Generation,
			Node: config.Node, Member: config.Member, Process: ids.Random[uint64](), Address: config.Advertise, Pieces: true,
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

// Self is what this end says of itself.
func (t *Transport) Self() Hello { return t.self }

// Handle serves a channel from now on; until then its connections are refused.
// The connection is closed when the handler returns.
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

// Serve answers on the listener, which it closes, until ctx ends or the
// transport is closed. It returns when all handlers have, and then with nil.
func (t *Transport) Serve(ctx context.Context, listener net.Listener) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()
	running.Go(func() {
		<-ctx.Done()
		listener.Close()
	})

	inbound := make(chan struct{}, maxInbound)
	var greeting lobby
	crowded := rate.Sometimes{Interval: remindEvery}
	failing := rate.Sometimes{Interval: remindEvery}
	for {
		conn, err := t.accept(ctx, listener, &failing)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return nil
		default:
			return fmt.Errorf("peer port: %w", err)
		}
		greeting.enter(conn)
		greeted := func() { greeting.leave(conn) }
		select {
		case inbound <- struct{}{}:
			running.Go(func() {
				t.answer(ctx, conn, greeted)
				greeted()
				<-inbound
			})
		default:
			crowded.Do(func() { t.logger.Warn("too many peer connections", "limit", maxInbound, "from", conn.RemoteAddr()) })
			conn.Close()
			greeted()
		}
	}
}

// accept waits out every failure but the end of the listener, or of ctx.
func (t *Transport) accept(ctx context.Context, listener net.Listener, failing *rate.Sometimes) (net.Conn, error) {
	for pause := firstAcceptPause; ; pause = min(2*pause, lastAcceptPause) {
		conn, err := listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		failing.Do(func() { t.logger.Warn("cannot accept a peer connection", "error", err) })
		if !await.Pause(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

// wrap makes a Conn that closes with ctx or the transport, and has until the
// handshake's deadline. Every socket passes through here before its hello, so
// nothing that a stranger says is believed. dialled is empty for one that was accepted.
func (t *Transport) wrap(ctx context.Context, conn net.Conn, dialled string) (*Conn, error) {
	hangUp := func() { conn.Close() }
	fromContext, fromTransport := context.AfterFunc(ctx, hangUp), context.AfterFunc(t.open, hangUp)
	// It closes the bare socket, because TLS would first wait to say goodbye.
	closeSocket := func() error {
		fromContext()
		fromTransport()
		return conn.Close()
	}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // fails only on a closed socket, as the hello then will
	bare := &socket{Conn: conn}
	secured, err := t.security.secure(bare, dialled)
	if err != nil {
		if t.security.worthTelling(err) {
			t.logger.Warn("a peer connection failed its proof; give every node the same secret and certificate authority",
				"peer", conn.RemoteAddr(), "error", err)
		}
		_ = closeSocket() // err says more
		return nil, cmp.Or(ctx.Err(), err)
	}
	c := newConn(secured, bare, &t.buffers)
	c.close = closeSocket
	return c, nil
}

// answer serves one connection. It calls greeted once the other end has said who it is.
func (t *Transport) answer(ctx context.Context, conn net.Conn, greeted func()) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := t.wrap(ctx, conn, "")
	if err != nil {
		return
	}
	defer c.Close()
	if err := c.receiveHello(); err != nil {
		t.logger.Debug("dropped a peer connection", "from", conn.RemoteAddr(), "error", err)
		return
	}
	greeted()
	t.mu.Lock()
	handler := t.handlers[c.remote.Channel]
	t.mu.Unlock()

	reply := t.self
	reply.Channel, reply.To, reply.Refusal = c.remote.Channel, c.remote.Node, objection(c.remote, t.self)
	// A node that expected another one here has still shown where it is itself.
	if reply.Refusal == "" || t.self.fellow(c.remote) {
		t.book.hear(c.remote.Node, c.remote.Address)
	}
	if reply.Refusal == "" && handler == nil {
		reply.Refusal = fmt.Sprintf("node %d does not serve the %s channel yet", t.self.Node, c.remote.Channel)
	}
	err = c.sendHello(reply)
	if c.remote.Node != ids.NoNode && (c.remote.Cluster != t.self.Cluster || c.remote.Generation != t.self.Generation) {
		t.onForeign(c.remote)
	}
	if err == nil && reply.Refusal == "" && c.bare.SetDeadline(time.Time{}) == nil {
		handler(ctx, c)
	}
}

// Dial opens a connection to a node. It closes when ctx ends.
func (t *Transport) Dial(ctx context.Context, node ids.Node, channel Channel) (*Conn, error) {
	hello := t.self
	hello.Channel, hello.To = channel, node
	var failure error
	for _, address := range t.book.candidates(node) {
		c, err := t.dial(ctx, address, hello)
		if err == nil {
			t.book.hear(node, address)
			return c, nil
		}
		// Nodes can return at each other's addresses, so whoever is here instead is worth noting.
		if refused, ok := errors.AsType[*RefusedError](err); ok && t.self.fellow(refused.Remote) {
			t.book.hear(refused.Remote.Node, address)
		}
		if failure == nil {
			failure = fmt.Errorf("node %d at %s: %w", node, address, err)
		}
	}
	if failure == nil {
		failure = fmt.Errorf("node %d: %w", node, ErrNoAddress)
	}
	return nil, failure
}

// Identify asks who is at an address, of whatever cluster, without claiming
// to be any node itself.
func (t *Transport) Identify(ctx context.Context, address string) (Hello, error) {
	hello := t.self
	hello.Channel, hello.Node, hello.To = Calls, ids.NoNode, ids.NoNode
	c, err := t.dial(ctx, address, hello)
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Remote, nil
	}
	if err != nil {
		return Hello{}, err
	}
	defer c.Close()
	return c.remote, nil
}

func (t *Transport) dial(ctx context.Context, address string, hello Hello) (*Conn, error) {
	if t.open.Err() != nil {
		return nil, net.ErrClosed
	}
	conn, err := connect(ctx, address)
	if err != nil {
		return nil, err
	}
	c, err := t.wrap(ctx, conn, address)
	if err != nil {
		return nil, err
	}
	if err := t.greet(c, hello); err != nil {
		c.Close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, err
	}
	return c, nil
}

func connect(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: handshakeTimeout}).DialContext(ctx, "tcp", address)
}

func (t *Transport) greet(c *Conn, hello Hello) error {
	if err := c.sendHello(hello); err != nil {
		return err
	}
	if err := c.receiveHello(); err != nil {
		return err
	}
	if c.remote.Cluster == hello.Cluster && c.remote.Generation != hello.Generation {
		t.onForeign(c.remote)
	}
	reason := c.remote.Refusal
	if reason == "" {
		reason = objection(hello, c.remote)
	}
	if reason != "" {
		return &RefusedError{Remote: c.remote, Reason: reason}
	}
	return c.bare.SetDeadline(time.Time{})
}
