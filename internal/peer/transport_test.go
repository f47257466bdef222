package peer

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/ebb/ebb/internal/ids"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const echo Method[string, string] = "echo"

func serveEcho(t *Transport) {
	echo.Handle(t, func(_ context.Context, text string) (string, error) {
		if text == "fail" {
			return "", errors.New("as asked")
		}
		return text, nil
	})
}

type testNode struct {
	*Transport
	address string
	stop    func()
	foreign chan Hello
}

func start(t *testing.T, config Config) testNode {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	n := testNode{address: listener.Addr().String(), foreign: make(chan Hello, 16)}
	config.Advertise, config.OnForeign = n.address, func(h Hello) { n.foreign <- h }
	n.Transport = New(config)
	serveEcho(n.Transport)
	served := make(chan error)
	go func() { served <- n.Serve(context.Background(), listener) }()
	n.stop = sync.OnceFunc(func() {
		n.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(n.stop)
	return n
}

func pair(t *testing.T) (a, b testNode) {
	a, b = start(t, Config{Cluster: "c", Node: 1, Member: 11}), start(t, Config{Cluster: "c", Node: 2, Member: 22})
	a.SetAddress(2, b.address)
	return a, b
}

func mustEcho(t *testing.T, from testNode, to ids.Node, text string) {
	t.Helper()
	if got, err := echo.Call(t.Context(), from.Transport, to, text); err != nil || got != text {
		t.Errorf("echo on node %d: %.20q, %v", to, got, err)
	}
}

func TestAConnectionKnowsItsEndsAndClosesWithItsContext(t *testing.T) {
	a, b := pair(t)
	seen, ended := make(chan Hello, 1), make(chan error)
	b.Handle(Copy, func(_ context.Context, c *Conn) {
		seen <- c.Remote()
		_, err := c.Receive()
		ended <- err
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c, err := a.Dial(ctx, 2, Copy)
	if err != nil {
		t.Fatal(err)
	}
	if here, there := c.Remote(), <-seen; here.Node != 2 || here.Member != 22 || there.Node != 1 || there.Member != 11 {
		t.Errorf("the dialler sees %+v, the handler %+v", here, there)
	}
	cancel()
	if err := <-ended; err == nil {
		t.Error("the connection outlived its context")
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		dialler Config
		version int
		to      ids.Node
		channel Channel
		want    string
		foreign bool
	}{
		"cluster":    {Config{Cluster: "d", Node: 1}, Version, 2, Calls, "belongs to cluster c, not to cluster d", true},
		"node":       {Config{Cluster: "c", Node: 1}, Version, 3, Calls, "is node 2, not node 3", false},
		"version":    {Config{Cluster: "c", Node: 1}, Version + 1, 2, Calls, "upgrade the older one", false},
		"generation": {Config{Cluster: "c", Node: 1, Generation: 5}, Version, 2, Calls, "quorum was rebuilt", true},
		"channel":    {Config{Cluster: "c", Node: 1}, Version, 2, Copy, "does not serve the copy channel", false},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := start(t, c.dialler), start(t, Config{Cluster: "c", Node: 2})
			a.self.Version = c.version
			a.SetAddress(c.to, b.address)
			_, err := a.Dial(t.Context(), c.to, c.channel)
			if _, ok := errors.AsType[*RefusedError](err); !ok || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want a refusal with %q", err, c.want)
			}
			if who, err := a.Identify(t.Context(), b.address); err != nil || who.Process != b.Self().Process {
				t.Errorf("Identify: %+v, %v", who, err)
			}
			b.stop()
			if told := len(b.foreign); told > 1 || (told == 1) != c.foreign {
				t.Errorf("OnForeign was told %d times", told)
			}
		})
	}
}

func TestANodeIsFoundAtItsNewAddress(t *testing.T) {
	a, b := pair(t)
	mustEcho(t, a, 2, "here")
	b.stop()
	a.callers.reading.Wait()

	moved := start(t, Config{Cluster: "c", Node: 2})
	moved.SetAddress(1, a.address)
	mustEcho(t, moved, 1, "I have moved")
	a.SetAddress(2, b.address) // the metadata has yet to hear of it
	mustEcho(t, a, 2, "by its hello")
	moved.stop()
	a.callers.reading.Wait()

	a.SetAddress(2, start(t, Config{Cluster: "c", Node: 2}).address)
	mustEcho(t, a, 2, "by the metadata")
}

func TestOnlyAClosedPortRefuses(t *testing.T) {
	a, b := pair(t)
	if a.Refuses(t.Context(), 2) || a.Refuses(t.Context(), 3) {
		t.Error("a live node, or one without an address, refuses")
	}
	b.stop()
	if !a.Refuses(t.Context(), 2) {
		t.Error("a closed port does not refuse")
	}
}

func TestCalls(t *testing.T) {
	a, _ := pair(t)
	for _, node := range []ids.Node{1, 2} {
		var calls sync.WaitGroup
		for i := range 3 * maxIdleCallers {
			size := i % 12
			calls.Go(func() { mustEcho(t, a, node, strings.Repeat("line\n", size*size*size*20)) })
		}
		calls.Wait()
		_, err := echo.Call(t.Context(), a.Transport, node, "fail")
		if remote, ok := errors.AsType[*RemoteError](err); !ok || remote.Message != "as asked" {
			t.Errorf("a failing handler on node %d: %v", node, err)
		}
		_, err = Method[int, int]("other").Call(t.Context(), a.Transport, node, 1)
		if err == nil || !strings.Contains(err.Error(), "not served") {
			t.Errorf("an unknown method on node %d: %v", node, err)
		}
	}
	if idle := len(a.callers.idle[2]); idle == 0 || idle > maxIdleCallers {
		t.Errorf("%d idle connections", idle)
	}
}

func TestGivingUpACallEndsItsHandler(t *testing.T) {
	a, b := pair(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const wait Method[int, int] = "wait"
	ended := make(chan struct{})
	wait.Handle(b.Transport, func(ctx context.Context, _ int) (int, error) {
		cancel()
		<-ctx.Done()
		close(ended)
		return 0, nil
	})
	if _, err := wait.Call(ctx, a.Transport, 2, 0); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-ended
	mustEcho(t, a, 2, "the next call gets its own reply")
}

func TestAWrongNumberTellsBothEndsWhereTheOtherIs(t *testing.T) {
	a, b := start(t, Config{Cluster: "c", Node: 1}), start(t, Config{Cluster: "c", Node: 2})
	a.SetAddress(3, b.address)
	if _, err := a.Dial(t.Context(), 3, Calls); err == nil {
		t.Fatal("node 2 answered for node 3")
	}
	if a.Sightings()[2] != b.address || b.Sightings()[1] != a.address {
		t.Errorf("node 1 has seen %v, and node 2 %v", a.Sightings(), b.Sightings())
	}
}
