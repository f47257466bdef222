package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/units"
)

func (a *app) securityCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "security", Short: "See whether the next step of a change to security is safe", Example: "  ebb security check"}
	return parent(cmd, a.checkSecurityCommand())
}

func (a *app) checkSecurityCommand() *cobra.Command {
	var wait bool
	var since time.Duration
	var limit timeout
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Show each node's security and who would be locked out, and exit 0 only if the next step is safe",
		Long: `Show each node's logins, TLS, certificate, authorities and number of secrets. Of nodes that
run with --transitional, list the clients that lack a login, TLS or an ACL. It exits 0 only if
every node has taken the same step and no client is listed, and otherwise 3.`,
		Example: `  ebb security check
  ebb security check --wait --since 5m --timeout 1h`,
		Args: arguments(),
	}
	cmd.Flags().Var(flags.Value(&since, "DURATION", "1h", units.ParseDuration), "since", "also list clients that have left within this time")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until the next step is safe")
	flags.TypedOnly(cmd.Flags(), "since")
	limit.flag(cmd)
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		ctx, cancel := limit.bound(ctx)
		defer cancel()
		if wait {
			return a.awaitSecurity(ctx, c, since)
		}
		security, err := c.CheckSecurity(ctx, since)
		if err != nil {
			return waited(ctx, err, "")
		}
		if !security.Ready {
			err = errNo
		}
		return cmp.Or(answer(a, security, view.Security(security)), err)
	})
}

func (a *app) awaitSecurity(ctx context.Context, c *client.Client, since time.Duration) error {
	progress := view.NewProgress(a.stderr)
	security, err := c.WaitSecurity(ctx, since, func(s api.Security) {
		if !s.Ready {
			progress.Show(view.SecurityFrame(s))
		}
	})
	progress.Clear()
	if err != nil && ctx.Err() == nil {
		return err
	}
	return cmp.Or(answer(a, security, view.Security(security)), waited(ctx, err, ""))
}
