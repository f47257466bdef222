package broker

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"
)

func TestIdleConnectionsMakeRoomForNewOnes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(t, err)
	defer servePort(listener, 2, nil, http.NotFoundHandler(), slog.New(slog.DiscardHandler)).close()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		succeed(t, err)
		t.Cleanup(func() { conn.Close() })
		succeed(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		return conn
	}
	ask := func(conn net.Conn) net.Conn {
		t.Helper()
		_, err := io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: ebb\r\n\r\n")
		succeed(t, err)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		succeed(t, err)
		succeed(t, reply.Body.Close())
		return conn
	}
	expectClosed := func(conn net.Conn) {
		t.Helper()
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the quietest connection gives %v", err)
		}
	}

	busy, idle := ask(dial()), ask(dial())
	ask(busy)
	silent, later := dial(), dial()
	ask(dial())
	expectClosed(silent)
	expectClosed(idle)
	ask(busy)
	ask(later)
}
