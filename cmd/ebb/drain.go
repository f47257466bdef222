package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/spell"
)

func (a *app) drainCommand() *cobra.Command {
	var j jobFlags
	cmd := &cobra.Command{
		Use:   "drain NODE...",
		Short: "Empty a node, and exit 0 when it is safe to stop",
		Long: `Move everything off a node while it serves, and exit 0 only when it is safe to stop.

The drain belongs to the cluster: Ctrl-C only detaches from it. Running the command
again attaches, and changes the options that are given. Several nodes are checked
together and emptied one after another.`,
		Example: `  ebb drain 4 --dry-run           how much, where to and how long
  ebb drain 4 --rate 50MiB/s && systemctl stop ebb
  ebb drain 4 5 --within 6h --at 22:00 --detach`,
		Args: arguments("NODE..."),
	}
	j.add(cmd)
	cmd.Flags().BoolVar(&j.options.AcceptFewerRacks, "accept-fewer-racks", false,
		"let partitions end up in fewer racks than they are in now")
	flags.TypedOnly(cmd.Flags(), "accept-fewer-racks")
	cmd.AddCommand(
		a.drainStatusCommand(),
		a.steerDrain("pause", "Stop copying, and keep the partial copies", (*client.Client).PauseDrain),
		a.steerDrain("resume", "End a pause", (*client.Client).ResumeDrain),
		a.steerDrain("cancel", "Return a draining or drained node to service", (*client.Client).CancelDrain),
	)
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		nodes, err := flags.Split(strings.Join(args, ","), flags.Node)
		if _, mistyped := spell.Closest(args[0], subcommandNames(cmd)); err != nil && mistyped {
			return unknownCommand(cmd, args[0])
		}
		switch {
		case err != nil:
			return usageError{err}
		case len(nodes) == 0:
			return usagef("NODE is missing: %s", cmd.UseLine())
		case len(slices.Compact(slices.Sorted(slices.Values(nodes)))) < len(nodes):
			return usagef("a node is named twice in %q", strings.Join(args, " "))
		}
		return a.drain(ctx, c, nodes, j)
	})
}

func (a *app) drain(ctx context.Context, c *client.Client, nodes []int32, j jobFlags) error {
	jobs, err := declare(ctx, c, nodes, j.options)
	if len(jobs) == 0 {
		return err
	}
	if err == nil && !j.options.DryRun && !j.detach {
		ctx, cancel := j.timeout.bound(ctx)
		defer cancel()
		named := strings.Trim(fmt.Sprint(nodes), "[]")
		err = waited(ctx, a.awaitDrains(ctx, c, jobs),
			fmt.Sprintf("The drain goes on. `ebb drain %s` attaches again, and `ebb drain cancel NODE` ends it.", named))
	}
	if len(nodes) == 1 {
		return a.answerJob(jobs[0], err)
	}
	var text view.Text
	for _, job := range jobs {
		text.Section(view.Job(job))
	}
	return cmp.Or(answer(a, jobs, text), spoken(err))
}

func declare(ctx context.Context, c *client.Client, nodes []int32, options api.JobOptions) ([]api.Job, error) {
	if len(nodes) > 1 {
		return c.DrainNodes(ctx, nodes, options)
	}
	job, err := c.Drain(ctx, nodes[0], options)
	if job.State == "" {
		return nil, err
	}
	return []api.Job{job}, err
}

// awaitDrains keeps jobs up to date until every node is safe to stop. A verdict
// is good only when it is given, so after any wait the others are asked again.
func (a *app) awaitDrains(ctx context.Context, c *client.Client, jobs []api.Job) error {
	for i, safeInARow := 0, 0; safeInARow < len(jobs); i = (i + 1) % len(jobs) {
		declared := jobs[i]
		job, err := a.follow(ctx, func(ctx context.Context, show func(api.Job)) (api.Job, error) {
			return c.WaitDrain(ctx, declared.Node, func(job api.Job) {
				if !job.SafeToStop {
					safeInARow = 0
					show(job)
				}
			})
		})
		endedBeforeFirstLook := err != nil && ctx.Err() != nil && job.State == api.JobNone
		if !endedBeforeFirstLook {
			jobs[i] = job
		}
		if err != nil {
			return err
		}
		safeInARow++
	}
	return nil
}

func (a *app) drainStatusCommand() *cobra.Command {
	var watch bool
	var limit timeout
	cmd := &cobra.Command{
		Use:   "status NODE",
		Short: "Show a drain, and exit 0 only if the node is safe to stop",
		Example: `  ebb drain status 4 && systemctl stop ebb
  ebb drain status 4 --watch --json`,
		Args: arguments("NODE"),
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "follow the drain until the node is safe to stop")
	limit.flag(cmd)
	return a.withClient(cmd, nodeAction(func(ctx context.Context, c *client.Client, node int32) error {
		ctx, cancel := limit.bound(ctx)
		defer cancel()
		job, err := c.DrainStatus(ctx, node)
		switch {
		case err == nil && watch:
			err = a.watch(ctx, func(ctx context.Context, show func(api.Job)) (api.Job, error) {
				return c.WaitDrain(ctx, node, show)
			})
		case err == nil && job.State == api.JobNone && len(job.Blockers) == 0:
			err = a.answerJob(job, advised{errNo, fmt.Sprintf("`ebb drain %d` empties it.", node)})
		case err == nil && !job.SafeToStop:
			err = a.answerJob(job, errNo)
		default:
			err = a.answerJob(job, err)
		}
		return waited(ctx, err, "")
	}))
}

func (a *app) steerDrain(verb, short string, steer func(*client.Client, context.Context, int32) (api.Job, error)) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NODE", Short: short, Example: "  ebb drain " + verb + " 4", Args: arguments("NODE")}
	return a.withClient(cmd, nodeAction(func(ctx context.Context, c *client.Client, node int32) error {
		return a.answerJob(steer(c, ctx, node))
	}))
}
