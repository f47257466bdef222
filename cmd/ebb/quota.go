package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

const quotaHelp = `A quota is for a USER, a --client-id, or both. '*' gives every name a limit of its own.
Each node enforces a limit by itself. The first quota that matches counts: that of the
user, of '*', and then of no user; and within each, that of the client id, of '*', and of none.`

func (a *app) quotaCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the quotas", Example: "  ebb quota list", Args: arguments()}
	a.withClient(list, func(ctx context.Context, c *client.Client, _ []string) error {
		quotas, err := c.Quotas(ctx)
		if err != nil {
			return err
		}
		return answer(a, quotas, view.Quotas(quotas))
	})
	remove := &cobra.Command{Use: "delete [USER]", Short: "Delete a quota", Example: "  ebb quota delete billing --client-id import"}
	a.withQuota(remove, func(ctx context.Context, c *client.Client, of api.QuotaChange) error {
		if err := c.DeleteQuota(ctx, of.User, of.ClientID); err != nil {
			return advise(err, client.ErrNotFound, "`ebb quota list` shows what there is.")
		}
		return answer(a, of, view.Linef("Deleted the quota."))
	})
	cmd := &cobra.Command{
		Use:     "quota",
		Short:   "Limit how fast users and clients produce and consume",
		Long:    quotaHelp,
		Example: "  ebb quota set billing --produce 10MiB/s",
	}
	return parent(cmd, a.setQuotaCommand(), list, remove)
}

func (a *app) setQuotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set [USER]",
		Short: "Create or change a quota",
		Long:  "Create or change a quota.\n\n" + quotaHelp,
		Example: `  ebb quota set billing --produce 10MiB/s --consume 50MiB/s
  ebb quota set --client-id '*' --produce 5MiB/s
  ebb quota set --client-id mirror --produce unlimited`,
	}
	var produce, consume *string
	given := func(s string) (*string, error) { return &s, nil }
	const values = ", on each node; unlimited exempts from other quotas, and '' removes the limit"
	cmd.Flags().Var(flags.Value(&produce, "SIZE/s", "", given), "produce", "how fast it may write"+values)
	cmd.Flags().Var(flags.Value(&consume, "SIZE/s", "", given), "consume", "how fast it may read"+values)
	flags.TypedOnly(cmd.Flags(), "produce", "consume")
	return a.withQuota(cmd, func(ctx context.Context, c *client.Client, change api.QuotaChange) error {
		if produce == nil && consume == nil {
			return usagef("nothing to change: give --produce or --consume")
		}
		change.Produce = produce
		change.Consume = consume
		quotas, err := c.SetQuota(ctx, change)
		if err != nil {
			return err
		}
		a.warnOfNoSuchUser(ctx, c, change.User)
		return answer(a, quotas, view.Quotas(quotas))
	})
}

// withQuota is withClient for a command that names one quota.
func (a *app) withQuota(cmd *cobra.Command, do func(context.Context, *client.Client, api.QuotaChange) error) *cobra.Command {
	cmd.Args = cobra.MaximumNArgs(1)
	clientID := cmd.Flags().String("client-id", "", "the client `ID` that it is for")
	flags.TypedOnly(cmd.Flags(), "client-id")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		of := api.QuotaChange{User: strings.TrimPrefix(strings.Join(args, ""), "User:"), ClientID: *clientID}
		// An empty variable in a script must not widen the quota to others.
		emptyUser := len(args) > 0 && of.User == ""
		emptyID := cmd.Flags().Changed("client-id") && of.ClientID == ""
		switch {
		case emptyUser || emptyID:
			return usagef("USER or --client-id is empty: give a name or '*', or leave it out")
		case of.User == "" && of.ClientID == "":
			return usagef("say whom it is for, with a USER as the argument or --client-id; --user only says who logs in")
		}
		return do(ctx, c, of)
	})
}

// warnOfNoSuchUser keeps a typing error from passing for a limit.
func (a *app) warnOfNoSuchUser(ctx context.Context, c *client.Client, name string) {
	if name == "" || name == "*" {
		return
	}
	identity, err := c.WhoAmI(ctx)
	if err == nil && !identity.Secured && name != "ANONYMOUS" {
		a.notef("This cluster has no logins, so every client is the user ANONYMOUS, and this binds nobody. --client-id tells them apart.")
		return
	}
	users, err := c.Users(ctx)
	if err == nil && !slices.ContainsFunc(users, func(u client.User) bool { return u.Name == name }) {
		a.notef("There is no user %s, so this binds nobody yet.", name)
	}
}
