// Package chaos runs the history checker over a cluster of real processes that
// suffers seeded faults while its nodes are drained. A seed fixes the order of
// the faults, their victims and their lengths, but not what they interrupt.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/ebb/ebb/bench/internal/await"
	"github.com/ebb/ebb/bench/internal/cluster"
	"github.com/ebb/ebb/bench/internal/workload"
	"github.com/ebb/ebb/client/api"
)

// Options steer Run.
type Options struct {
	// Binary is the ebb program, and Dir takes the cluster's data.
	Binary, Dir string
	Seed        uint64
	// Duration is how long new faults begin. There is always one.
	Duration time.Duration
	// Faults limits the run to some of Kinds.
	Faults []string
	// SharedStore keeps the topics' history in a shared directory, and adds the fault StoreDown.
	SharedStore bool
	// Log gets a line for each step.
	Log io.Writer
}

// Summary is what a run went through.
type Summary struct {
	Faults                map[string]int
	Drains, Cancels       int
	Acknowledged, InDoubt int64
	ClientErrors          int64
}

const (
	nodes = 4
	// A round has a topic of its own, which keeps the disk use bounded, and
	// ends with an audit and a look for leaks.
	stepsPerRound = 12
	// Faults last up to longestFault, so that some outlast both clocks and some neither.
	sessionTimeout, replicaLagTime, longestFault = "3s", "5s", 7 * time.Second
	// A cluster that needs longer to get over a fault is stuck.
	patience = 2 * time.Minute
)

type run struct {
	Options
	Summary
	cluster *cluster.Cluster
	random  *rand.Rand
	began   time.Time
	kinds   []kind
	// witness is never restarted after the first round, so that a leak has time
	// to show. fragile alone gets damaged files: damage lies unseen until it is
	// read, and on three nodes it could rightly cost a record.
	witness, fragile *cluster.Node
	damaged          bool
	leaving          *cluster.Node // the node whose drain is under way
}

// Run returns an error for a fault in the history, a node that exits by itself,
// a cluster or drain that does not recover, or a leak. The cluster's directory
// is then kept, and the error names it.
func Run(ctx context.Context, options Options) (Summary, error) {
	r := &run{Options: options, kinds: choose(options), random: rand.New(rand.NewPCG(options.Seed, 0)), began: time.Now()}
	r.Summary.Faults = map[string]int{}
	var err error
	if r.cluster, err = cluster.New(cluster.Options{Binary: options.Binary, Dir: options.Dir, Nodes: nodes, Proxies: true}); err != nil {
		return r.Summary, err
	}
	if err = r.rounds(ctx); err != nil && ctx.Err() == nil {
		r.dumpStacks(ctx)
		return r.Summary, fmt.Errorf("%w\nThe nodes' logs, stacks and data are in %s", err, r.cluster.Dir)
	}
	return r.Summary, errors.Join(context.Cause(ctx), r.cluster.Close())
}

