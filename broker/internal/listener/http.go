package listener

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/httpapi"
	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// httpFor bounds the reading of an HTTP request, and the writing of its reply.
	httpFor = time.Minute
	// httpIdle bounds the time between two requests on a connection.
	httpIdle = 2 * time.Minute
)

// newWebServer answers other nodes and health checks from the start, and all else once the port is open.
func (p *Port) newWebServer(ctx context.Context) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+membership.Path, p.serveJoining)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("/", p.serveAPI)
	return &http.Server{
		Handler:           fatalPanics(p.visits(mux)),
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: httpFor / 6,
		ReadTimeout:       httpFor,
		WriteTimeout:      httpFor,
		IdleTimeout:       httpIdle,
		ConnState:         p.track,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			ctx = context.WithValue(ctx, plaintextKey{}, c.(*peeked).plaintext)
			ctx = auth.WithChain(ctx, c.(*peeked).Conn)
			return httpapi.Through(ctx, c.(*peeked).listener)
		},
		ErrorLog: slog.NewLogLogger(p.cfg.Logger.Handler(), slog.LevelDebug),
	}
}

// serveJoining keeps the peer addresses from those who can reach only a further listener.
func (p *Port) serveJoining(w http.ResponseWriter, r *http.Request) {
	if httpapi.ListenerOf(r) != metadata.MainListener {
		http.Error(w, "this is a further listener; --join takes the addresses of --listen", http.StatusNotFound)
		return
	}
	p.cfg.Joining.ServeHTTP(w, r)
}

func (p *Port) serveAPI(w http.ResponseWriter, r *http.Request) {
	if !await.IsClosed(p.open) {
		httpapi.Fail(w, errors.New("the node is starting, or waits for a metadata quorum; its log says which"))
		return
	}
	p.api.ServeHTTP(w, r)
}

// track keeps the crowd of HTTP connections up to date.
func (p *Port) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		p.browsing.add(conn, p.shares().http)
	case http.StateActive:
		p.browsing.heard(conn)
	case http.StateClosed:
		p.browsing.remove(conn)
	}
}

// handedOver is the HTTP server's listener. It yields the connections that have turned out to speak HTTP.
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
