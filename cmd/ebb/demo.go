package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/bench"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

func (a *app) demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a node being drained under live traffic",
		Long: `Start four nodes on this machine, write and read without a break, drain one node,
stop it, and check every record. The exit code is 0 only if none is missing.`,
		Example: `  ebb demo
  ebb demo --keep`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			binary, err := os.Executable()
			if err != nil {
				return fmt.Errorf("cannot find this program, to start nodes from it: %w", err)
			}
			progress := view.NewProgress(a.stderr)
			defer progress.Clear()
			return bench.Demo(cmd.Context(), bench.DemoOptions{
				Binary: binary, Keep: keep, Out: progress.Above(a.stdout),
				Progress: func(job api.Job) { progress.Show(view.JobFrame(job)) },
			})
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the cluster running until Ctrl-C")
	return cmd
}
