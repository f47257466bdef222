package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/internal/spell"
)

func (a *app) drainCommand() *cobra.Command {
	var j jobFlags
	var rack string
	cmd := &cobra.Command{
		Use:   "drain NODE...",
		Short: "Empty a node, and exit 0 when it is safe to stop",
		Long: `Move everything off a node while it serves, and exit 0 only when it is safe to stop.

The drain belongs to the cluster: Ctrl-C only detaches from it. Running the command
again attaches, and changes the options that are given. Several nodes are checked
together and emptied one after another, and so are the nodes of a rack.`,
		Example: `  ebb drain 4 --dry-run           how much, where to and how long
  ebb drain 4 --rate 50MiB/s && systemctl stop ebb
  ebb drain 4 5 --within 6h --at 22:00 --detach
  ebb drain 4 --to 5              replace node 4 with node 5
  ebb drain --rack zone-a`,
	}
	j.add(cmd)
	rackFlag(cmd, &rack, "NODE...")
	cmd.Flags().Var(flags.List(&j.options.To, "NODE,...", flags.Node), "to", "the only nodes that may receive; '' clears the list")
	cmd.Flags().BoolVar(&j.options.AcceptFewerRacks, "accept-fewer-racks", false,
		"let partitions end up in fewer racks than they are in now")
	flags.TypedOnly(cmd.Flags(), "accept-fewer-racks", "to")
	checkLists := flags.Unbroken(cmd.Flags(), "to", "exclude")
	cmd.AddCommand(
		a.drainStatusCommand(),
		a.steerDrain("pause", "Stop copying, and keep the partial copies", (*client.Client).PauseDrain, pauseRack(true)),
		a.steerDrain("resume", "End a pause", (*client.Client).ResumeDrain, pauseRack(false)),
		a.steerDrain("cancel", "Return a draining or drained node to service", (*client.Client).CancelDrain, (*client.Client).CancelRackDrain),
	)
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if err := checkLists(); err != nil {
			return usageError{err}
		}
		if rack != "" {
			jobs, err := c.DrainRack(ctx, rack, j.options)
			if err == nil {
				err = a.attach(ctx, c, jobs, j, "--rack "+rack, "--rack "+rack)
			}
			return a.answerJobs(jobs, err)
		}
		nodes, err := parseNodes(cmd, args)
		if _, mistyped := spell.Closest(args[0], subcommandNames(cmd)); err != nil && mistyped {
			return unknownCommand(cmd, args[0])
		}
		if err != nil {
			return err
		}
		jobs, err := declare(ctx, c, nodes, j.options)
		if err == nil {
			err = a.attach(ctx, c, jobs, j, strings.Trim(fmt.Sprint(nodes), "[]"), "NODE")
		}
		if len(jobs) == 1 {
			return a.answerJob(jobs[0], err)
		}
		return a.answerJobs(jobs, err)
	})
}

// attach waits for drains that were just declared, unless the flags say not to. If the wait
// is cut short, its advice has the arguments with which to attach again, and to cancel.
func (a *app) attach(ctx context.Context, c *client.Client, jobs []api.Job, j jobFlags, toAttach, toCancel string) error {
	if j.options.DryRun || j.detach {
		return nil
	}
	ctx, cancel := j.timeout.bound(ctx)
	defer cancel()
	return waited(ctx, awaitDrains(ctx, c, jobs, a.follow),
		fmt.Sprintf("The drain goes on. `ebb drain %s` attaches again, and `ebb drain cancel %s` ends it.", toAttach, toCancel))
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
func awaitDrains(ctx context.Context, c *client.Client, jobs []api.Job, follow follower) error {
	for i, safeInARow := 0, 0; safeInARow < len(jobs); i = (i + 1) % len(jobs) {
		declared := jobs[i]
		job, err := follow(ctx, func(ctx context.Context, show func(api.Job)) (api.Job, error) {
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
	var rack string
	var limit timeout
	cmd := &cobra.Command{
		Use:   "status NODE",
		Short: "Show a drain, and exit 0 only if the node is safe to stop",
		Example: `  ebb drain status 4 && systemctl stop ebb
  ebb drain status 4 --watch --json
  ebb drain status --rack zone-a`,
	}
	rackFlag(cmd, &rack, "NODE")
	cmd.Flags().BoolVar(&watch, "watch", false, "follow the drain until the node is safe to stop")
	limit.flag(cmd)
	ofNode := nodeAction(func(ctx context.Context, c *client.Client, node int32) error {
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
	})
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if rack == "" {
			return ofNode(ctx, c, args)
		}
		ctx, cancel := limit.bound(ctx)
		defer cancel()
		return waited(ctx, a.rackStatus(ctx, c, rack, watch), "")
	})
}

// nodeSteerer pauses, resumes or cancels the drain of a node.
type nodeSteerer func(*client.Client, context.Context, int32) (api.Job, error)

func (a *app) steerDrain(verb, short string, steerNode nodeSteerer, steerRack rackSteerer) *cobra.Command {
	var rack string
	cmd := &cobra.Command{Use: verb + " NODE", Short: short, Example: fmt.Sprintf("  ebb drain %s 4\n  ebb drain %[1]s --rack zone-a", verb)}
	rackFlag(cmd, &rack, "NODE")
	ofNode := nodeAction(func(ctx context.Context, c *client.Client, node int32) error {
		return a.answerJob(steerNode(c, ctx, node))
	})
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if rack == "" {
			return ofNode(ctx, c, args)
		}
		return a.answerJobs(steerRack(c, ctx, rack))
	})
}
