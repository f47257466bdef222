package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// forwardWithin bounds one attempt to have a node forward. Its producer may rightly have got an error, and left.
const forwardWithin = 10 * time.Second

// Forwarded counts the requests that former leaders and coordinators have passed on.
type Forwarded struct{ Produce, Group int64 }

// killInMidForward has a node hand its leaderships over, waits until it forwards, and kills it or a new leader.
// A cluster that never forwards therefore fails the step.
func killInMidForward(ctx context.Context, r *run, f fault) (func() error, error) {
	defer r.load.stayers.Hurry()()
	var former, heir *testbed.Node
	err := await.Until(ctx, func() (err error) {
		if err := r.supervise(); err != nil {
			return err
		}
		former, err = r.formerLeader(ctx, f)
		if err != nil {
			return err
		}
		heir, err = r.handOver(ctx, former)
		// A leadership returns only after a pause, so forwarding goes on without maintenance.
		return errors.Join(err, r.setMaintenance(ctx, former, false))
	})
	if err != nil {
		return nil, err
	}
	victim := former
	if former == r.witness || f.coin(0) && heir != r.witness {
		victim = heir
	}
	if err := r.countForwarded(ctx); err != nil {
		return nil, err
	}
	r.logf("node %d forwards to node %d, and node %d is killed", former.ID, heir.ID, victim.ID)
	victim.Kill()
	return victim.Launch, nil
}

// formerLeader chooses a node that a stale producer writes to. Every other time, from the first on, it prefers
// the coordinator of the questioned group, whose committer stays with it too.
func (r *run) formerLeader(ctx context.Context, f fault) (*testbed.Node, error) {
	candidates := append([]*testbed.Node{f.victim}, r.cluster.Nodes()...)
	if r.Summary.Faults[midForward]%2 == 0 {
		coordinator, err := r.load.questions.Coordinator(ctx)
		if err != nil {
			return nil, err
		}
		candidates = slices.Insert(candidates, 0, r.cluster.Node(coordinator))
	}
	i := slices.IndexFunc(candidates, func(n *testbed.Node) bool { return len(r.load.stayers.Writing(n.ID)) > 0 })
	if i < 0 {
		return nil, errors.New("no node acknowledges the writes of its stale producer")
	}
	return candidates[i], nil
}

func (r *run) setMaintenance(ctx context.Context, n *testbed.Node, on bool) error {
	return await.Until(ctx, func() error {
		_, err := r.cluster.Client().SetMaintenance(ctx, n.ID, on)
		return err
	})
}

// handOver puts a node in maintenance, and returns a node that it forwards to once it leads nothing.
func (r *run) handOver(ctx context.Context, former *testbed.Node) (heir *testbed.Node, err error) {
	if err := r.setMaintenance(ctx, former, true); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, forwardWithin)
	defer cancel()
	_, err = r.cluster.WaitStatus(ctx, func(status api.Status) error {
		if slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.ID == former.ID && n.Leaders > 0 }) {
			return fmt.Errorf("node %d still leads", former.ID)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	before, err := forwardedBy(ctx, former)
	if err != nil {
		return nil, err
	}
	commits := r.load.questions.Commits()
	err = await.Until(ctx, func() error {
		now, err := forwardedBy(ctx, former)
		switch {
		case err != nil:
			return err
		case now.Produce == before.Produce:
			return fmt.Errorf("node %d has handed over, and forwards no write", former.ID)
		case r.load.questions.Commits() == commits:
			return fmt.Errorf("node %d has handed over, and no commit is taken", former.ID)
		}
		heir, err = r.heirOf(ctx, former)
		return err
	})
	return heir, err
}

// heirOf returns the leader of a partition that a stale producer writes to through another node.
func (r *run) heirOf(ctx context.Context, former *testbed.Node) (*testbed.Node, error) {
	partitions, err := r.load.traffic.Topic.Partitions(ctx)
	if err != nil {
		return nil, err
	}
	for _, index := range r.load.stayers.Writing(former.ID) {
		if leader := partitions[index].Leader; leader > 0 && leader != former.ID {
			return r.cluster.Node(leader), nil
		}
	}
	return nil, fmt.Errorf("the stale producer of node %d has left it", former.ID)
}

// countForwarded adds what the running nodes have forwarded since the last look. What a process does between that and its
// end is missed. It fails if a node has forwarded before the upgrade is finished.
func (r *run) countForwarded(ctx context.Context) error {
	for _, n := range r.cluster.Nodes() {
		now, err := forwardedBy(ctx, n)
		if err != nil {
			continue // A node that is down is for supervise to judge.
		}
		if r.mixed && now != (Forwarded{}) {
			return fmt.Errorf("node %d has forwarded %+v before the finish of the upgrade", n.ID, now)
		}
		last := r.counted[n.Process()]
		r.counted[n.Process()] = now
		r.Forwarded.Produce += now.Produce - last.Produce
		r.Forwarded.Group += now.Group - last.Group
	}
	return nil
}

func forwardedBy(ctx context.Context, n *testbed.Node) (Forwarded, error) {
	page, err := n.Get(ctx, "/metrics")
	if err != nil {
		return Forwarded{}, err
	}
	produce, produceErr := forwardedOfKind(page, "produce")
	group, groupErr := forwardedOfKind(page, "group")
	return Forwarded{Produce: produce, Group: group}, errors.Join(produceErr, groupErr)
}

// forwardedOfKind reads a series that is missing until its first request.
func forwardedOfKind(page, kind string) (int64, error) {
	_, rest, found := strings.Cut(page, fmt.Sprintf("\nebb_forwarded_total{kind=%q} ", kind))
	if !found {
		return 0, nil
	}
	text, _, _ := strings.Cut(rest, "\n")
	count, err := strconv.ParseFloat(text, 64)
	return int64(count), err
}
