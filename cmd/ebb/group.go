package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

func (a *app) groupCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the groups with their lag",
		Example: "  ebb group list",
		Args:    arguments(),
	}
	a.withClient(list, func(ctx context.Context, c *client.Client, _ []string) error {
		groups, err := c.Groups(ctx)
		if err != nil {
			return err
		}
		return answer(a, groups, view.Groups(groups))
	})
	describe := &cobra.Command{
		Use:     "describe GROUP",
		Short:   "Show a group's offset, lag and reader in each partition",
		Example: "  ebb group describe billing",
		Args:    arguments("GROUP"),
	}
	a.withClient(describe, func(ctx context.Context, c *client.Client, args []string) error {
		group, err := c.Group(ctx, args[0])
		if err != nil {
			return err
		}
		return answer(a, group, view.Group(group))
	})
	remove := &cobra.Command{
		Use:     "delete GROUP",
		Short:   "Forget a group that has no members, and its offsets",
		Example: "  ebb group delete billing",
		Args:    arguments("GROUP"),
	}
	a.withClient(remove, func(ctx context.Context, c *client.Client, args []string) error {
		if err := c.DeleteGroup(ctx, args[0]); err != nil {
			return err
		}
		return answer(a, deleted{args[0]}, view.Linef("Deleted group %s.", args[0]))
	})
	cmd := &cobra.Command{Use: "group", Short: "List, describe, seek or delete consumer groups", Example: "  ebb group describe billing"}
	return parent(cmd, list, describe, a.seekCommand(), remove)
}

func (a *app) seekCommand() *cobra.Command {
	var o client.SeekOptions
	cmd := &cobra.Command{
		Use:   "seek GROUP --to OFFSET",
		Short: "Set where a group that has no members goes on reading",
		Long:  "Set where a group goes on reading. Stop its consumers first.\n\n" + offsetHelp,
		Example: `  ebb group seek billing --to beginning
  ebb group seek billing --to -1h --topic orders --dry-run`,
		Args: arguments("GROUP"),
	}
	set := cmd.Flags()
	set.Var(flags.Value(&o.To, "OFFSET", "", parsePosition), "to", "the new position")
	set.VarP(flags.List(&o.Topics, "TOPIC,...", flags.Text), "topic", "t", "topics (default: those in which the group has offsets)")
	set.VarP(flags.List(&o.Partitions, "N,...", flags.Partition), "partition", "p", "partitions (default: all)")
	set.BoolVar(&o.DryRun, "dry-run", false, "show the new offsets and change nothing")
	flags.TypedOnly(set, "to", "dry-run")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if !set.Changed("to") {
			return usagef("--to is missing: give beginning, end, an offset or a time")
		}
		seeks, err := c.SeekGroup(ctx, args[0], o)
		if err != nil {
			return advise(err, client.ErrNotFound, "`ebb group list` and `ebb topic list` show what there is, and --topic names a topic.")
		}
		if o.DryRun {
			a.notef("This is a dry run: nothing has changed.")
		}
		return answer(a, seeks, view.Seeks(seeks))
	})
}
