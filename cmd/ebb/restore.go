package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/backup"
)

func (a *app) restoreCommand() *cobra.Command {
	o := backup.RestoreOptions{Override: map[string]string{}}
	cmd := &cobra.Command{
		Use:   "restore SOURCE",
		Short: "Build a new cluster from a backup or a shared store, or bring a deleted topic back",
		Long: `Fill a new cluster, of any size, from a backup or from a lost cluster's shared store. Records keep their offsets.
With --topic, bring topics back into a cluster that is in use. Nothing that exists is overwritten, and SOURCE is only read.
Clients cannot use the topics until the restore has finished. If it is interrupted, run it again. It takes an admin.`,
		Example: `  ebb restore /mnt/backups/ebb
  ebb restore s3://bucket/ebb --region eu-west-1
  ebb restore /mnt/backups/ebb --topic orders --backup 3`,
		Args: arguments("SOURCE"),
	}
	place := placeFlags(cmd)
	numberFlag(cmd, &o.Number)
	cmd.Flags().Var(flags.List(&o.Topics, "NAME,...", flags.Text), "topic", "only these topics, with their groups' offsets")
	cmd.Flags().VarP(flags.Each("KEY=VALUE", func(s string) error { return flags.AddPair(o.Override, s) }),
		"setting", "c", "a topic setting for every restored topic, in place of its own; repeatable")
	cmd.Flags().Var(flags.Value(&o.Rate, "RATE", "", units.ParseRate), "rate", "how fast records are copied (default: unlimited)")
	flags.TypedOnly(cmd.Flags(), "topic", "setting")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if cmd.Flags().Changed("topic") && len(o.Topics) == 0 {
			return usagef("--topic is empty: name a topic, or leave it out to restore everything")
		}
		from, err := place(args[0])
		if err != nil {
			return err
		}
		target, err := reach(ctx, c)
		if err != nil {
			return err
		}
		o.Cluster, err = c.ClusterID(ctx)
		if err != nil {
			return err
		}
		o.Note = a.noter()
		restored, err := backup.Restore(ctx, from, target, o)
		_, halfway := errors.AsType[backup.Halfway](err)
		switch {
		case halfway && errors.Is(err, backup.ErrDamaged):
			const advice = "Clients cannot use the topics yet. Go on from an intact copy of this backup, or delete them and give another --backup."
			return advised{classifyBackup(err), advice}
		case halfway:
			return advised{classifyBackup(err), "Clients cannot use the topics yet. Run the same command again to go on, or delete them."}
		}
		if err != nil {
			return classifyBackup(err)
		}
		return answer(a, restored, view.Restored(restored.Summary))
	})
}
