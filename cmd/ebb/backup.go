package main

import (
	"context"
	"errors"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/backup"
)

func (a *app) backupCommand() *cobra.Command {
	var o backup.Options
	cmd := &cobra.Command{
		Use:   "backup DEST",
		Short: "Copy a running cluster to a directory or an S3 bucket",
		Long: `Copy a running cluster's topics, settings, users, ACLs, quotas, group offsets and records to DEST: a directory on this
machine, or s3://bucket/prefix. Only what is new since the last backup there is copied. It takes an admin.`,
		Example: `  ebb backup /mnt/backups/ebb --rate 50MiB/s --keep 7
  ebb backup s3://bucket/ebb --region eu-west-1
  ebb backup list /mnt/backups/ebb`,
		Args: arguments("DEST"),
	}
	place := placeFlags(cmd)
	cmd.Flags().Var(flags.Value(&o.Rate, "RATE", "100MiB/s", units.ParseRate), "rate", "how fast records are copied, or unlimited")
	cmd.Flags().Var(flags.Value(&o.Keep, "N", "", flags.Count), "keep", "then delete all but the newest N backups (default: keep all)")
	cmd.Flags().BoolVar(&o.Full, "full", false, "copy everything again, and share no object with earlier backups")
	flags.TypedOnly(cmd.Flags(), "keep")
	cmd.AddCommand(a.listBackupsCommand(), a.verifyBackupCommand())
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		to, err := place(args[0])
		if err != nil {
			return err
		}
		source, err := reach(ctx, c)
		if err != nil {
			return err
		}
		o.Note = a.noter()
		taken, err := backup.Take(ctx, source, to, o)
		if err != nil {
			return classifyBackup(err)
		}
		return answer(a, taken, view.Taken(taken, to))
	})
}

func (a *app) listBackupsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list SOURCE",
		Short:   "List the backups in a directory or a bucket, or the catalogues in a shared store",
		Example: "  ebb backup list /mnt/backups/ebb",
	}
	return a.withPlace(cmd, func(ctx context.Context, from backup.Place) error {
		list, err := backup.List(ctx, from)
		if err != nil {
			return err
		}
		return answer(a, list, view.Backups(list))
	})
}

func (a *app) verifyBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify SOURCE",
		Short:   "Read all of a backup, and exit 3 if it is damaged",
		Example: "  ebb backup verify /mnt/backups/ebb\n  ebb backup verify /mnt/backups/ebb --backup 3",
	}
	var number int
	numberFlag(cmd, &number)
	return a.withPlace(cmd, func(ctx context.Context, from backup.Place) error {
		summary, err := backup.Verify(ctx, from, number, a.noter())
		if errors.Is(err, backup.ErrDamaged) {
			return advised{err, "While the cluster has the records, run `ebb backup --full`. An ordinary backup would share the damaged objects."}
		}
		if err != nil {
			return err
		}
		return answer(a, summary, view.Verified(summary))
	})
}

// withPlace is withClient for a command that reads a place, and needs no cluster.
func (a *app) withPlace(cmd *cobra.Command, do func(context.Context, backup.Place) error) *cobra.Command {
	place := placeFlags(cmd)
	a.jsonFlag(cmd)
	configFlag(cmd)
	cmd.Args = arguments("SOURCE")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := place(args[0])
		if err != nil {
			return err
		}
		return classifyBackup(do(cmd.Context(), from))
	}
	return cmd
}

// placeFlags adds those of a bucket, and returns the parser of the argument that names the place.
func placeFlags(cmd *cobra.Command) func(typed string) (backup.Place, error) {
	var bucket metadata.Store
	cmd.Flags().StringVar(&bucket.Endpoint, "endpoint", "", "`URL` of an S3-compatible service other than Amazon's")
	cmd.Flags().StringVar(&bucket.Region, "region", "us-east-1", "`NAME` of the bucket's region")
	cmd.Flags().BoolVar(&bucket.MachineRole, "machine-role", false, "ask the cloud's metadata service for credentials, if there are none")
	return func(typed string) (backup.Place, error) {
		expanded, err := flags.Path(typed)
		if err != nil {
			return backup.Place{}, err
		}
		place, err := backup.ParsePlace(expanded, bucket)
		if err != nil {
			return place, usageError{err}
		}
		return place, nil
	}
}

func numberFlag(cmd *cobra.Command, number *int) {
	cmd.Flags().Var(flags.Value(number, "N", "", flags.Count), "backup", "the backup's number (default: the newest that is finished)")
	flags.TypedOnly(cmd.Flags(), "backup")
}

// noter returns a function that prints notes from any goroutine.
func (a *app) noter() func(string) {
	var mu sync.Mutex
	return func(note string) {
		mu.Lock()
		defer mu.Unlock()
		a.notef("%s", note)
	}
}

// refusedError gives a refusal that did not come from the cluster the same exit code as one that did.
type refusedError struct{ error }

func (refusedError) Is(kind error) bool { return kind == client.ErrRefused }

func classifyBackup(err error) error {
	if _, refused := errors.AsType[backup.Refusal](err); refused {
		return refusedError{err}
	}
	return err
}
