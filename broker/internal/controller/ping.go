package controller

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
)

const (
	// pingEvery is the rest between two pings of one node.
	pingEvery = 500 * time.Millisecond
	// rollCallFor is how long a status without a controller waits for each node.
	rollCallFor = time.Second

	askPing peer.Method[struct{}, struct{}] = "ping"
)

// reach is what this node has found when it dialled others. Each of its methods takes the lock.
type reach struct {
	mu    sync.Mutex
	nodes map[ids.Node]*dialled
}

// dialled is what the pings of one incarnation of a node have found. It needs the lock of the reach.
type dialled struct {
	incarnation ids.Incarnation
	// busy means that a ping is under way.
	busy bool
	// answered means that the node has answered at some time.
	answered bool
	// since is when it last answered, or else was first tried.
	since time.Time
}

func (d *dialled) unreached() bool { return time.Since(d.since) > heartbeat.Quiet }

// ping returns nil if a node answers at all. To refuse the call is an answer too.
func (c *Controller) ping(ctx context.Context, n ids.Node) error {
	_, err := askPing.Call(ctx, c.cfg.Transport, n, struct{}{})
	if _, answered := errors.AsType[*peer.RemoteError](err); answered {
		return nil
	}
	return err
}

// needed returns the nodes that this one must be able to dial: all for a voter, and else the leaders that it follows.
func needed(state *metadata.State, self ids.Node) map[ids.Node]bool {
	nodes := map[ids.Node]bool{}
	if state.Votes(state.Node(self)) {
		for _, n := range state.Members() {
			nodes[n.ID] = true
		}
		return nodes
	}
	for _, p := range state.Partitions() {
		if p.Replicas.Has(self) {
			nodes[p.Leader] = true
		}
	}
	return nodes
}

// sound pings the nodes that this one needs, and those that it has failed to reach until it does.
func (c *Controller) sound(ctx context.Context) {
	var pings sync.WaitGroup
	defer pings.Wait()
	var index uint64
	var wanted map[ids.Node]bool
	for ctx.Err() == nil {
		state := c.cfg.Metadata.State()
		if state.Index != index {
			index = state.Index
			wanted = needed(state, c.cfg.Process.Node)
		}
		for _, n := range state.Nodes {
			d := c.reach.begin(n, wanted[n.ID] && n.ID != c.cfg.Process.Node)
			if d == nil {
				continue
			}
			pings.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, deaf)
				defer cancel()
				err := c.ping(ctx, n.ID)
				c.reach.end(d, err == nil)
			})
		}
		await.Pause(ctx, pingEvery)
	}
}

// begin returns where to note the outcome of a ping, or nil if none is due.
func (r *reach) begin(n *metadata.Node, wanted bool) *dialled {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.nodes[n.ID]
	known := d != nil && d.incarnation == n.Incarnation
	failing := known && d.unreached()
	worthPinging := wanted || failing
	switch {
	case n.Removed || !worthPinging:
		delete(r.nodes, n.ID)
		return nil
	case !known:
		d = &dialled{incarnation: n.Incarnation, since: time.Now()}
		r.nodes[n.ID] = d
	case d.busy:
		return nil
	}
	d.busy = true
	return d
}

func (r *reach) end(d *dialled, answered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d.busy = false
	if answered {
		d.answered = true
		d.since = time.Now()
	}
}

// findings parts the nodes that were tried into those that answer and those that do not.
func (r *reach) findings(state *metadata.State) (reached, unreached metadata.Nodes) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range state.Nodes {
		switch d := r.nodes[n.ID]; {
		case d == nil || d.incarnation != n.Incarnation:
		case d.unreached():
			unreached = append(unreached, n.ID)
		case d.answered:
			reached = append(reached, n.ID)
		}
	}
	return reached, unreached
}

// rollCall asks every member at once whether it is there.
func (c *Controller) rollCall(ctx context.Context, state *metadata.State) problem.RollCall {
	ctx, cancel := context.WithTimeout(ctx, rollCallFor)
	defer cancel()
	members := state.Members()
	outcomes := make([]error, len(members))
	var pings sync.WaitGroup
	for i, n := range members {
		pings.Go(func() { outcomes[i] = c.ping(ctx, n.ID) })
	}
	pings.Wait()
	var roll problem.RollCall
	for i, n := range members {
		network, failed := errors.AsType[*net.OpError](outcomes[i])
		switch {
		case outcomes[i] == nil:
			roll.Answering = append(roll.Answering, n.ID)
		case failed && network.Op == "dial", errors.Is(outcomes[i], context.DeadlineExceeded):
			roll.Silent = append(roll.Silent, n.ID)
		default:
			roll.Rejecting = append(roll.Rejecting, n.ID)
		}
	}
	return roll
}
