package quorum

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

// testNode is a Node on loopback and a crashable disk.
type testNode struct {
	*Node
	id    ids.Node
	fs    *vfs.MemFS
	onOp  atomic.Pointer[func(errorfs.Op) error]
	ended chan error
	stop  func()
}

type testCluster struct {
	t     *testing.T
	ctx   context.Context
	nodes []*testNode
	// rack is the founder's, and so a part of every snapshot.
	rack string
}

// newTestCluster has size nodes, all voters.
func newTestCluster(t *testing.T, size int) *testCluster { return newTestClusterIn(t, size, "") }

func newTestClusterIn(t *testing.T, size int, rack string) *testCluster {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute) // only ends a test that hangs
	t.Cleanup(cancel)
	c := &testCluster{t: t, ctx: ctx, rack: rack}
	for id := ids.Node(1); int(id) <= size; id++ {
		n := &testNode{id: id, fs: vfs.NewCrashableMem()}
		c.nodes = append(c.nodes, n)
		if c.start(n); id == 1 {
			continue
		}
		founder, member := c.nodes[0], n.log.Member()
		c.must(founder, metadata.Command{Register: &metadata.Register{Node: id, Member: member}})
		c.must(founder, seat(member, metadata.Learner))
		c.await(n, func() bool { return n.State() != nil })
		c.must(n, seat(member, metadata.Voter))
	}
	return c
}

func (c *testCluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *testCluster) start(n *testNode) {
	log, err := OpenLog(errorfs.Wrap(n.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if hook := n.onOp.Load(); hook != nil {
			return (*hook)(op)
		}
		return nil
	})), "raft", quiet())
	c.check(err)
	if n.id == 1 && log.State() == nil {
		c.check(log.Found(metadata.Found("test", metadata.Register{Member: log.Member(), Rack: c.rack})))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.check(err)
	transport := peer.New(peer.Config{
		Cluster: c.t.Name(), Node: n.id, Member: log.Member(), Advertise: listener.Addr().String(), Release: release.This(),
	})
	node, err := New(log, transport, func(release.Level) error { return nil }, quiet())
	c.check(err)
	node.core.checkpointEvery = 32
	n.Node, n.ended = node, make(chan error, 1)
	for _, other := range c.nodes {
		other.transport.SetAddress(n.id, transport.Self().Address)
		transport.SetAddress(other.id, other.transport.Self().Address)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = transport.Serve(ctx, listener) })
	running.Go(func() { n.ended <- node.Run(ctx) })
	n.stop = sync.OnceFunc(func() {
		cancel()
		transport.Close()
		running.Wait()
		_ = log.Close() // some tests break the disk
	})
	c.t.Cleanup(n.stop)
}

func (n *testNode) crash() {
	survives := n.fs.CrashClone(vfs.CrashCloneCfg{})
	n.stop()
	n.fs = survives
}

func (c *testCluster) must(n *testNode, command metadata.Command) {
	c.t.Helper()
	_, err := n.Propose(c.ctx, command)
	c.check(err)
}

func (c *testCluster) await(n *testNode, done func() bool) {
	c.t.Helper()
	for changed := n.Changed(); !done(); changed = n.Changed() {
		select {
		case <-changed:
		case <-c.ctx.Done():
			c.t.Fatal("gave up waiting")
		}
	}
}

func (c *testCluster) expectCount(want int64) {
	c.t.Helper()
	for _, n := range c.nodes {
		if c.check(n.Sync(c.ctx)); n.State().NextProducerID != want {
			c.t.Errorf("node %d counts %d, want %d", n.id, n.State().NextProducerID, want)
		}
	}
}

func (c *testCluster) countOn(n *testNode, writers, each int) (wait func()) {
	var writing sync.WaitGroup
	for range writers {
		writing.Go(func() {
			for range each {
				if _, err := n.Propose(c.ctx, count()); err != nil {
					c.t.Error(err)
				}
			}
		})
	}
	return writing.Wait
}

func TestProposalsCountOnceAcrossALeadersCrashAndAPowerCutOfAll(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	first, second := c.nodes[0], c.nodes[1]
	wait := c.countOn(second, 8, 40)
	c.await(second, func() bool { return second.State().NextProducerID > 20 })
	first.crash()
	second.Suspect(1)
	c.nodes[2].Suspect(1)
	wait()
	c.start(first) // too far behind for entries
	c.expectCount(320)

	for _, n := range c.nodes {
		n.crash()
	}
	for _, n := range c.nodes {
		c.start(n)
	}
	c.expectCount(320)
}

func TestANodeJoinsWhenTheMetadataIsOverAFrame(t *testing.T) {
	t.Parallel()
	c := newTestClusterIn(t, 2, strings.Repeat("r", peer.MaxFrame))
	if got := len(c.nodes[1].State().Node(1).Rack); got != peer.MaxFrame {
		t.Errorf("%d bytes of the rack's name have arrived", got)
	}
}

func TestTransfer(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	successor := c.nodes[2]
	for _, ok := successor.Leading(); !ok; _, ok = successor.Leading() {
		for _, n := range c.nodes {
			n.Transfer(successor.log.Member())
		}
		c.check(successor.Sync(c.ctx))
	}
	c.await(c.nodes[0], func() bool { return c.nodes[0].Leader() == successor.id })
}

func TestWithoutAQuorumRequestsEndWithTheirContext(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 2)
	n := c.nodes[0]
	c.nodes[1].stop()
	ctx, cancel := context.WithTimeout(c.ctx, tick)
	defer cancel()
	_, proposed := n.Propose(ctx, count())
	for _, err := range []error{proposed, n.Sync(ctx)} {
		if !errors.Is(err, ErrNoQuorum) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	}
	n.stop()
	if err := n.Sync(c.ctx); !errors.Is(err, ErrNoQuorum) || n.Leader() != ids.NoNode {
		t.Errorf("a stopped node: %v, led by %d", err, n.Leader())
	}
}

func isLogSync(op errorfs.Op) bool {
	return strings.HasSuffix(op.Path, ".log") && slices.Contains([]errorfs.OpKind{errorfs.OpFileSync, errorfs.OpFileSyncData}, op.Kind)
}

func TestConcurrentProposalsShareASync(t *testing.T) {
	t.Parallel()
	const writers = 20
	c := newTestCluster(t, 1)
	n := c.nodes[0]
	c.check(n.Sync(c.ctx))
	var syncs atomic.Int32
	gate := make(chan struct{})
	n.onOp.Store(new(func(op errorfs.Op) error {
		if isLogSync(op) {
			syncs.Add(1)
			<-gate
		}
		return c.ctx.Err()
	}))
	wait := c.countOn(n, writers, 1)
	for waiting := make(chan int, 1); ; {
		if n.tell(func() { waiting <- len(n.waiting) }); <-waiting == writers {
			break
		}
	}
	close(gate)
	if wait(); syncs.Load() > 2 {
		t.Errorf("%d syncs for %d proposals", syncs.Load(), writers)
	}
}

func TestAFailedSyncStopsTheNode(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 1)
	n := c.nodes[0]
	n.onOp.Store(new(func(op errorfs.Op) error {
		if isLogSync(op) {
			return errorfs.ErrInjected
		}
		return nil
	}))
	if _, err := n.Propose(c.ctx, count()); !errors.Is(err, ErrNoQuorum) {
		t.Errorf("the proposal: %v", err)
	}
	if err := <-n.ended; err == nil || !strings.Contains(err.Error(), "cannot write the metadata log") {
		t.Errorf("Run: %v", err)
	}
}
