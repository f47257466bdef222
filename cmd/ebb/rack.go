package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/internal/spell"
)

// rackFlag lets --rack take the place of the argument that names a command's nodes.
func rackFlag(cmd *cobra.Command, rack *string, argument string) {
	cmd.Flags().StringVar(rack, "rack", "", "every node of the rack `NAME`, in the place of NODE")
	// A node's own rack, in a variable or in its file, must never choose what is drained.
	flags.Namesake(cmd.Flags(), "rack")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case !cmd.Flags().Changed("rack"):
			return arguments(argument)(cmd, args)
		case *rack == "":
			return errors.New("--rack is empty: `ebb node list` shows the racks")
		case len(args) == 0:
			return nil
		}
		if _, mistyped := spell.Closest(args[0], subcommandNames(cmd)); mistyped {
			return unknownCommand(cmd, args[0])
		}
		return errors.New("give nodes or --rack, not both")
	}
}

// rackSteerer pauses, resumes or cancels the drains of a rack.
type rackSteerer func(*client.Client, context.Context, string) ([]api.Job, error)

func pauseRack(paused bool) rackSteerer {
	return func(c *client.Client, ctx context.Context, rack string) ([]api.Job, error) {
		return c.DrainRack(ctx, rack, api.JobOptions{Paused: &paused})
	}
}

// rackStatus shows the drains of a rack, and succeeds only if every node of it is safe to stop.
func (a *app) rackStatus(ctx context.Context, c *client.Client, rack string, watch bool) error {
	jobs, err := c.RackDrainStatus(ctx, rack)
	switch {
	case err != nil:
		return err
	case watch && a.json:
		// Each line is one job, and the last lines have the verdict on each node.
		err = awaitDrains(ctx, c, jobs, a.stream)
		for _, job := range jobs {
			err = cmp.Or(answer(a, job, nil), err)
		}
		return err
	case watch:
		err = awaitDrains(ctx, c, jobs, a.follow)
	case slices.ContainsFunc(jobs, func(job api.Job) bool { return !job.SafeToStop }):
		err = errNo
	}
	return a.answerJobs(jobs, err)
}
