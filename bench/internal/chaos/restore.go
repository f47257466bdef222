package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

const (
	// A node marks its progress in the metadata every 2 s. A copy that is younger than
	// the last mark cannot be told from the directory itself, so each is left to age.
	backupAge = 5 * time.Second
	// lastWords is the time that a node gets to store what the others sent before they died.
	lastWords = 500 * time.Millisecond
	// electionTime lets two restarted nodes find a controller and fence the others.
	electionTime = 5 * time.Second
)

func (r *run) backupOf(n *testbed.Node) string {
	return filepath.Join(r.cluster.Dir, fmt.Sprint("backup-", n.ID))
}

// backUp copies the victim's directory while it is stopped or frozen. At times it keeps the
// copy of an earlier step instead, which may be from before a drain, a wipe or another restore.
func backUp(ctx context.Context, r *run, f fault) error {
	n, backup := f.victim, r.backupOf(f.victim)
	if _, err := os.Stat(backup); err == nil && f.coin(0) {
		r.logf("keep the old backup of node %d", n.ID)
		return nil
	}
	if err := os.RemoveAll(backup); err != nil {
		return err
	}
	var err error
	if f.coin(1) {
		r.logf("back up node %d while it is frozen", n.ID)
		r.load.disturb()
		n.Freeze()
		err = n.Backup(ctx, backup)
		n.Thaw()
	} else {
		r.logf("back up node %d while it is stopped", n.ID)
		if err := n.Stop(ctx); err != nil {
			return err
		}
		err = errors.Join(n.Backup(ctx, backup), n.Launch())
	}
	if err != nil {
		return err
	}
	if err := r.recovered(ctx); err != nil {
		return err
	}
	if err := r.writesFlow(ctx); err != nil {
		return err
	}
	return await.Sleep(ctx, backupAge)
}

func restore(_ context.Context, r *run, f fault) (func() error, error) {
	return f.victim.Launch, f.victim.Restore(r.backupOf(f.victim))
}

// restoreAfterPowerCut kills all nodes, and lets only the restored one and a companion return at first.
// Where those two make a quorum, the restored node is the only candidate for the partitions that the other lacks.
func restoreAfterPowerCut(ctx context.Context, r *run, f fault) (func() error, error) {
	companion, err := r.companion(ctx, f)
	if err != nil {
		return nil, err
	}
	late := slices.DeleteFunc(r.cluster.Nodes(), func(n *testbed.Node) bool { return n == companion || n == f.victim })
	first := append(slices.Clone(late), f.victim)
	for _, n := range first {
		n.Freeze() // Killing takes long enough for the survivors to fence the first.
	}
	for _, n := range first {
		n.Kill()
	}
	// The restored node forgets its part in the quorum's latest commits, which are rightly lost unless the companion has them.
	if err := await.Sleep(ctx, lastWords); err != nil {
		return nil, err
	}
	if !f.sparesWitness {
		companion.Kill()
		if err := companion.Launch(); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(f.victim.Restore(r.backupOf(f.victim)), f.victim.Launch()); err != nil {
		return nil, err
	}
	heal := func() error { return errors.Join(late[0].Launch(), late[1].Launch()) }
	return heal, await.Sleep(ctx, electionTime)
}

// companion is the witness if that must be spared, and otherwise the voter that holds the fewest replicas.
func (r *run) companion(ctx context.Context, f fault) (*testbed.Node, error) {
	if f.sparesWitness {
		return r.witness, nil
	}
	var voters []api.Node
	_, err := r.cluster.WaitStatus(ctx, func(status api.Status) error {
		voters = slices.DeleteFunc(status.Nodes, func(n api.Node) bool { return !n.Voter || n.ID == f.victim.ID })
		if len(voters) == 0 {
			return fmt.Errorf("no node votes but node %d", f.victim.ID)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r.cluster.Node(slices.MinFunc(voters, func(a, b api.Node) int { return a.Replicas - b.Replicas }).ID), nil
}

// discard removes what the nodes have set aside, as their operator would, and waits until status reports no more.
func (r *run) discard(ctx context.Context) error {
	_, err := r.cluster.WaitStatus(ctx, func(status api.Status) error {
		i := slices.IndexFunc(status.Problems, func(p api.Problem) bool { return p.Code == api.SetAside })
		if i < 0 {
			return nil
		}
		left := fmt.Errorf("status still reports %+v", status.Problems[i])
		for _, n := range r.cluster.Nodes() {
			discarded, err := r.cluster.Client().Discard(ctx, n.ID)
			if len(discarded) > 0 {
				r.logf("discard %d leftovers of node %d", len(discarded), n.ID)
			}
			left = errors.Join(left, err)
		}
		return left
	})
	return err
}
