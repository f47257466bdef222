// Command ebb-bench measures ebb beside Apache Kafka, or any cluster that
// speaks Kafka's protocol, and runs the chaos test.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/bench/suite"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts the cleaning up, and a second ends that too.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

var errMissed = errors.New("missed targets")

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) (code int) {
	parsed := false
	root := &cobra.Command{
		Use: "ebb-bench", Short: "Benchmarks and the chaos test for ebb", SilenceUsage: true, SilenceErrors: true,
		PersistentPreRun: func(*cobra.Command, []string) { parsed = true },
	}
	root.AddCommand(listCommand(), runCommand(), reportCommand(), chaosCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		code, err = 130, errors.New("interrupted")
	case !parsed || errors.Is(err, suite.ErrInvalid):
		code = 2
	case errors.Is(err, errMissed):
		code = 3
	default:
		code = 1
	}
	fmt.Fprintln(stderr, "ebb-bench:", err)
	return code
}

func listCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the scenarios by group, with their systems and targets", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { suite.List(cmd.OutOrStdout()) },
	}
}

const strictHelp = "exit with 3 if a target is missed"

func reportCommand() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use: "report DIR...", Short: "Print the tables of saved results, and draw their plots", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error { return report(cmd, strict, dirs...) },
	}
	cmd.Flags().BoolVar(&strict, "strict", false, strictHelp)
	return cmd
}

func report(cmd *cobra.Command, strict bool, dirs ...string) error {
	var total int
	for _, dir := range dirs {
		missed, err := suite.Report(dir, cmd.OutOrStdout())
		if err != nil {
			return err
		}
		total += missed
		fmt.Fprintln(cmd.ErrOrStderr(), "The results, the report and the plots are in", dir)
	}
	if strict && total > 0 {
		return fmt.Errorf("%w: %d", errMissed, total)
	}
	return nil
}

const binaryHelp = "the ebb `program` (default: build it from the source in this directory)"

func chaosCommand() *cobra.Command {
	options := suite.ChaosOptions{Duration: 5 * time.Minute}
	cmd := &cobra.Command{
		Use: "chaos", Short: "Drain nodes under traffic and seeded faults, and check every record", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("seed") {
				options.Seed = uint64(rand.Uint32())
			}
			options.Out, options.Progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
			err := suite.Chaos(cmd.Context(), options)
			if err == nil || errors.Is(err, suite.ErrInvalid) {
				return err
			}
			replay := fmt.Sprintf("ebb-bench chaos --seed %d --duration %v", options.Seed, options.Duration)
			if len(options.Faults) > 0 {
				replay += " --faults " + strings.Join(options.Faults, ",")
			}
			if options.SharedStore {
				replay += " --shared-store"
			}
			if options.Upgrade {
				replay += " --upgrade"
			}
			return fmt.Errorf("%w\nThe same faults again: %s", err, replay)
		},
	}
	flags := cmd.Flags()
	flags.Uint64Var(&options.Seed, "seed", 0, "fixes the order, victims and lengths of the faults (default: random)")
	flags.Var((*duration)(&options.Duration), "duration", "how long new faults begin")
	flags.BoolVar(&options.SharedStore, "shared-store", false, "keep the history in a shared directory, which fails at times too")
	flags.BoolVar(&options.Upgrade, "upgrade", false, "change nodes between the last release and this ebb, and finish the upgrade near the end")
	flags.StringSliceVar(&options.Faults, "faults", nil, "only these `kinds`: "+strings.Join(suite.Faults(), ", "))
	flags.StringVar(&options.Binary, "ebb", "", binaryHelp)
	flags.StringVar(&options.DataDir, "data-dir", "", "`directory` for the cluster's data (default: a temporary one)")
	return cmd
}
