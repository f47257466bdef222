// Package suite is the benchmark harness behind ebb-bench. It measures ebb
// beside Apache Kafka or any other cluster that speaks its protocol, reports
// saved results, and runs the chaos test. It reads the brokers' costs from
// Linux's /proc.
package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/bench/internal/chaos"
	"github.com/ebb/ebb/bench/internal/plots"
	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/internal/scenario"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

// ErrInvalid marks options that cannot be run, before anything has started.
var ErrInvalid = errors.New("invalid")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// List writes each scenario with its systems and targets.
func List(out io.Writer) {
	var group string
	for _, s := range scenario.All() {
		if s.Group != group {
			group = s.Group
			fmt.Fprintf(out, "%s:\n", group)
		}
		fmt.Fprintf(out, "  %-17s %s %v\n", s.Name, s.Title, s.Systems)
		for _, target := range s.Targets {
			fmt.Fprintf(out, "  %-17s - %v\n", "", target)
		}
	}
}

// Report writes the tables of the run that is saved in dir to out, and puts
// them with the plots into dir. It returns how many targets were missed or failed.
func Report(dir string, out io.Writer) (missed int, err error) {
	run, err := result.Load(dir)
	if err != nil {
		return 0, err
	}
	page := run.Markdown()
	fmt.Fprint(out, page)
	for _, s := range run.Scenarios {
		files, err := plots.Draw(dir, s)
		if err != nil {
			return 0, err
		}
		for _, file := range files {
			page += fmt.Sprintf("\n![%s](%s)\n", s.Name, file)
		}
	}
	outcomes := run.Outcomes()
	return outcomes[result.Missed] + outcomes[result.Failed], os.WriteFile(filepath.Join(dir, "report.md"), []byte(page), 0o644)
}

// ChaosOptions steer Chaos.
type ChaosOptions struct {
	// Binary is the ebb program. If empty, it is built from the source in the working directory.
	Binary string
	// DataDir takes the cluster's data. The default is the system's place for temporary files.
	DataDir string
	// Seed fixes the order, victims and lengths of the faults.
	Seed     uint64
	Duration time.Duration
	// Faults limits the run to some of Faults().
	Faults []string
	// SharedStore keeps the history in a shared directory, which fails at times too.
	SharedStore bool
	// Upgrade starts the cluster on the last release, which it builds from the repository's history. Nodes
	// change between the two programs whenever they restart, and the upgrade is finished near the end.
	Upgrade bool
	// Out gets the summary, and Progress a line for each step.
	Out, Progress io.Writer
}

// Faults names the kinds of fault that Chaos inflicts.
func Faults() []string { return chaos.Kinds() }

// Chaos drains the nodes of a cluster under traffic and faults. It fails if a
// record is lost, repeated or reordered, if a deleted key returns or an answer is stale, if a transaction is torn or hangs,
// if the cluster or a drain does not recover, or if a node leaks goroutines, files or memory.
func Chaos(ctx context.Context, options ChaosOptions) error {
	for _, name := range options.Faults {
		if !slices.Contains(Faults(), name) {
			return invalid("there is no fault %q; there are %s", name, strings.Join(Faults(), ", "))
		}
		if name == chaos.StoreDown && !options.SharedStore {
			return invalid("the fault %s needs --shared-store", name)
		}
	}
	build, err := os.MkdirTemp("", "ebb-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(build)
	binary, err := findEbb(ctx, options.Binary, build, options.Progress)
	if err != nil {
		return err
	}
	if options.DataDir != "" {
		if err := os.MkdirAll(options.DataDir, 0o755); err != nil {
			return err
		}
	}
	var previous string
	if options.Upgrade {
		fmt.Fprintln(options.Progress, "building ebb", testbed.Previous)
		previous, err = testbed.BuildPrevious(ctx, build)
		if err != nil {
			return err
		}
	}
	fmt.Fprintf(options.Progress, "seed %d\n", options.Seed)
	summary, err := chaos.Run(ctx, chaos.Options{Binary: binary, Previous: previous, Dir: options.DataDir, Seed: options.Seed,
		Duration: options.Duration, Faults: options.Faults, SharedStore: options.SharedStore, Log: options.Progress})
	if err != nil {
		return err
	}
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(summary.Faults)) {
		faults = append(faults, fmt.Sprint(summary.Faults[name], " ", name))
	}
	fmt.Fprintf(options.Out, "seed     %d\nfaults   %s\ndrains   %d finished, %d cancelled\n",
		options.Seed, strings.Join(faults, ", "), summary.Drains, summary.Cancels)
	fmt.Fprintf(options.Out, "records  %d acknowledged and read back, %d in doubt, %d client errors\n",
		summary.Acknowledged, summary.InDoubt, summary.ClientErrors)
	fmt.Fprintf(options.Out, "forwards at least %d of producers and %d of groups; of the stale producers' batches, %d were acknowledged, "+
		"%d refused and %d in doubt\n",
		summary.Forwarded.Produce, summary.Forwarded.Group, summary.Stale.Acknowledged, summary.Stale.Refused, summary.Stale.InDoubt)
	fmt.Fprintf(options.Out, "keys     %d values compacted away, %d tombstones purged\n", summary.Cleaning.Compacted, summary.Cleaning.Purged)
	ended := summary.Transactions
	fmt.Fprintf(options.Out, "txns     %d committed, %d aborted, %d fenced, %d timed out, %d left during their commit, %d client errors\n",
		ended[workload.Commit], ended[workload.Abort], ended[workload.Fence], ended[workload.Abandon], ended[workload.Vanish],
		summary.FailedTransactions)
	fmt.Fprintf(options.Out, "answers  %d offsets checked for their age\n", summary.Answers)
	if options.Upgrade {
		fmt.Fprintf(options.Out, "upgrade  %d times a node went up, %d times back; deleted keys and answers count only in rounds after the finish\n",
			summary.Upgrades, summary.Downgrades)
	}
	for _, name := range slices.Sorted(maps.Keys(summary.Skipped)) {
		fmt.Fprintf(options.Out, "skipped  %s: %v\n", name, summary.Skipped[name])
	}
	fmt.Fprintln(options.Out, "No record was lost, repeated or reordered, no deleted key returned, no transaction was torn or hung, "+
		"no answer was stale, and nothing leaked.")
	return nil
}

func findEbb(ctx context.Context, binary, dir string, progress io.Writer) (string, error) {
	if binary != "" {
		return binary, nil
	}
	fmt.Fprintln(progress, "building ebb")
	binary, err := testbed.Build(ctx, dir)
	if err != nil {
		return "", fmt.Errorf("%w\nRun this inside ebb's source, or name an ebb program", err)
	}
	return binary, nil
}
