// Package chaos runs package checker over a cluster of real processes that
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

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/bench/internal/proc"
	"github.com/ebb/ebb/bench/internal/tmpfs"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// Options steer Run.
type Options struct {
	// Binary is the ebb program, and Dir takes the cluster's data.
	Binary, Dir string
	// Previous, if set, is the program of the last release. The cluster starts on it, nodes change
	// between the two programs whenever they restart, and the upgrade is finished near the end.
	Previous string
	Seed     uint64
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
	// Faults counts each kind that the run could inflict, and Skipped says why it could not inflict the others.
	Faults                map[string]int
	Skipped               map[string]error
	Drains, Cancels       int
	Acknowledged, InDoubt int64
	ClientErrors          int64
	// Cleaning is what the compacted topics dropped, and Answers counts the offsets that were checked for their age.
	Cleaning checker.Cleaning
	Answers  int64
	// Stale is what became of the batches of the stale producers, and Forwarded is a lower bound.
	Stale     workload.StaleCounts
	Forwarded Forwarded
	// Transactions counts those that went as planned by their endings, and FailedTransactions the others.
	Transactions       map[workload.Ending]int64
	FailedTransactions int64
	// Upgrades and Downgrades count the times that a node changed its program.
	Upgrades, Downgrades int
}

const (
	nodes = 4
	// With two nodes in each rack, any node can be drained, and each rack has a replica of every partition.
	oneRack, otherRack = "a", "b"
	// A round has a topic of its own, which keeps the disk use bounded, and
	// ends with an audit and a look for leaks.
	stepsPerRound = 12
	// Faults last up to longestFault, so that some outlast both clocks and some neither.
	sessionTimeout, replicaLagTime, longestFault = "3s", "5s", 7 * time.Second
	// A drain at this rate lasts for a fault or two.
	drainRate = "4MiB/s"
	// A cluster that needs longer to get over a fault is stuck.
	patience = 2 * time.Minute
)

type run struct {
	Options
	Summary
	cluster *testbed.Cluster
	random  *rand.Rand
	began   time.Time
	kinds   []kind
	deck    []kind // what is left to draw before a kind comes again
	// witness is never restarted after the first round, so that a leak has time
	// to show. fragile alone gets damaged files: damage lies unseen until it is
	// read, and on three nodes it could rightly cost a record.
	witness, fragile *testbed.Node
	damaged          bool
	leaving          *testbed.Node // the node whose drain is under way
	// cramped has its directory on disk, a file system that can be filled. It is starved
	// from then until the cluster has recovered.
	cramped *testbed.Node
	disk    *tmpfs.FS
	starved bool
	load    *load // of the present round
	mixed   bool  // until the upgrade is finished
	// counted is the part of Forwarded that each process has had.
	counted map[*proc.Process]Forwarded
}

