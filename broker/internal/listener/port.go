package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ebb/ebb/broker/internal/httpapi"
	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/problem"
)

const (
	// maxCrowd bounds the connections that have not said which protocol they speak, and apart from
	// them those that speak HTTP, where descriptors are plenty. The Kafka server has a limit of its own.
	maxCrowd = 4096
	// After an error in accepting, the port rests for a time that doubles from the one to the other.
	minAcceptRest, maxAcceptRest = 5 * time.Millisecond, time.Second
	// troubleFor is how long the port must go without such an error before its notice is withdrawn.
	troubleFor = 30 * time.Second
	// acceptNotice is the key of that notice.
	acceptNotice = "accept"
	// firstByteFor is how long a connection may say nothing. Some clients connect well ahead of need.
	firstByteFor = 10 * time.Minute
	// handshakeFor bounds a TLS handshake that has begun.
	handshakeFor = 10 * time.Second
	// httpFor bounds the reading of an HTTP request and the writing of its reply, and httpIdle the time between two.
	httpFor, httpIdle = time.Minute, 2 * time.Minute
	// startingFor is how long a Kafka client that connects while the node starts is
	// held. Some clients take a connection that closes before its first answer for fatal.
	startingFor = 10 * time.Second
)

// Port is the one address that users type. It tells Kafka's protocol from HTTP
// by the first byte: a frame begins with its size, and so with no letter.
type Port struct {
	listener net.Listener
	tls      *tls.Config // nil for plain TCP
	web      *http.Server
	handed   handedOver
	wg       sync.WaitGroup
	hangUp   context.CancelFunc

	// descriptors returns the limit on open files.
	descriptors      func() int
	silent, browsing *crowd
	notices          *problem.Notices

	// open is closed once the two below are set.
	open  chan struct{}
	kafka *kafka.Server
	admin http.Handler
}

func Serve(
	listener net.Listener, descriptors func() int, encryption *tls.Config, joining http.Handler, notices *problem.Notices, logger *slog.Logger,
) *Port {
	ctx, hangUp := context.WithCancel(context.Background())
	p := &Port{
		listener: listener, tls: encryption, hangUp: hangUp, open: make(chan struct{}),
		descriptors: descriptors, silent: newCrowd(), browsing: newCrowd(), notices: notices,
	}
	p.handed = handedOver{Listener: listener, conns: make(chan net.Conn), closed: ctx.Done()}
	mux := http.NewServeMux()
	mux.Handle("GET "+membership.Path, joining)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-p.open:
			p.admin.ServeHTTP(w, r)
		default:
			httpapi.Fail(w, errors.New("the node is starting, or waits for a metadata quorum; its log says which"))
		}
	})
	p.web = &http.Server{
		Handler: fatalPanics(mux), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: httpFor / 6, ReadTimeout: httpFor, WriteTimeout: httpFor, IdleTimeout: httpIdle,
		ConnState: p.track, BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
	}
	p.wg.Go(func() { _ = p.web.Serve(p.handed) }) // it ends with close
	p.wg.Go(func() { p.accept(ctx) })
	return p
}

func (p *Port) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		p.browsing.add(conn, sharesOf(p.descriptors()).http)
	case http.StateActive:
		p.browsing.heard(conn)
	case http.StateClosed:
		p.browsing.remove(conn)
	}
}

func (p *Port) Start(kafka *kafka.Server, admin http.Handler) {
	p.kafka, p.admin = kafka, admin
	kafka.LimitConnections(func() int { return sharesOf(p.descriptors()).kafka })
	close(p.open)
}

func (p *Port) accept(ctx context.Context) {
	// The notice is logged when it is posted, so it must not come and go with every error.
	over := time.AfterFunc(troubleFor, func() { p.notices.Withdraw(acceptNotice) })
	defer over.Stop()
	rest := minAcceptRest
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			rest = minAcceptRest
			p.silent.add(conn, p.roomForSilent())
			p.wg.Go(func() { p.serve(ctx, conn) })
			continue
		}
		over.Reset(troubleFor)
		p.notices.Post(acceptNotice, problem.Notice{Cause: problem.Cause{
			Code: api.Exhausted, What: fmt.Sprintf("a node cannot accept clients: %v", err),
			Remedy: "raise its limit on open files (LimitNOFILE under systemd, or `ulimit -Hn`), or free what it lacks",
		}})
		await.Pause(ctx, rest)
		rest = min(2*rest, maxAcceptRest)
	}
}

// roomForSilent lends the places that the others do not use, so that many clients can connect at once.
func (p *Port) roomForSilent() int {
	room := sharesOf(p.descriptors()).all - p.browsing.size()
	select {
	case <-p.open:
		room -= p.kafka.Connections()
	default:
	}
	return min(max(room, 1), maxCrowd)
}

// greet returns the first byte that a client has to say, and what carries the
// rest. Without TLS that is the bare socket, which alone can write several buffers in one call.
func (p *Port) greet(socket net.Conn) (net.Conn, []byte, error) {
	first, err := firstByte(socket)
	if err != nil || p.tls == nil {
		return socket, first, err
	}
	if err := socket.SetDeadline(time.Now().Add(handshakeFor)); err != nil {
		return nil, nil, err
	}
	conn := tls.Server(&peeked{Conn: socket, first: first}, p.tls)
	if err := conn.Handshake(); err != nil {
		if beginsHTTP(first) {
			_, _ = io.WriteString(socket, tlsOnly) // a courtesy
		}
		return nil, nil, err
	}
	first, err = firstByte(conn)
	return conn, first, err
}

const tlsOnly = "HTTP/1.0 403 Forbidden\r\nContent-Type: application/json\r\n\r\n" +
	`{"error":"this port speaks TLS only: use https://, or --tls or --tls-ca with ebb","problems":[]}` + "\n"

func firstByte(conn net.Conn) ([]byte, error) {
	first := make([]byte, 1)
	if err := conn.SetReadDeadline(time.Now().Add(firstByteFor)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, err
	}
	return first, conn.SetDeadline(time.Time{})
}

func beginsHTTP(first []byte) bool { return first[0] >= 'A' && first[0] <= 'Z' }

func (p *Port) serve(ctx context.Context, socket net.Conn) {
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	conn, first, err := p.greet(socket)
	if !stop() || err != nil {
		p.silent.remove(socket)
		socket.Close()
		return
	}
	if beginsHTTP(first) {
		select {
		case p.handed.conns <- &peeked{Conn: conn, first: first}:
		case <-ctx.Done():
			conn.Close()
		}
		p.silent.remove(socket)
		return
	}
	defer conn.Close()
	// It counts as silent until the Kafka server counts it.
	open := p.awaitOpen(ctx)
	p.silent.remove(socket)
	if open {
		p.kafka.Serve(ctx, conn, first)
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

func (p *Port) Close() {
	p.listener.Close()
	p.hangUp()
	p.web.Close()
	p.wg.Wait()
}

// handedOver is the HTTP server's listener.
type handedOver struct {
	net.Listener
	conns  chan net.Conn
	closed <-chan struct{}
}

func (h handedOver) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

// peeked gives back the byte that was read from a connection.
type peeked struct {
	net.Conn
	first []byte
}

func (c *peeked) Read(b []byte) (int, error) {
	if n := copy(b, c.first); n > 0 {
		c.first = c.first[n:]
		return n, nil
	}
	return c.Conn.Read(b)
}
