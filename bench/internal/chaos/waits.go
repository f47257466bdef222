package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// longestSilence is how long a wait may go without progress or a name. It covers
// both of the cluster's clocks and two of a client's request timeouts of 20 s.
const longestSilence = 50 * time.Second

// wait holds something that should finish to the rule that it makes progress or is named.
type wait struct {
	least int64
	since time.Time // the last progress or naming; zero before the first look
}

// look takes how much is left to do and the problems that ebb reports. It returns what is awaited,
// as an error that ends an await.Until if the rule is broken.
func (w *wait) look(now time.Time, left int64, problems []api.Problem, awaited error) error {
	progress := w.since.IsZero() || left < w.least
	if progress {
		w.least = left
	}
	if progress || slices.ContainsFunc(problems, explainsAWait) {
		w.since = now
	}
	if now.Sub(w.since) > longestSilence {
		return await.Never(fmt.Errorf("for %v nothing has moved, and ebb names no cause: %w", longestSilence, awaited))
	}
	return awaited
}

// explainsAWait is false for leftovers, which hold nothing up, and for a problem that leaves the operator in the dark.
func explainsAWait(p api.Problem) bool {
	return p.Code != api.SetAside && p.Message != "" && p.Remedy != ""
}

// recovered waits until every node has caught up and no partition is short.
func (r *run) recovered(ctx context.Context) error {
	var w wait
	return await.Until(ctx, func() error {
		status, err := r.cluster.Client().Status(ctx)
		if err := r.supervise(); err != nil {
			return err
		}
		// A cluster that has lost records may never recover, and its stale answers say more.
		if stale := r.load.stale(); stale != nil {
			return await.Never(stale)
		}
		if err == nil {
			err = r.checkWhole(ctx, status)
		}
		if err == nil {
			return nil
		}
		return w.look(time.Now(), int64(status.PartitionsOffline+status.PartitionsUnderReplicated), status.Problems, err)
	})
}

func (r *run) checkWhole(ctx context.Context, status api.Status) error {
	if !status.Healthy {
		return fmt.Errorf("the cluster is not healthy: %+v", status.Problems)
	}
	for _, n := range status.Nodes {
		// The status may be older than a restart, so the node is asked too.
		page := "/readyz"
		if n.State == api.NodeDrained {
			page = "/healthz"
		}
		if _, err := r.cluster.Node(n.ID).Get(ctx, page); err != nil {
			return err
		}
		if !n.Up {
			return fmt.Errorf("node %d counts as down", n.ID)
		}
	}
	return nil
}

// supervise returns an error if a node has ended by itself. Only one that has met damage or
// says that it ran out of space may do so, and it is started again as a supervisor would.
func (r *run) supervise() error {
	for _, n := range r.cluster.Nodes() {
		if n.Running() {
			continue
		}
		err := fmt.Errorf("node %d exited by itself:\n%s", n.ID, n.LogTail(20))
		if !r.mayExit(n) {
			return await.Never(err)
		}
		r.load.disturb()
		r.logf("node %d exited for its disk, and is started again", n.ID)
		return errors.Join(err, n.Launch())
	}
	return nil
}

func (r *run) mayExit(n *testbed.Node) bool {
	damaged := n == r.fragile && r.damaged
	starved := n == r.cramped && r.starved && blamesSpace(n.LogTail(3))
	return damaged || starved
}

// unwritten counts the partitions that have taken no write between two looks at what was acknowledged.
func unwritten(before, now []int64) (count int64) {
	for i := range before {
		if now[i] <= before[i] {
			count++
		}
	}
	return count
}

// writesFlow waits until every partition has taken a write.
func (r *run) writesFlow(ctx context.Context) error {
	return r.awaitWrites(ctx, r.supervise, func(api.Status) bool { return false })
}

// borne waits, while a fault lasts, until every partition has taken a write or status fails with a cause.
func (r *run) borne(ctx context.Context) error {
	return r.awaitWrites(ctx, func() error { return nil }, admitsTrouble)
}

func admitsTrouble(status api.Status) bool {
	return !status.Healthy && slices.ContainsFunc(status.Problems, explainsAWait)
}

func (r *run) awaitWrites(ctx context.Context, supervise func() error, excused func(api.Status) bool) error {
	before := r.load.acknowledged()
	var w wait
	return await.Until(ctx, func() error {
		if err := supervise(); err != nil {
			return err
		}
		now := r.load.acknowledged()
		left := unwritten(before, now)
		if left == 0 {
			return nil
		}
		status, err := r.cluster.Client().Status(ctx)
		if err == nil && excused(status) {
			return nil
		}
		awaited := fmt.Errorf("%d partitions take no write (from %v to %v), and the status is %+v", left, before, now, status)
		return w.look(time.Now(), left, status.Problems, errors.Join(awaited, err))
	})
}

// finishDrain waits until the leaving node is safe to stop, and returns it to service.
func (r *run) finishDrain(ctx context.Context) error {
	var w wait
	_, err := r.leaving.WaitJob(ctx, func(job api.Job) error {
		if err := r.supervise(); err != nil {
			return err
		}
		if job.SafeToStop {
			return nil
		}
		left := job.BytesLeft + int64(job.ReplicasLeft+job.LeadersLeft)
		return w.look(time.Now(), left, job.Blockers, fmt.Errorf("node %d is not safe to stop", job.Node))
	})
	if err != nil {
		return err
	}
	return r.endDrain(ctx, true)
}

// finishJobs waits until no replica is moving, since the audit reads every one.
func (r *run) finishJobs(ctx context.Context) error {
	return await.Until(ctx, func() error {
		status, err := r.cluster.Client().Status(ctx)
		for _, job := range status.Jobs {
			if job.State != api.JobDone {
				return fmt.Errorf("a %s is %s, with the blockers %+v", job.Kind, job.State, job.Blockers)
			}
		}
		return err
	})
}