// Run returns an error for a fault in the history, a stale answer, a node that
// exits by itself, a wait that has no name or no end, or a leak. The cluster's
// directory is then kept, and the error names it.
func Run(ctx context.Context, options Options) (Summary, error) {
	r := &run{Options: options, kinds: choose(options), random: rand.New(rand.NewPCG(options.Seed, 0)), began: time.Now()}
	r.Transactions = map[workload.Ending]int64{}
	r.counted = map[*proc.Process]Forwarded{}
	var err error
	racks := []string{oneRack, otherRack, oneRack, otherRack}
	r.cluster, err = testbed.New(testbed.Options{Binary: options.Binary, Dir: options.Dir, Nodes: nodes, Racks: racks, Proxies: true})
	if err != nil {
		return r.Summary, err
	}
	order, all := r.random.Perm(nodes), r.cluster.Nodes()
	r.witness, r.fragile, r.cramped = all[order[0]], all[order[1]], all[order[2]]
	r.mountDisk()
	if r.disk != nil {
		defer r.disk.Close()
	}
	if len(r.kinds) == 0 {
		return r.Summary, errors.Join(r.Skipped[noSpace], r.cluster.Close())
	}
	if options.Previous != "" {
		r.beginMixed()
	}
	if len(r.inflictable()) == 0 {
		return r.Summary, errors.Join(errors.New("the previous release bears none of these faults"), r.cluster.Close())
	}
	r.Summary.Faults = map[string]int{}
	for _, k := range r.kinds {
		r.Summary.Faults[k.name] = 0
	}
	err = r.rounds(ctx)
	if err != nil && ctx.Err() == nil {
		r.logf("failed")
		r.dumpStacks(ctx)
		return r.Summary, fmt.Errorf("%w\nThe nodes' logs, stacks and data are in %s", errors.Join(err, r.saveDisk()), r.cluster.Dir)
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
	var fresh holdings
	err := patiently(ctx, "starting", func(ctx context.Context) (err error) {
		err = r.cluster.StartAll(ctx)
		if err != nil {
			return err
		}
		_, err = r.cluster.Client().SetSettings(ctx, map[string]string{"session-timeout": sessionTimeout, "replica-lag-time": replicaLagTime})
		if err != nil {
			return err
		}
		if r.SharedStore {
			err = r.useStore(ctx)
			if err != nil {
				return err
			}
		}
		fresh, err = r.mostHeld(ctx)
		return err
	})
	for round := 0; err == nil && (round == 0 || r.mixed || time.Since(r.began) < r.Duration); round++ {
		err = r.round(ctx, round)
		if err == nil {
			err = patiently(ctx, "looking for leaks", func(ctx context.Context) error { return r.checkLeaks(ctx, fresh) })
		}
	}
	return err
}

func (r *run) round(ctx context.Context, round int) error {
	r.load = &load{mixed: r.mixed}
	defer r.load.close()
	if err := r.startLoad(ctx, round); err != nil {
		return err
	}
	if err := r.startLevel2(ctx, round); err != nil {
		return err
	}
	r.startBackups(ctx)
	steps := stepsPerRound
	if round == 0 {
		steps = max(steps, len(r.inflictable())) // Only this round may kill all nodes, so it must reach every kind.
	}
	for step := 0; step == 0 || step < steps && time.Since(r.began) < r.Duration; step++ {
		plan := r.plan(round == 0 || r.mixed)
		if err := patiently(ctx, plan.String(), func(ctx context.Context) error { return r.step(ctx, plan) }); err != nil {
			return err
		}
		if err := r.advanceUpgrade(ctx); err != nil {
			return err
		}
		if err := r.startLevel2(ctx, round); err != nil {
			return err
		}
	}
	if r.leaving != nil {
		if err := patiently(ctx, "finishing the drain", r.finishDrain); err != nil {
			return err
		}
	}
	if err := patiently(ctx, "finishing the other jobs", r.finishJobs); err != nil {
		return err
	}
	if err := patiently(ctx, "checking the audit trail", r.checkTrail); err != nil {
		return err
	}
	if err := patiently(ctx, "ending the round", r.audit); err != nil {
		return err
	}
	if r.mixed {
		return nil // A node of the previous release cannot be asked to discard anything.
	}
	return patiently(ctx, "discarding what was set aside", r.discard)
}

// startLevel2 adds the load that needs cluster level 2, once the cluster has that.
func (r *run) startLevel2(ctx context.Context, round int) error {
	r.startChanger(ctx, round)
	return errors.Join(r.startTransactions(ctx, round), r.startModern(ctx))
}

// step makes sure that a drain is under way, inflicts the faults, heals them,
// waits for the cluster to recover, and checks what can be checked at once.
func (r *run) step(ctx context.Context, p plan) error {
	for _, f := range p.faults {
		if f.prepare == nil {
			continue
		}
		if err := f.prepare(ctx, r, f); err != nil {
			return err
		}
	}
	if r.leaving == nil {
		if err := r.startDrain(ctx, p.drain, drainRate); err != nil {
			return err
		}
	}
	if err := await.Sleep(ctx, p.delay); err != nil {
		return err
	}
	if err := r.countForwarded(ctx); err != nil {
		return err
	}
	r.logf("%v", p)
	if r.mixed {
		r.changeBinaries(p)
	}
	if err := r.suffer(ctx, p); err != nil {
		return err
	}
	if err := r.recovered(ctx); err != nil {
		return err
	}
	if err := r.writesFlow(ctx); err != nil {
		return err
	}
	r.starved = false
	if err := r.load.keyed.Check(ctx); err != nil {
		return err
	}
	if err := r.transactionsFlow(ctx); err != nil {
		return err
	}
	job, err := r.leaving.WaitJob(ctx, func(api.Job) error { return nil })
	if err == nil && (job.SafeToStop || p.cancel) {
		err = r.endDrain(ctx, job.SafeToStop)
	}
	return err
}

// startDrain takes the first node from index on that has something to move.
func (r *run) startDrain(ctx context.Context, index int, rate string) error {
	return await.Until(ctx, func() error {
		status, err := r.cluster.Client().Status(ctx)
		if err != nil {
			return err
		}
		for i := range status.Nodes {
			if n := status.Nodes[(index+i)%len(status.Nodes)]; n.Replicas > 0 {
				if _, err := r.cluster.Client().Drain(ctx, n.ID, api.JobOptions{Rate: rate}); err != nil {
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
	// Every other time, a rebalance begins to give the node its share back. The next drain and the next faults find it under way.
	if (r.Drains+r.Cancels)%2 == 1 {
		r.logf("rebalance")
		err = await.Until(ctx, func() error {
			_, err := r.cluster.Client().Rebalance(ctx, api.JobOptions{Rate: drainRate})
			return err
		})
	}
	if err != nil {
		return err
	}
	return r.recovered(ctx)
}
