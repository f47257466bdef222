// Package listener serves a node's client ports. It accepts connections, speaks TLS, tells Kafka's protocol
// from HTTP, and keeps the connections within the limit on open files. It reads no request of either protocol.
package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
)

const (
	// After an error in accepting, the port rests. The rest doubles from minAcceptRest up to maxAcceptRest.
	minAcceptRest = 5 * time.Millisecond
	maxAcceptRest = time.Second
	// troubleFor is how long the port must go without such an error before its notice is withdrawn.
	troubleFor = 30 * time.Second
	// acceptNotice is the key of that notice.
	acceptNotice = "accept"
	// startingFor is how long a Kafka client that connects while the node starts is
	// held. Some clients take a connection that closes before its first answer for fatal.
	startingFor = 10 * time.Second
)

// Door is one listener.
type Door struct {
	Listener net.Listener
	// TLS is nil for plain TCP.
	TLS *tls.Config
	// AlwaysTLS keeps plaintext out even while the node waives TLS.
	AlwaysTLS bool
	Entrance  conn.Entrance
}

// Config is what a Port needs before its node has joined a cluster.
type Config struct {
	// Doors has the main one first. They share the limits on connections.
	Doors []Door
	// Joining answers other nodes at membership.Path.
	Joining http.Handler
	// Peers says what the node waives, for clients as for nodes. Lockouts notes the clients that need that.
	Peers    *peer.Security
	Lockouts *lockout.Register
	Notices  *problem.Notices
	Logger   *slog.Logger
}

// Port is every address that users type. It tells Kafka's protocol from HTTP
// by the first byte: a frame begins with its size, and so with no letter.
type Port struct {
	cfg    Config
	web    *http.Server
	handed handedOver
	wg     sync.WaitGroup
	hangUp context.CancelFunc

	// descriptors returns the limit on open files.
	descriptors func() int
	silent      *crowd // These have yet to say which protocol they speak.
	browsing    *crowd // These speak HTTP.

	// open is closed once kafka and api are set.
	open  chan struct{}
	kafka *kafka.Server
	api   http.Handler
}

// Serve accepts connections until Close. Clients are held or turned away until Open is called.
func Serve(cfg Config) *Port { return serveWithin(descriptorLimit, cfg) }

func serveWithin(descriptors func() int, cfg Config) *Port {
	ctx, hangUp := context.WithCancel(context.Background())
	p := &Port{
		cfg:         cfg,
		handed:      handedOver{Listener: cfg.Doors[0].Listener, conns: make(chan net.Conn), closed: ctx.Done()},
		hangUp:      hangUp,
		descriptors: descriptors,
		silent:      newCrowd(),
		browsing:    newCrowd(),
		open:        make(chan struct{}),
	}
	p.web = p.newWebServer(ctx)
	p.wg.Go(func() { _ = p.web.Serve(p.handed) }) // It ends only with Close.
	for _, door := range cfg.Doors {
		p.wg.Go(func() { p.accept(ctx, door) })
	}
	return p
}

// Open lets clients through to the servers of a node that has started. It must be called at most once.
func (p *Port) Open(kafka *kafka.Server, api http.Handler) {
	p.kafka = kafka
	p.api = api
	kafka.LimitConnections(func() int { return p.shares().kafka })
	close(p.open)
}

// Refuse has new connections refused. Those that there are go on.
func (p *Port) Refuse() {
	for _, door := range p.cfg.Doors {
		door.Listener.Close()
	}
}

// Close hangs up on every client, and waits until none is being served Kafka's protocol. It may be called again.
func (p *Port) Close() {
	p.Refuse()
	p.hangUp()
	p.web.Close()
	p.wg.Wait()
}

func (p *Port) shares() shares { return sharesOf(p.descriptors()) }

func (p *Port) accept(ctx context.Context, door Door) {
	// The notice is logged when it is posted, so it must not come and go with every error.
	over := time.AfterFunc(troubleFor, func() { p.cfg.Notices.Withdraw(acceptNotice) })
	defer over.Stop()
	rest := minAcceptRest
	for {
		socket, err := door.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			rest = minAcceptRest
			p.silent.add(socket, p.roomForSilent())
			p.wg.Go(func() { p.serve(ctx, door, socket) })
			continue
		}
		over.Reset(troubleFor)
		p.cfg.Notices.Post(acceptNotice, problem.Notice{Cause: problem.Cause{
			Code:   api.Exhausted,
			What:   fmt.Sprintf("a node cannot accept clients: %v", err),
			Remedy: "raise its limit on open files (LimitNOFILE under systemd, or `ulimit -Hn`), or free what it lacks",
		}})
		await.Pause(ctx, rest)
		rest = min(2*rest, maxAcceptRest)
	}
}

// roomForSilent lends the places that the others do not use, so that many clients can connect at once.
func (p *Port) roomForSilent() int {
	room := p.shares().all - p.browsing.size()
	if await.IsClosed(p.open) {
		room -= p.kafka.Connections()
	}
	return min(max(room, 1), maxCrowd)
}

// serve hands a connection to the server of the protocol that it speaks.
func (p *Port) serve(ctx context.Context, door Door, socket net.Conn) {
	keepSocket := context.AfterFunc(ctx, func() { socket.Close() })
	stream, first, err := door.greet(socket, p.takesPlaintext)
	kept := keepSocket()
	if !kept || err != nil {
		p.silent.remove(socket)
		socket.Close()
		return
	}
	plaintext := door.TLS != nil && stream == socket
	if beginsHTTP(first) {
		client := &peeked{Peeked: peer.Peeked{Conn: stream, First: first}, listener: door.Entrance.Listener, plaintext: plaintext}
		select {
		case p.handed.conns <- client:
		case <-ctx.Done():
			stream.Close()
		}
		p.silent.remove(socket)
		return
	}
	defer stream.Close()
	// It counts as silent until the Kafka server counts it.
	open := p.awaitOpen(ctx)
	p.silent.remove(socket)
	visit, allowed := p.begin(plaintext)
	defer visit.End()
	if open && allowed {
		door.Entrance.Visit = visit
		p.kafka.Serve(ctx, stream, first, door.Entrance)
	}
}

func (p *Port) awaitOpen(ctx context.Context) bool {
	select {
	case <-p.open:
		return true
	case <-time.After(startingFor):
	case <-ctx.Done():
	}
	return false
}
