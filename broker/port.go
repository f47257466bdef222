package broker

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

	"github.com/ebb/ebb/broker/internal/admin"
	"github.com/ebb/ebb/broker/internal/join"
	"github.com/ebb/ebb/broker/internal/kafka"
)

const (
	// maxCrowd bounds the connections that have not said which protocol they speak,
	// and apart from them those that speak HTTP. The Kafka server has a limit of its own.
	maxCrowd = 4096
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

// port is the one address that users type. It tells Kafka's protocol from HTTP
// by the first byte: a frame begins with its size, and so with no letter.
type port struct {
	listener net.Listener
	tls      *tls.Config // nil for plain TCP
	web      *http.Server
	handed   handedOver
	wg       sync.WaitGroup
	hangUp   context.CancelFunc

	silent, browsing *crowd

	// open is closed once the two below are set.
	open  chan struct{}
	kafka *kafka.Server
	admin http.Handler
}

func servePort(listener net.Listener, limit int, encryption *tls.Config, joining http.Handler, logger *slog.Logger) *port {
	ctx, hangUp := context.WithCancel(context.Background())
	p := &port{listener: listener, tls: encryption, hangUp: hangUp, silent: newCrowd(limit), browsing: newCrowd(limit), open: make(chan struct{})}
	p.handed = handedOver{Listener: listener, conns: make(chan net.Conn), closed: ctx.Done()}
	mux := http.NewServeMux()
	mux.Handle("GET "+join.Path, joining)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-p.open:
			p.admin.ServeHTTP(w, r)
		default:
			admin.Fail(w, errors.New("the node is starting, or waits for a metadata quorum; its log says which"))
		}
	})
	p.web = &http.Server{
		Handler: mux, ReadHeaderTimeout: httpFor / 6, ReadTimeout: httpFor, WriteTimeout: httpFor, IdleTimeout: httpIdle, MaxHeaderBytes: 64 << 10,
		ConnState: p.track, BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
	}
	p.wg.Go(func() { _ = p.web.Serve(p.handed) }) // it ends with close
	p.wg.Go(func() { p.accept(ctx, logger) })
	return p
}

func (p *port) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		p.browsing.add(conn)
	case http.StateActive:
		p.browsing.heard(conn)
	case http.StateClosed:
		p.browsing.remove(conn)
	}
}

func (p *port) start(kafka *kafka.Server, admin http.Handler) {
	p.kafka, p.admin = kafka, admin
	close(p.open)
}

func (p *port) accept(ctx context.Context, logger *slog.Logger) {
	for {
		conn, err := p.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			logger.Warn("cannot accept a client", "error", err)
			time.Sleep(100 * time.Millisecond) // such as for want of file descriptors, which others free
		default:
			p.silent.add(conn)
			p.wg.Go(func() { p.serve(ctx, conn) })
		}
	}
}

// greet returns the first byte that a client has to say, and what carries the
// rest. Without TLS that is the bare socket, which alone can write several buffers in one call.
func (p *port) greet(socket net.Conn) (net.Conn, []byte, error) {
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

func (p *port) serve(ctx context.Context, socket net.Conn) {
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	conn, first, err := p.greet(socket)
	if p.silent.remove(socket); !stop() || err != nil {
		socket.Close()
		return
	}
	if beginsHTTP(first) {
		select {
		case p.handed.conns <- &peeked{Conn: conn, first: first}:
		case <-ctx.Done():
			conn.Close()
		}
		return
	}
	defer conn.Close()
	select {
	case <-p.open:
		p.kafka.Serve(ctx, conn, first)
	case <-time.After(startingFor):
	case <-ctx.Done():
	}
}

func (p *port) close() {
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
