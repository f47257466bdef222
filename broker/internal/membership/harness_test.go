package membership

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience ends a test that hangs. No test depends on it to pass.
const patience = time.Minute

// socket keeps a port for a whole test, so that no parallel test is given it
// while its node is down. Between runs it hangs up on whoever connects.
type socket struct {
	*port
	idle func()
}

func newSocket(t *testing.T) *socket {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &socket{port: newPort(listener)}
	s.rest()
	t.Cleanup(func() {
		s.idle()
		s.close()
	})
	return s
}

func (s *socket) address() string { return s.listener.Addr().String() }

func (s *socket) rest() {
	listener := s.lease()
	var hangingUp sync.WaitGroup
	hangingUp.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	})
	s.idle = func() {
		listener.Close()
		hangingUp.Wait()
	}
}

func (s *socket) take() net.Listener {
	s.idle()
	return s.lease()
}

// records stands in for a store without logs.
type records struct {
	disk ids.Disk
	note []byte
}

func (r *records) Disk() ids.Disk              { return r.disk }
func (r *records) Note() ([]byte, error)       { return r.note, nil }
func (r *records) Partitions() []ids.Partition { return nil }

func (r *records) Renew() error {
	r.disk = ids.Random[ids.Disk]()
	return nil
}

func (r *records) SetNote(note []byte) error {
	r.note = note
	return nil
}

// host is a machine: a disk and two ports.
type host struct {
	t            *testing.T
	fs           *vfs.MemFS
	records      *records
	client, peer *socket
	config       Config

	*Membership // of the latest run, once it has connected
	connected   chan error
	stop        func()
	opened      atomic.Bool

	mu   sync.Mutex
	said strings.Builder
}

func newHost(t *testing.T, join ...*host) *host {
	h := &host{t: t, stop: func() {}}
	h.wipe()
	h.move()
	h.joins(join...)
	return h
}

func (h *host) joins(hosts ...*host) {
	h.config.Join = nil
	for _, other := range hosts {
		h.config.Join = append(h.config.Join, other.client.address())
	}
}

func (h *host) wipe() {
	h.fs, h.records = vfs.NewCrashableMem(), &records{disk: ids.Random[ids.Disk]()}
}
func (h *host) move() { h.client, h.peer = newSocket(h.t), newSocket(h.t) }

// crash cuts the power.
func (h *host) crash() {
	survives := h.fs.CrashClone(vfs.CrashCloneCfg{})
	h.stop()
	h.fs = survives
}

func (h *host) Write(line []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.said.Write(line)
}

func (h *host) log() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.said.String()
}

func (h *host) awaitLog(text string) {
	h.t.Helper()
	await.Eventually(h.t, "a log line with "+text, func() bool { return strings.Contains(h.log(), text) })
}

func (h *host) open(fs vfs.FS) (*Joiner, error) {
	config := h.config
	config.FS, config.Dir, config.Logger = fs, "/var/ebb", slog.New(slog.NewTextHandler(h, nil))
	config.Address, config.PeerAddress = h.client.address(), h.peer.address()
	config.Release = cmp.Or(config.Release, release.This())
	config.RaiseRecords = func(release.Level) error { return nil }
	return Open(config)
}

// launch starts a process, and does not wait for it to connect.
func (h *host) launch() { h.launchOn(h.fs) }

func (h *host) launchOn(fs vfs.FS) {
	h.connected = make(chan error, 1)
	j, err := h.open(fs)
	h.opened.Store(true)
	if err != nil {
		h.connected <- err
		return
	}
	ledger, err := custody.Open(h.records)
	if err != nil {
		h.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{Handler: j.Handler(), ReadHeaderTimeout: patience}
	client, peer := h.client.take(), h.peer.take()
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(client) })
	running.Go(func() {
		m, err := j.Connect(ctx, ledger, peer)
		h.Membership = m
		h.connected <- err
		if err == nil {
			defer m.Close()
			control(ctx, m.Quorum)
		}
	})
	h.stop = sync.OnceFunc(func() {
		cancel()
		server.Close()
		running.Wait()
		if err := j.Close(); err != nil {
			h.t.Error(err)
		}
		h.client.rest()
		h.peer.rest()
		if h.t.Failed() {
			h.t.Logf("the log at %s:\n%s", h.peer.address(), h.log())
		}
	})
	h.t.Cleanup(h.stop)
}