// dumpStacks ends the nodes with SIGQUIT, so that their logs show where each was stuck.
func (r *run) dumpStacks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, p := range r.cluster.Processes() {
		p.Signal(syscall.SIGCONT)
		p.Signal(syscall.SIGQUIT)
		_, _ = p.Wait(ctx) // One that does not end is killed.
	}
	r.cluster.KillAll()
}

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(r.Log, "%6.1fs  %s\n", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

// patiently runs one step with a deadline of its own.
func patiently(ctx context.Context, what string, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("still so after %v", patience))
	defer cancel()
	if err := step(ctx); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func (r *run) rounds(ctx context.Context) error {
	order := r.random.Perm(nodes)
	r.witness, r.fragile = r.cluster.Nodes()[order[0]], r.cluster.Nodes()[order[1]]
	var fresh holdings
	err := patiently(ctx, "starting", func(ctx context.Context) (err error) {
		if err = r.cluster.StartAll(ctx); err != nil {
			return err
		}
		if _, err = r.cluster.Client().SetSettings(ctx, map[string]string{"session-timeout": sessionTimeout, "replica-lag-time": replicaLagTime}); err != nil {
			return err
		}
		if r.SharedStore {
			if err = r.useStore(ctx); err != nil {
				return err
			}
		}
		fresh, err = r.mostHeld(ctx)
		return err
	})
	for round := 0; err == nil && (round == 0 || time.Since(r.began) < r.Duration); round++ {
		if err = r.round(ctx, round); err == nil {
			err = patiently(ctx, "looking for leaks", func(ctx context.Context) error { return r.checkLeaks(ctx, fresh) })
		}
	}
	return err
}

func (r *run) round(ctx context.Context, round int) error {
	var topic *workload.Topic
	err := patiently(ctx, "filling a topic", func(ctx context.Context) (err error) {
		if topic, err = workload.CreateTopic(ctx, r.cluster, workload.TopicSpec{Name: fmt.Sprint("chaos-", round), Partitions: 12, Configs: r.topicSettings()}); err != nil {
			return err
		}
		return topic.Fill(ctx, workload.Bulk(32<<20))
	})
	if topic != nil {
		defer topic.Close()
	}
	if err != nil {
		return err
	}
	group, err := topic.Consume(ctx, workload.Reads{Group: "chaos", Members: 2})
	if err != nil {
		return err
	}
	defer group.Stop() //nolint:errcheck // The audit has counted its errors.
	traffic, err := topic.Traffic(ctx, workload.Writes{Producers: 2, Rate: 500}, workload.Reads{})
	if err != nil {
		return err
	}
	defer traffic.Abort()

	for step := 0; step == 0 || step < stepsPerRound && time.Since(r.began) < r.Duration; step++ {
		plan := r.plan(round == 0)
		if err := patiently(ctx, plan.String(), func(ctx context.Context) error { return r.step(ctx, plan, traffic.Producer) }); err != nil {
			return err
		}
	}
	return patiently(ctx, "ending the round", func(ctx context.Context) error {
		if r.leaving != nil {
			if _, err := r.leaving.WaitSafe(ctx); err != nil {
				return err
			}
			if err := r.endDrain(ctx, true); err != nil {
				return err
			}
		}
		return r.audit(ctx, traffic, group)
	})
}

// step makes sure that a drain is under way, inflicts the faults, heals them,
// and waits for the cluster to recover.
func (r *run) step(ctx context.Context, p plan, producer *workload.Producer) error {
	if r.leaving == nil {
		if err := r.startDrain(ctx, p.drain); err != nil {
			return err
		}
	}
	if err := await.Sleep(ctx, p.delay); err != nil {
		return err
	}
	r.logf("%v", p)
	if err := r.suffer(ctx, p); err != nil {
		return err
	}
	if err := r.recovered(ctx); err != nil {
		return err
	}
	if err := producer.WaitMore(ctx, 100); err != nil {
		return err
	}
	job, err := r.leaving.WaitJob(ctx, func(api.Job) error { return nil })
	if err == nil && (job.SafeToStop || p.cancel) {
		err = r.endDrain(ctx, job.SafeToStop)
	}
	return err
}

// startDrain takes the first node from index on that has something to move.
func (r *run) startDrain(ctx context.Context, index int) error {
	return await.Until(ctx, func() error {
		status, err := r.cluster.Client().Status(ctx)
		if err != nil {
			return err
		}
		for i := range status.Nodes {
			if n := status.Nodes[(index+i)%len(status.Nodes)]; n.Replicas > 0 {
				if _, err := r.cluster.Client().Drain(ctx, n.ID, api.JobOptions{Rate: "4MiB/s"}); err != nil {
					return fmt.Errorf("draining node %d: %w", n.ID, err)
				}
				r.leaving = r.cluster.Node(n.ID)
				r.logf("drain node %d", n.ID)
				return nil
			}
		}
		return errors.New("no node holds a replica")
	})
}

// endDrain returns the leaving node to service. One that was called safe to
// stop is taken at its word, and loses its disk first.
func (r *run) endDrain(ctx context.Context, safe bool) error {
	n := r.leaving
	r.leaving = nil
	if safe {
		r.Drains++
		r.logf("node %d is safe to stop", n.ID)
	} else {
		r.Cancels++
		r.logf("cancel the drain of node %d", n.ID)
	}
	if safe && n != r.witness {
		if err := errors.Join(n.Wipe(), n.Launch()); err != nil {
			return err
		}
	}
	err := await.Until(ctx, func() error {
		_, err := r.cluster.Client().CancelDrain(ctx, n.ID)
		return err
	})
	if err != nil {
		return err
	}
	return r.recovered(ctx)
}

// recovered waits until every node has caught up and no partition is short.
func (r *run) recovered(ctx context.Context) error {
	return await.Until(ctx, func() error {
		status, err := r.cluster.Client().Status(ctx)
		for _, n := range r.cluster.Nodes() {
			if !n.Running() {
				return r.exited(n)
			}
		}
		if err != nil {
			return err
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
		if !status.Healthy {
			return fmt.Errorf("the cluster is not healthy: %+v", status.Problems)
		}
		return nil
	})
}

// exited deals with a node that ended by itself. Only one that has met damage
// may do so, and it is started again as a supervisor would.
func (r *run) exited(n *cluster.Node) error {
	err := fmt.Errorf("node %d exited by itself:\n%s", n.ID, n.LogTail(20))
	if n != r.fragile || !r.damaged {
		return await.Never(err)
	}
	r.logf("node %d exited after damage, and is started again", n.ID)
	return errors.Join(err, n.Launch())
}

func (r *run) audit(ctx context.Context, traffic *workload.Traffic, group *workload.Consumer) error {
	// Faults may reach the clients as errors. What they must not do is stop them or lie to them.
	seen := traffic.Producer.Stop(ctx)
	if err := errors.Join(traffic.Consumer.CatchUp(ctx), group.CatchUp(ctx)); err != nil {
		return err
	}
	if seen = errors.Join(seen, traffic.Consumer.Stop(), group.Stop()); seen != nil {
		r.logf("%v", seen)
	}
	report, err := traffic.Topic.Audit(ctx)
	if err != nil {
		return err
	}
	r.Acknowledged += report.Acknowledged
	r.InDoubt += report.Unknown
	r.ClientErrors += traffic.Producer.Failures() + traffic.Consumer.Failures() + group.Failures()
	r.logf("all %d acknowledged records of %s read back", report.Acknowledged, traffic.Topic.Name)
	if r.SharedStore {
		return r.deleteFromStore(ctx, traffic.Topic)
	}
	return traffic.Topic.Delete(ctx)
}
