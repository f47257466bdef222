package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ebb/ebb/bench/suite"
	"github.com/ebb/ebb/internal/units"
)

func runCommand() *cobra.Command {
	options := suite.Options{Warmup: 2 * time.Minute}
	var strict bool
	workload := workloadFlags(&options.Workload)
	cmd := &cobra.Command{
		Use:   "run [SCENARIO|GROUP...]",
		Short: "Run scenarios, save the results and report them",
		Example: `  ebb-bench run compare --kafka-libs libs --runs 1
  ebb-bench run drain faults --scale 0.1
  ebb-bench run --brokers 127.0.0.1:9092 --record-size 100 --rate 5000`,
		RunE: func(cmd *cobra.Command, names []string) error {
			var described string
			workload.VisitAll(func(f *pflag.Flag) {
				if f.Changed {
					described = f.Name
				}
			})
			if described != "" && len(names) == 0 {
				names = []string{"custom"}
			} else if described != "" && !slices.Contains(names, "custom") {
				return fmt.Errorf("%w: --%s describes the scenario custom, and the others are fixed", suite.ErrInvalid, described)
			}
			if options.Dir == "" {
				options.Dir = filepath.Join("bench-results", time.Now().Format("2006-01-02-150405"))
			}
			for _, list := range [][]string{options.Systems, options.Brokers} {
				for i := range list {
					list[i] = strings.TrimSpace(list[i])
				}
			}
			options.Scenarios, options.Progress = names, cmd.ErrOrStderr()
			err := suite.Run(cmd.Context(), options)
			if err != nil && !errors.Is(err, suite.ErrFailed) {
				return err
			}
			return errors.Join(err, report(cmd, strict && err == nil, options.Dir))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&options.Systems, "systems", nil, "`names` among ebb, ebb-previous, kafka and kafka-sync (default: ebb, and the peers that other flags give)")
	flags.StringSliceVarP(&options.Brokers, "brokers", "b", nil, "measure the running cluster at these `addresses` instead")
	flags.StringVar(&options.KafkaLibs, "kafka-libs", "", "`directory` of Kafka's jars, as interop/kafka/fetch.sh fills it")
	flags.StringVar(&options.Binary, "ebb", "", binaryHelp)
	flags.StringVar(&options.PreviousBinary, "ebb-previous", "", "an older ebb `program`, as a peer (default: the last release, built from git)")
	flags.IntVar(&options.Runs, "runs", 3, "runs of each scenario on each system")
	flags.Float64Var(&options.Scale, "scale", 1, "factor on the scenarios' sizes, counts and durations")
	flags.Var((*duration)(&options.Warmup), "warmup", "how long Kafka takes traffic before it is measured")
	flags.StringVar(&options.Dir, "out", "", "`directory` for the results (default: bench-results/TIME)")
	flags.StringVar(&options.DataDir, "data-dir", "", "`directory` on the disk to measure (default: that of --out)")
	flags.BoolVar(&strict, "strict", false, strictHelp)
	flags.AddFlagSet(workload)
	return cmd
}

func workloadFlags(w *suite.Workload) *pflag.FlagSet {
	*w = suite.Workload{RecordSize: 1 << 10, Size: 1536 << 20, Duration: 30 * time.Second}
	flags := pflag.NewFlagSet("workload", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.IntVar(&w.Partitions, "partitions", 24, "custom: partitions")
	flags.IntVar(&w.Replicas, "replicas", 3, "custom: replicas")
	flags.IntVar(&w.Producers, "producers", 1, "custom: producers")
	flags.IntVar(&w.Consumers, "consumers", 1, "custom: consumers, which each read every record")
	flags.Var(size[int]{&w.RecordSize}, "record-size", "custom: size of a record")
	flags.Float64Var(&w.Compressibility, "compressibility", 0, "custom: share of a record, from 0 to 1, that zstd can save")
	flags.Var(size[int]{&w.BatchSize}, "batch-size", "custom: fill a batch of this size for one partition at a time (default: go round record by record)")
	flags.Var((*duration)(&w.Linger), "linger", "custom: how long a batch waits for more records")
	flags.Float64Var(&w.Rate, "rate", 0, "custom: `records` a second (default: as many as the cluster takes)")
	flags.StringVar(&w.Acks, "acks", "all", "custom: all, 1 or 0")
	flags.Var(size[int64]{&w.Size}, "size", "custom: end after writing this much")
	flags.Var((*duration)(&w.Duration), "duration", "custom: end after this long")
	return flags
}

// size and duration are flags that read values as the ebb command does.
type size[T int | int64] struct{ bytes *T }

func (s size[T]) Type() string { return "size" }

func (s size[T]) String() string {
	if *s.bytes == 0 {
		return ""
	}
	return units.Size(int64(*s.bytes))
}

func (s size[T]) Set(text string) error {
	bytes, err := units.ParseSize(text)
	*s.bytes = T(bytes)
	return err
}

type duration time.Duration

func (d *duration) Type() string   { return "duration" }
func (d *duration) String() string { return units.Duration(time.Duration(*d)) }

func (d *duration) Set(text string) error {
	parsed, err := units.ParseDuration(text)
	*d = duration(parsed)
	return err
}
