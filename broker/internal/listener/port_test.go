package listener

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/problem"
)

func testPort(listener net.Listener, descriptors int, joining http.Handler) *Port {
	logger := slog.New(slog.DiscardHandler)
	return serveWithin(func() int { return descriptors }, Config{Doors: []Door{{Listener: listener}}, Joining: joining, Notices: problem.NewNotices(logger), Logger: logger})
}

func TestIdleConnectionsMakeRoomForNewOnes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(t, err)
	defer testPort(listener, 32, http.NotFoundHandler()).Close() // 16 for clients, 2 of them for HTTP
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
	silent := dial()
	for range 12 {
		dial()
	}
	later := dial()
	ask(dial())
	expectClosed(silent)
	expectClosed(idle)
	ask(busy)
	ask(later)
}

func TestClientsLeaveDescriptorsForTheNode(t *testing.T) {
	for _, limit := range []int{256, 1024, 8192, 16384, 1 << 20} {
		s := sharesOf(limit)
		if kept := limit - s.all; kept < min(limit/2, maxKept) || s.http < 1 || s.kafka+s.http >= s.all {
			t.Errorf("under a limit of %d: %+v", limit, s)
		}
	}
}

// exhaustedListener fails as a process without descriptors does.
type exhaustedListener struct {
	net.Listener
	tries           atomic.Int64
	relieved, ended chan struct{}
}

func (l *exhaustedListener) Accept() (net.Conn, error) {
	select {
	case <-l.relieved:
		<-l.ended
		return nil, net.ErrClosed
	default:
		l.tries.Add(1)
		return nil, syscall.EMFILE
	}
}

func (l *exhaustedListener) Close() error { return nil }

func TestAcceptErrorsBackOffAndAreNamedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		logger := slog.New(slog.NewTextHandler(&log, nil))
		notices, listener := problem.NewNotices(logger), &exhaustedListener{relieved: make(chan struct{}), ended: make(chan struct{})}
		defer Serve(Config{Doors: []Door{{Listener: listener}}, Joining: http.NotFoundHandler(), Notices: notices, Logger: logger}).Close()
		defer close(listener.ended)
		time.Sleep(time.Minute)
		synctest.Wait()
		if lines := strings.Count(log.String(), "\n"); lines != 1 || listener.tries.Load() > 100 {
			t.Errorf("%d tries and %d lines of log in a minute", listener.tries.Load(), lines)
		}
		// The lock that this takes orders the read of the log before the line of the withdrawal.
		standing := notices.List()
		if len(standing) != 1 || standing[0].Code != api.Exhausted {
			t.Errorf("the notices are %+v", standing)
		}
		close(listener.relieved)
		time.Sleep(2 * troubleFor)
		if left := notices.List(); len(left) > 0 {
			t.Errorf("afterwards the notices are %+v", left)
		}
	})
}

func TestPanicInAnHTTPHandlerEndsTheProcess(t *testing.T) {
	const inChild = "EBBTEST_PANIC"
	if os.Getenv(inChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if out, err := child.CombinedOutput(); err == nil || !strings.Contains(string(out), "panic: half changed") {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(t, err)
	defer testPort(listener, 1024, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("half changed") })).Close()
	if reply, err := http.Get("http://" + listener.Addr().String() + membership.Path); err == nil {
		succeed(t, reply.Body.Close())
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
