package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
)

func (a *app) rebalanceCommand() *cobra.Command {
	var j jobFlags
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out data and leaderships, as after adding a node",
		Long: `Even out data and leaderships, moving as little as possible, and wait until that is done.
--dry-run shows each node before and after, and the reason for each move.
Ctrl-C only detaches. Running the command again attaches, and changes the options that are given.`,
		Example: `  ebb rebalance --dry-run
  ebb rebalance --rate 50MiB/s`,
		Args: arguments(),
	}
	j.add(cmd)
	cmd.AddCommand(
		a.rebalanceStatusCommand(),
		a.steerRebalance("pause", "Stop copying, and keep the partial copies", (*client.Client).PauseRebalance),
		a.steerRebalance("resume", "End a pause", (*client.Client).ResumeRebalance),
		a.steerRebalance("cancel", "Undo the moves that are unfinished", (*client.Client).CancelRebalance),
	)
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		job, err := c.Rebalance(ctx, j.options)
		if err != nil || j.options.DryRun || j.detach || job.State == api.JobDone || job.State == api.JobNone {
			return a.answerJob(job, err)
		}
		ctx, cancel := j.timeout.bound(ctx)
		defer cancel()
		job, err = a.follow(ctx, c.WaitRebalance)
		err = waited(ctx, err, "The rebalance goes on. `ebb rebalance` attaches again, and `ebb rebalance cancel` ends it.")
		return a.answerJob(job, err)
	})
}

func (a *app) rebalanceStatusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{Use: "status", Short: "Show the latest rebalance", Example: "  ebb rebalance status --watch", Args: arguments()}
	cmd.Flags().BoolVar(&watch, "watch", false, "follow the rebalance to its end")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		job, err := c.RebalanceStatus(ctx)
		if err == nil && watch {
			return a.watch(ctx, c.WaitRebalance)
		}
		for _, blocker := range job.Blockers {
			if blocker.Code == api.NoQuorum {
				err = errNo
			}
		}
		return a.answerJob(job, err)
	})
}

func (a *app) steerRebalance(verb, short string, steer func(*client.Client, context.Context) (api.Job, error)) *cobra.Command {
	cmd := &cobra.Command{Use: verb, Short: short, Example: "  ebb rebalance " + verb, Args: arguments()}
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		return a.answerJob(steer(c, ctx))
	})
}
