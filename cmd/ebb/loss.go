package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

func (a *app) acceptLossCommand() *cobra.Command {
	var r api.LossRequest
	var partition int32
	cmd := &cobra.Command{
		Use:   "accept-loss NAME...",
		Short: "Go on with a copy that may lack records, where a partition is offline or has forked",
		Long: `Go on with a copy that may lack acknowledged records. This cannot be undone, and offsets may be used again.
An offline partition takes the longest copy that is up. For one that has forked, --keep must name a node.
Other partitions are left alone. Records that are in a shared store stay as they are there.`,
		Example: `  ebb topic accept-loss orders --dry-run
  ebb topic accept-loss orders -p 3 --keep 2
  ebb topic accept-loss --all`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case !r.All:
				return arguments("NAME...")(cmd, args)
			case len(args) > 0:
				return errors.New("give names or --all, not both")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&r.All, "all", false, "every topic, ebb's own too")
	cmd.Flags().VarP(flags.Value(&partition, "N", "", flags.Partition), "partition", "p", "only this partition")
	cmd.Flags().Var(flags.Value(&r.Keep, "NODE", "", flags.Node), "keep", "the node whose copy is kept")
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "show what would be kept, and change nothing")
	flags.TypedOnly(cmd.Flags(), "all", "partition", "keep")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		r.Topics = args
		if cmd.Flags().Changed("partition") {
			r.Partition = &partition
		}
		losses, err := c.AcceptLoss(ctx, r)
		if err != nil {
			return err
		}
		return answer(a, losses, view.Losses(losses, r.DryRun))
	})
}

func (a *app) discardCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "discard NODE",
		Short: "Delete the data that a node has set aside",
		Long: `Delete the data that a node has set aside because nothing accounts for it. This cannot be undone,
and is refused while a partition is offline.`,
		Example: "  ebb node discard 2 --dry-run\n  ebb node discard 2",
		Args:    arguments("NODE"),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list it, and delete nothing")
	return a.withClient(cmd, nodeAction(func(ctx context.Context, c *client.Client, node int32) error {
		do := c.Discard
		if dryRun {
			do = c.Leftovers
		}
		leftovers, err := do(ctx, node)
		if err != nil {
			return err
		}
		return answer(a, leftovers, view.Leftovers(node, leftovers, dryRun))
	}))
}
