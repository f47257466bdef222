package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/units"
)

// jobFlags are what a drain and a rebalance share.
type jobFlags struct {
	options api.JobOptions
	detach  bool
	timeout timeout
}

func (j *jobFlags) add(cmd *cobra.Command) {
	set, o := cmd.Flags(), &j.options
	set.Var(flags.Value(&o.Rate, "SIZE/s", "", flags.Checked(units.ParseRate)),
		"rate", "how fast the backlog shrinks, or unlimited (default: the setting move-rate)")
	set.Var(flags.Value(&o.Within, "DURATION", "", flags.Checked(drain.ParseWithin)), "within", "pick the rate that finishes in this time")
	set.Var(flags.Value(&o.At, "TIME", "", func(s string) (time.Time, error) { return parseStart(s, time.Now()) }),
		"at", "start later: 22:30, 2030-01-31T22:30:00Z or +2h")
	set.Var(flags.Value(&o.MaxLatency, "DURATION", "", flags.Checked(units.ParseDuration)),
		"max-latency", "slow down while the p99 of writes is above this; 0 lifts the limit")
	set.Var(flags.List(&o.Exclude, "NODE,...", flags.Node), "exclude", "nodes that receive nothing; '' clears the list")
	set.BoolVar(&o.DryRun, "dry-run", false, "show the plan and change nothing; exit 0 if it is feasible")
	set.BoolVar(&j.detach, "detach", false, "exit 0 as soon as the job is accepted")
	j.timeout.flag(cmd)
	flags.Rivals(set, "rate", "within")
	flags.TypedOnly(set, "dry-run", "detach")
}

// parseStart reads when a job starts. A time of day is the next such time.
func parseStart(s string, now time.Time) (time.Time, error) {
	t, clock, err := units.ParseTime(s, now)
	switch {
	case err != nil || !t.Before(now):
		return t, err
	case clock:
		return t.AddDate(0, 0, 1), nil
	}
	return t, drain.CheckStart(t, now)
}

// waiter waits for one job, and reports its progress meanwhile.
type waiter func(ctx context.Context, progress func(api.Job)) (api.Job, error)

// follower shows a job until the wait is over.
type follower func(ctx context.Context, wait waiter) (api.Job, error)

// follow shows a job's progress on stderr until the wait is over.
func (a *app) follow(ctx context.Context, wait waiter) (api.Job, error) {
	progress := view.NewProgress(a.stderr)
	defer progress.Clear()
	return wait(ctx, func(job api.Job) { progress.Show(view.JobFrame(job)) })
}

// watch is follow for --watch, whose JSON is a line for each look at the job.
func (a *app) watch(ctx context.Context, wait waiter) error {
	if !a.json {
		job, err := a.follow(ctx, wait)
		return a.answerJob(job, err)
	}
	_, err := a.stream(ctx, wait)
	return err
}

// stream prints a line of JSON for each look at a job, until the wait is over.
func (a *app) stream(ctx context.Context, wait waiter) (api.Job, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var printErr error
	job, err := wait(ctx, func(job api.Job) {
		printErr = answer(a, job, nil)
		if printErr != nil {
			stop()
		}
	})
	return job, cmp.Or(printErr, err)
}

// answerJob prints a job, if the call that ended in err returned one.
func (a *app) answerJob(job api.Job, err error) error {
	if job.State == "" {
		return err
	}
	return cmp.Or(answer(a, job, view.Job(job)), spoken(err))
}

// answerJobs is answerJob for several, whose JSON is an array.
func (a *app) answerJobs(jobs []api.Job, err error) error {
	if len(jobs) == 0 {
		return err
	}
	return cmp.Or(answer(a, jobs, view.Jobs(jobs)), spoken(err))
}

// spoken keeps a refusal or cancellation from being reported again after the
// document that shows it.
func spoken(err error) error {
	if errors.Is(err, client.ErrRefused) || errors.Is(err, client.ErrCancelled) {
		return errNo
	}
	return err
}
