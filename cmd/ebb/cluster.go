package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

func (a *app) statusCommand() *cobra.Command {
	var wait bool
	var nodes int
	var limit timeout
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster, and exit 0 only if it is healthy",
		Long: `Show the nodes, problems and jobs of the cluster, and exit 0 only if it is healthy:
it has a quorum, every partition can take a write and has all its copies,
and every node is up that is not drained.`,
		Example: `  ebb status
  ebb status --wait --nodes 3 --timeout 1m`,
		Args: arguments(),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until it is healthy, also for it to start")
	cmd.Flags().Var(flags.Value(&nodes, "N", "", flags.Count), "nodes", "also require this many nodes to be up")
	limit.flag(cmd)
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		ctx, cancel := limit.bound(ctx)
		defer cancel()
		if wait {
			progress := view.NewProgress(a.stderr)
			status, err := c.WaitHealthy(ctx, nodes, func(s api.Status) {
				if !s.Healthy || view.NodesUp(s) < nodes {
					progress.Show(view.StatusFrame(s, nodes))
				}
			})
			progress.Clear()
			if err != nil && ctx.Err() == nil {
				return err
			}
			err = waited(ctx, err, shortfall(status, nodes))
			addVersions(ctx, c, &status)
			return cmp.Or(answer(a, status, view.Status(status)), err)
		}
		status, err := c.Status(ctx)
		if err != nil {
			return waited(ctx, err, "")
		}
		addVersions(ctx, c, &status)
		if short := shortfall(status, nodes); short != "" || !status.Healthy {
			err = advised{errNo, short}
		}
		return cmp.Or(answer(a, status, view.Status(status)), err)
	})
}

func shortfall(s api.Status, want int) string {
	if up := view.NodesUp(s); up < want {
		return fmt.Sprintf("Up: %d of the %d nodes asked for. Start the others with `ebb serve --join ADDR`.", up, want)
	}
	return ""
}

func (a *app) nodeCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the nodes", Example: "  ebb node list", Args: arguments()}
	a.withClient(list, func(ctx context.Context, c *client.Client, _ []string) error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		addVersions(ctx, c, &status)
		if status.Controller < 0 && len(status.Problems) > 0 {
			a.notef("This is only what was last known: %s.", status.Problems[0].Message)
		}
		return answer(a, status.Nodes, view.Nodes(status))
	})
	cmd := &cobra.Command{Use: "node", Short: "List nodes, prepare one for a restart, or remove some", Example: "  ebb node list"}
	return parent(cmd, list, a.maintenanceCommand(), a.removeCommand(), a.discardCommand())
}

func (a *app) maintenanceCommand() *cobra.Command {
	const example = "  ebb node maintenance on 2 && systemctl restart ebb && ebb node maintenance off 2"
	var limit timeout
	on := &cobra.Command{
		Use:     "on NODE",
		Short:   "Move a node's leaderships away, and exit 0 when it is safe to restart",
		Example: example,
		Args:    arguments("NODE"),
	}
	limit.flag(on)
	a.withClient(on, nodeAction(func(ctx context.Context, c *client.Client, node int32) error {
		m, err := c.SetMaintenance(ctx, node, true)
		if err != nil {
			return err
		}
		if !m.SafeToRestart {
			ctx, cancel := limit.bound(ctx)
			defer cancel()
			progress := view.NewProgress(a.stderr)
			m, err = c.WaitMaintenance(ctx, node, func(m api.Maintenance) { progress.Show(view.MaintenanceFrame(m)) })
			progress.Clear()
			err = waited(ctx, err, fmt.Sprintf("The node stays in maintenance until `ebb node maintenance off %d`.", node))
		}
		return cmp.Or(answer(a, m, view.Maintenance(m)), spoken(err))
	}))
	off := &cobra.Command{Use: "off NODE", Short: "Let a node lead again", Example: example, Args: arguments("NODE")}
	a.withClient(off, nodeAction(func(ctx context.Context, c *client.Client, node int32) error {
		m, err := c.SetMaintenance(ctx, node, false)
		if err != nil {
			return err
		}
		return answer(a, m, view.Maintenance(m))
	}))
	return parent(&cobra.Command{Use: "maintenance", Short: "Prepare a node for a restart; no data moves", Example: example}, on, off)
}