func (h *host) outcome() error {
	select {
	case err := <-h.connected:
		return err
	case <-time.After(patience):
		return errors.New("it never connected")
	}
}

// start runs the hosts at once, and waits until all have connected.
func start(hosts ...*host) {
	for _, h := range hosts {
		h.launch()
	}
	for _, h := range hosts {
		h.mustConnect()
	}
}

func (h *host) mustConnect() {
	h.t.Helper()
	if err := h.outcome(); err != nil {
		h.t.Fatal(err)
	}
	if self := h.Quorum.State().Node(h.Node); self.Incarnation != h.Incarnation || self.Disk != h.records.disk || self.PeerAddress != h.peer.address() {
		h.t.Fatalf("connected as incarnation %d, but the state has %+v", h.Incarnation, self)
	}
}

func (h *host) mustFail(text string) {
	h.t.Helper()
	_ = h.failure(text)
}

func (h *host) failure(text string) error {
	h.t.Helper()
	h.launch()
	err := h.outcome()
	h.stop()
	if err == nil || !strings.Contains(err.Error(), text) {
		h.t.Fatalf("got %v, want an error with %q", err, text)
	}
	return err
}

func (h *host) mustEnd(want error) {
	h.t.Helper()
	await.Eventually(h.t, "the membership to end", func() bool { return h.Err() != nil })
	if <-h.Done(); !errors.Is(h.Err(), want) {
		h.t.Fatalf("ended with %v, want %v", h.Err(), want)
	}
	h.stop()
}

func (h *host) propose(command metadata.Command) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), patience)
	defer cancel()
	if _, err := h.Quorum.Propose(ctx, command); err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) fence(gone *host) {
	h.propose(metadata.Command{Fence: &metadata.Fence{Nodes: []metadata.Fenced{{Process: metadata.Process{Node: gone.Node, Incarnation: gone.Incarnation}}}}})
}

func (h *host) member() ids.Member { return h.Transport.Self().Member }

// control stands in for the controller: every node gets a seat, and three vote once there are three.
func control(ctx context.Context, node *quorum.Node) {
	for ctx.Err() == nil {
		changed := node.Changed()
		if term, ok := node.Leading(); ok {
			if seat := nextSeat(node); seat != nil {
				_, _ = node.Decide(ctx, term, metadata.Command{Seat: seat}) // the next round sees what came of it
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

func nextSeat(node *quorum.Node) *metadata.Seat {
	state := node.State()
	for _, member := range slices.Concat(state.Voters, state.Learners) {
		if n := state.NodeOf(member); n == nil || n.Removed {
			return &metadata.Seat{Member: member, Role: metadata.NoRole}
		}
	}
	for _, n := range state.Members() {
		switch role := state.Role(n.Member); {
		case role == metadata.NoRole:
			return &metadata.Seat{Member: n.Member, Role: metadata.Learner}
		case role == metadata.Learner && len(state.Members()) >= 3 && len(state.Voters) < 3 && node.CaughtUp(n.Member):
			return &metadata.Seat{Member: n.Member, Role: metadata.Voter}
		}
	}
	return nil
}

// trio is three voters with the same --join list. The first has founded the cluster.
func trio(t *testing.T) (a, b, c *host) {
	a, b, c = newHost(t), newHost(t), newHost(t)
	for _, h := range []*host{a, b, c} {
		h.joins(a, b, c)
	}
	start(a, b, c)
	awaitVoters(a, b, c)
	return a, b, c
}

func awaitVoters(hosts ...*host) {
	for _, h := range hosts {
		await.Eventually(h.t, "all to vote", func() bool {
			return !slices.ContainsFunc(hosts, func(o *host) bool { return h.Quorum.State().Role(o.member()) != metadata.Voter })
		})
	}
}
