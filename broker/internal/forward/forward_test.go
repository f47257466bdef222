package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication/protocol"
)

const forEver = time.Hour

func onlyPartition() ids.Partition { return ids.Partition{Topic: ids.Topic{1}} }

func ledBy(leader ids.Node, epoch ids.Epoch) *metadata.State {
	id := onlyPartition()
	topic := &metadata.Topic{ID: id.Topic, Partitions: []*metadata.Partition{{ID: id, Leader: leader, Epoch: epoch}}}
	nodes := []*metadata.Node{{ID: 2, Up: true}, {ID: 3, Up: true}}
	return &metadata.State{Level: release.Highest, Nodes: nodes, Topics: []*metadata.Topic{topic}}
}

// cluster is node 1, which has handed the partition over, and the nodes that it may forward to.
type cluster struct {
	*Forwarder
	t         *testing.T
	transport *peer.Transport

	mu      sync.Mutex
	state   *metadata.State
	changed chan struct{}
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, transport: newTransport(t, 1), state: ledBy(2, 1), changed: make(chan struct{})}
	handedOver := func(ids.Partition) (time.Time, bool) { return time.Time{}, true }
	c.Forwarder = New(Config{Node: 1, Metadata: c, Transport: c.transport, HandedOver: handedOver})
	t.Cleanup(c.Close)
	return c
}

func newTransport(t *testing.T, node ids.Node) *peer.Transport {
	transport := peer.New(peer.Config{Cluster: "c", Node: node})
	t.Cleanup(transport.Close)
	return transport
}

func (c *cluster) State() *metadata.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

func (c *cluster) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

func (c *cluster) elect(leader ids.Node, epoch ids.Epoch) { c.learn(ledBy(leader, epoch)) }

func (c *cluster) learn(state *metadata.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = state
	close(c.changed)
	c.changed = make(chan struct{})
}

// start returns the forwarder of a node that serves with a handler.
func (c *cluster) start(node ids.Node, handler Handler) *Forwarder {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		c.t.Fatal(err)
	}
	var serving sync.WaitGroup
	c.t.Cleanup(serving.Wait)
	transport := newTransport(c.t, node)
	f := New(Config{Node: node, Transport: transport})
	f.Serve(map[Kind]Handler{Produce: handler})
	serving.Go(func() { _ = transport.Serve(c.t.Context(), listener) })
	c.transport.SetAddress(node, listener.Addr().String())
	return f
}

func (c *cluster) send(patience time.Duration, request string) (string, error) {
	answer, err := c.Send(c.t.Context(), patience, onlyPartition(), Produce, []byte(request))
	return string(answer), err
}

func echo(_ context.Context, request []byte) ([]byte, error) { return request, nil }

func TestEachRequestGetsItsOwnAnswerWhileOthersWait(t *testing.T) {
	const requests = 100
	c := newCluster(t)
	var arrived sync.WaitGroup
	arrived.Add(requests)
	leader := c.start(2, func(_ context.Context, request []byte) ([]byte, error) {
		arrived.Done()
		arrived.Wait()
		return request, nil
	})
	var all sync.WaitGroup
	for i := range requests {
		all.Go(func() {
			request := fmt.Sprintf("%*d", i*1000, i)
			if answer, err := c.send(forEver, request); err != nil || answer != request {
				t.Errorf("request %d: %d bytes, %v", i, len(answer), err)
			}
		})
	}
	all.Wait()
	await.Eventually(t, "all memory back", func() bool { return leader.Unused(0) && leader.memory.TryAcquire(maxServedBytes) })
}

func TestARequestThatIsTurnedAwayGoesOnOnlyInALaterEpoch(t *testing.T) {
	c := newCluster(t)
	var asked atomic.Int64
	c.start(2, func(context.Context, []byte) ([]byte, error) {
		if asked.Add(1) == 2 {
			c.elect(3, 2)
		}
		return nil, nil
	})
	c.start(3, echo)
	for asked.Load() == 0 { // The patience may end before the dial does.
		if _, err := c.send(20*time.Millisecond, "a"); !errors.Is(err, ErrNoLeader) {
			t.Fatalf("without a later epoch: %v", err)
		}
	}
	if answer, err := c.send(forEver, "b"); err != nil || answer != "b" || asked.Load() != 2 {
		t.Errorf("got %q and %v after node 2 was asked %d times", answer, err, asked.Load())
	}
}

func TestARequestWithoutAnAnswerIsNeverSentAgain(t *testing.T) {
	c := newCluster(t)
	c.start(2, func(context.Context, []byte) ([]byte, error) {
		c.elect(3, 2)
		return nil, errors.New("a crash")
	})
	c.start(3, echo)
	if _, err := c.send(forEver, "a"); !errors.Is(err, ErrUnknownOutcome) {
		t.Errorf("got %v", err)
	}
}

func TestARequestThatCannotLeaveIsNotInDoubt(t *testing.T) {
	if _, err := newCluster(t).send(time.Millisecond, "a"); !errors.Is(err, ErrNoLeader) {
		t.Errorf("got %v", err)
	}
}

func TestCloseEndsTheWaitForAnAnswer(t *testing.T) {
	c := newCluster(t)
	c.start(2, func(ctx context.Context, _ []byte) ([]byte, error) {
		c.Close()
		<-ctx.Done()
		return nil, nil
	})
	if _, err := c.send(forEver, "a"); !errors.Is(err, ErrUnknownOutcome) {
		t.Errorf("got %v", err)
	}
}

func TestNoAnswerIsAwaitedFromANodeThatHasFailed(t *testing.T) {
	for name, node := range map[string]metadata.Node{"fenced": {ID: 2}, "restarted": {ID: 2, Up: true, Incarnation: 1}} {
		c := newCluster(t)
		hungUp := make(chan error, 1)
		c.start(2, func(ctx context.Context, _ []byte) ([]byte, error) {
			state := ledBy(3, 2)
			state.Nodes[0] = &node
			c.learn(state)
			<-ctx.Done()
			hungUp <- ctx.Err()
			return nil, ctx.Err()
		})
		_, err := c.send(forEver, "a")
		if cause := <-hungUp; !errors.Is(err, ErrUnknownOutcome) || !errors.Is(cause, context.Canceled) {
			t.Errorf("%s: got %v, and the other end %v", name, err, cause)
		}
	}
}

func TestWhatIsNotForwarded(t *testing.T) {
	level1 := ledBy(2, 1)
	level1.Level = 1
	for name, c := range map[string]struct {
		state      *metadata.State
		handedOver bool
	}{
		"lost by a crash": {ledBy(2, 1), false},
		"led here again":  {ledBy(1, 1), true},
		"leaderless":      {ledBy(ids.NoNode, 1), true},
		"deleted":         {&metadata.State{Level: release.Highest}, true},
		"level 1":         {level1, true},
	} {
		trip := Trip{Self: 1, Partition: onlyPartition()}
		if step, _ := trip.Next(c.state, c.handedOver); step != Stay {
			t.Errorf("%s: step %d", name, step)
		}
	}
}

func TestHandoversAreRecalledOnce(t *testing.T) {
	fs := vfs.NewMem()
	want := []protocol.Handed{{Partition: onlyPartition(), At: time.Unix(7, 0).UTC()}}
	if err := Remember(fs, "", want); err != nil {
		t.Fatal(err)
	}
	for _, want := range [][]protocol.Handed{want, nil} {
		if got, err := Recall(fs, ""); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
	}
}