func (a *app) removeCommand() *cobra.Command {
	var acceptLoss bool
	cmd := &cobra.Command{
		Use:   "remove NODE...",
		Short: "Take nodes out of the cluster for good",
		Long: `Take a node out of the cluster for good. This is refused while it has the only copy of a partition.
Several nodes are checked together: if one is refused, none is removed.`,
		Example: `  ebb drain 4 && ebb node remove 4
  ebb node remove 4 5`,
		Args: arguments("NODE..."),
	}
	cmd.Flags().BoolVar(&acceptLoss, "accept-loss", false, "remove it even so, and lose the records that only it holds")
	flags.TypedOnly(cmd.Flags(), "accept-loss")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		nodes, err := parseNodes(cmd, args)
		if err != nil {
			return err
		}
		if len(nodes) == 1 {
			removal, err := c.RemoveNode(ctx, nodes[0], acceptLoss)
			if err != nil {
				return err
			}
			return answer(a, removal, view.Removal(removal))
		}
		removals, err := c.RemoveNodes(ctx, nodes, acceptLoss)
		if err != nil {
			return err
		}
		var text view.Text
		for _, removal := range removals {
			text = append(text, view.Removal(removal)...)
		}
		return answer(a, removals, text)
	})
}

func (a *app) configCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the cluster's settings",
		Example: "  ebb config list",
		Args:    arguments(),
	}
	a.withClient(list, func(ctx context.Context, c *client.Client, _ []string) error {
		return a.answerSettings(c.Settings(ctx))
	})
	set := &cobra.Command{
		Use:   "set KEY=VALUE...",
		Short: "Change settings, all or none; KEY= returns one to its default",
		Long: `Change settings, all or none. KEY= returns one to its default.
A key such as default-retention.ms holds at once for every topic without a value of its own.
A lower retention deletes records within seconds: --dry-run says how many.`,
		Example: `  ebb config set move-rate=200MiB/s repair-after=1h
  ebb config set default-partitions=4 default-retention.ms=3d --dry-run
  ebb config set move-rate=`,
		Args: arguments("KEY=VALUE..."),
	}
	dryRun := previewFlag(set)
	a.withClient(set, func(ctx context.Context, c *client.Client, args []string) error {
		changes := map[string]string{}
		for _, arg := range args {
			if err := flags.AddPair(changes, arg); err != nil {
				return usageError{err}
			}
		}
		err := a.setSettings(ctx, c, changes, *dryRun)
		return advise(err, client.ErrInvalid, "Nothing has changed. `ebb config list` shows the settings.")
	})
	cmd := &cobra.Command{Use: "config", Short: "List or change the cluster's settings", Example: "  ebb config set move-rate=200MiB/s"}
	return parent(cmd, list, set)
}

func (a *app) setSettings(ctx context.Context, c *client.Client, changes map[string]string, dryRun bool) error {
	if dryRun {
		preview, err := c.PreviewSettings(ctx, changes)
		if err != nil {
			return err
		}
		return answer(a, preview, view.DryRun(preview))
	}
	deleting := foresee(changes, func() (api.Preview, error) { return c.PreviewSettings(ctx, changes) })
	if err := a.answerSettings(c.SetSettings(ctx, changes)); err != nil {
		return err
	}
	a.note(deleting)
	return nil
}

func (a *app) answerSettings(settings []api.Setting, err error) error {
	if errors.Is(err, client.ErrRefused) { // a setting that is refused is an invalid value
		return usageError{err}
	}
	if err != nil {
		return err
	}
	return answer(a, settings, view.Settings(settings))
}
