package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

func (a *app) upgradeCommand() *cobra.Command {
	status := &cobra.Command{
		Use:     "status",
		Short:   "Show each node's version and levels, and the next step",
		Example: "  ebb upgrade status",
		Args:    arguments(),
	}
	a.withClient(status, func(ctx context.Context, c *client.Client, _ []string) error {
		upgrade, err := c.Upgrade(ctx)
		if err != nil {
			return err
		}
		return answer(a, upgrade, view.Upgrade(upgrade))
	})
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "See how far an upgrade has come, or finish it",
		Long: `See how far an upgrade has come, or finish it. To upgrade a node, restart it with the newer ebb.
To go back before the finish, restart it with the older one.`,
		Example: "  ebb upgrade status",
	}
	return parent(cmd, status, a.finishCommand())
}

func (a *app) finishCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "finish",
		Short: "Raise the cluster level, after which no node can go back",
		Long: `Raise the cluster level, which turns on what the new ebb brings. Afterwards no node
can go back to the older one. It exits 3 until every node supports the level,
also those that are down, and 0 if there is nothing to raise.`,
		Example: `  ebb upgrade finish --dry-run
  ebb upgrade finish`,
		Args: arguments(),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say whether it would succeed, and what it would bring")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		upgrade, err := c.FinishUpgrade(ctx, dryRun)
		if errors.Is(err, client.ErrRefused) && len(upgrade.Blockers) > 0 {
			return cmp.Or(answer(a, upgrade, view.Finish(upgrade)), errNo)
		}
		if err != nil && !dryRun {
			return inDoubt(err)
		}
		if err != nil {
			return err
		}
		return answer(a, upgrade, view.Finish(upgrade))
	})
}

// inDoubt explains a finish that has ended without an outcome. It must not exit 3, which would say that the way back is open.
func inDoubt(err error) error {
	const advice = "The level may have risen, or may yet rise. Take no node back until `ebb upgrade status` shows the old level " +
		"and has a quorum. It is safe to finish again."
	switch {
	case errors.Is(err, client.ErrUnavailable):
		return advised{errors.New("the metadata quorum does not answer"), advice}
	case errors.Is(err, context.Canceled), errors.Is(err, client.ErrUnreachable):
		return advised{err, advice}
	}
	return err
}
