package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/units"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who has changed what, and who was refused",
		Long:  "Show the recent changes and refusals of the whole cluster, oldest first. Each node's log has all of its own.",
		Example: `  ebb audit --since 2h
  ebb audit --changes | grep 'delete topic'`,
		Args: arguments(),
	}
	var since time.Time
	cmd.Flags().Var(flags.Value(&since, "TIME", "", parseSince), "since", "leave out what is older, as in 2h, 08:00 or 2030-01-31")
	changes := cmd.Flags().Bool("changes", false, "leave out the refusals")
	refusals := cmd.Flags().Bool("refusals", false, "leave out the changes")
	flags.TypedOnly(cmd.Flags(), "since", "changes", "refusals")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		if *changes && *refusals {
			return usagef("give one of --changes and --refusals, or neither for both")
		}
		entries, err := c.Audit(ctx)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e api.AuditEntry) bool {
			refusal := e.Outcome == api.AuditRefused || e.Outcome == api.AuditDenied
			unwanted := *changes && refusal || *refusals && !refusal
			return unwanted || e.Time.Before(since)
		})
		return answer(a, entries, view.Audit(entries))
	})
}

// parseSince reads a moment of the past. A duration counts back from now, and a time of day is its latest occurrence.
func parseSince(text string) (time.Time, error) {
	now := time.Now()
	since, ofDay, err := units.ParseTime(text, now)
	ago, notADuration := units.ParseDuration(text)
	switch {
	case err != nil && notADuration == nil:
		return now.Add(-ago), nil
	case ofDay && since.After(now):
		return since.AddDate(0, 0, -1), nil
	}
	return since, err
}
