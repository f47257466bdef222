package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ebb/ebb/bench/internal/await"
	"github.com/ebb/ebb/bench/internal/cluster"
	"github.com/ebb/ebb/client/api"
)

const (
	// A node marks its progress in the metadata every 2 s. A copy that is younger than
	// the last mark cannot be told from the directory itself, so each is left to age.
	backupAge = 5 * time.Second
	// lastWords is the time that a node gets to store what the others sent before they died.
	lastWords = 500 * time.Millisecond
)

func (r *run) backupOf(n *cluster.Node) string {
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

// restoreAfterPowerCut kills all nodes, and lets only the restored one and the witness return at first.
// Where those two make a quorum, the restored node is the only candidate for some partitions.
func restoreAfterPowerCut(ctx context.Context, r *run, f fault) (func() error, error) {
	others := slices.DeleteFunc(r.cluster.Nodes(), func(n *cluster.Node) bool { return n == r.witness })
	for _, n := range others {
		n.Freeze() // Killing takes long enough for the survivors to fence the first.
	}
	for _, n := range others {
		n.Kill()
	}
	// The restored node forgets its part in the latest commits of the quorum, which are rightly lost unless the witness has them.
	if err := await.Sleep(ctx, lastWords); err != nil {
		return nil, err
	}
	if !f.sparesWitness {
		r.witness.Kill()
		if err := r.witness.Launch(); err != nil {
			return nil, err
		}
	}
	if err := f.victim.Restore(r.backupOf(f.victim)); err != nil {
		return nil, err
	}
	heal := func() (err error) {
		for _, n := range others {
			if n != f.victim {
				err = errors.Join(err, n.Launch())
			}
		}
		return err
	}
	return heal, f.victim.Launch()
}

// discard removes what the nodes have set aside, as their operator would, until status reports no more.
func (r *run) discard(ctx context.Context) error {
	_, err := r.cluster.WaitStatus(ctx, func(status api.Status) error {
		i := slices.IndexFunc(status.Problems, func(p api.Problem) bool { return p.Code == api.SetAside })
		if i < 0 {
			return nil
		}
		r.logf("discard: %s", status.Problems[i].Message)
		left := fmt.Errorf("status still reports %+v", status.Problems[i])
		for _, n := range r.cluster.Nodes() {
			result, err := r.cluster.Run(ctx, "node", "discard", fmt.Sprint(n.ID))
			if err == nil && result.Code != 0 {
				err = fmt.Errorf("ebb node discard %d exits with %d: %s", n.ID, result.Code, result.Stderr)
			}
			left = errors.Join(left, err)
		}
		// The news comes with the next heartbeats.
		return errors.Join(left, await.Sleep(ctx, time.Second))
	})
	return err
}
