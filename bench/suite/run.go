package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/bench/internal/kafkapeer"
	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/internal/scenario"
	"github.com/ebb/ebb/bench/testbed"
)

// ErrFailed marks a run in which a scenario lost a record or did not finish.
// The other scenarios were still run, and all were saved.
var ErrFailed = errors.New("failed runs")

// Run measures the scenarios and saves the results in Dir, after each run, so
// that an interruption keeps what was finished. It removes the clusters' data
// however it ends. Report shows the results.
func Run(ctx context.Context, options Options) (err error) {
	plan, err := options.plan()
	if err != nil {
		return err
	}
	lab := &scenario.Lab{KafkaLibs: options.KafkaLibs, Brokers: options.Brokers, Scale: options.Scale, Warmup: options.Warmup, Progress: options.Progress}
	run := &result.Run{Format: result.Format, Started: time.Now(), Scale: options.Scale, Setup: machine()}
	run.Setup["runs"] = fmt.Sprint(options.Runs)
	if slices.Contains(options.Scenarios, scenario.CustomName) {
		lab.Custom, err = options.Workload.custom(len(options.Brokers) > 0)
		if err != nil {
			return err
		}
		run.Setup["custom workload"] = strings.Trim(fmt.Sprintf("%+v", options.Workload), "{}")
	}
	if _, err := os.Stat(filepath.Join(options.Dir, result.File)); err == nil {
		return invalid("%s already holds results; choose another directory", options.Dir)
	}
	if options.PreviousBinary != "" {
		if !uses(plan, result.Previous) {
			return invalid("nothing here would run --ebb-previous; name scenarios of the group compare, and --systems ebb,ebb-previous")
		}
		if run.Setup[string(result.Previous)], err = firstLine(ctx, options.PreviousBinary, "version"); err != nil {
			return invalid("--ebb-previous: %w", err)
		}
	}
	if uses(plan, result.Kafka, result.KafkaSync) {
		if run.Setup["kafka"], err = kafkapeer.Version(options.KafkaLibs); err != nil {
			return invalid("%w", err)
		}
		if run.Setup["java"], err = firstLine(ctx, "java", "-version"); err != nil {
			return err
		}
		run.Setup["kafka's settings"], run.Setup["java's flags"] = strings.ReplaceAll(kafkapeer.Overrides, "\n", " "), kafkapeer.JavaFlags
		run.Setup["kafka's warm-up"] = options.Warmup.String()
	}
	lab.Dir, err = scratch(options.Dir, cmp.Or(options.DataDir, options.Dir))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.StopKafka(), os.RemoveAll(lab.Dir)) }()
	if uses(plan, result.Ebb) {
		lab.Binary, err = findEbb(ctx, options.Binary, lab.Dir, options.Progress)
		if err != nil {
			return err
		}
		if run.Setup["ebb"], err = firstLine(ctx, lab.Binary, "version"); err != nil {
			return err
		}
	}
	lab.PreviousBinary = options.PreviousBinary
	if uses(plan, result.Previous) && lab.PreviousBinary == "" {
		fmt.Fprintln(options.Progress, "building the last release")
		lab.PreviousBinary, err = testbed.BuildPrevious(ctx, lab.Dir)
		if err != nil {
			return fmt.Errorf("%w, or name a program with --ebb-previous", err)
		}
		run.Setup[string(result.Previous)] = "commit " + testbed.Previous
	}
	return measure(ctx, options, plan, lab, run)
}

func uses(plan []scenario.Scenario, systems ...result.System) bool {
	return slices.ContainsFunc(plan, func(s scenario.Scenario) bool {
		return slices.ContainsFunc(s.Systems, func(system result.System) bool { return slices.Contains(systems, system) })
	})
}

func scratch(results, data string) (string, error) {
	data, err := filepath.Abs(data)
	err = errors.Join(err, os.MkdirAll(results, 0o755), os.MkdirAll(data, 0o755))
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(data, "data-")
}

func measure(ctx context.Context, options Options, plan []scenario.Scenario, lab *scenario.Lab, run *result.Run) error {
	var failed int
	for i, s := range plan {
		if !uses(plan[i:], result.Kafka, result.KafkaSync) {
			if err := lab.StopKafka(); err != nil {
				return err
			}
		}
		run.Scenarios = append(run.Scenarios, result.Scenario{Name: s.Name, Title: s.Title, Targets: s.Targets})
		// The systems take turns, so that a slow spell of the machine hits all alike.
		for turn, system := range slices.Repeat(s.Systems, options.Runs) {
			fmt.Fprintf(options.Progress, "[%d/%d] %s on %s, run %d of %d\n", i+1, len(plan), s.Name, system, turn/len(s.Systems)+1, options.Runs)
			began := time.Now()
			sample := lab.Run(ctx, s, system)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			var figures []string
			for _, v := range sample.Values {
				figures = append(figures, v.String())
			}
			if sample.Error != "" {
				failed++
				figures = []string{"FAILED: " + sample.Error}
			}
			fmt.Fprintf(options.Progress, "  after %v: %s\n", time.Since(began).Round(time.Second), strings.Join(figures, "; "))
			run.Scenarios[i].Samples = append(run.Scenarios[i].Samples, sample)
			if err := run.Save(options.Dir); err != nil {
				return err
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%w: %d", ErrFailed, failed)
	}
	return nil
}

func machine() map[string]string {
	setup := map[string]string{"machine": fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU()), "go": runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "github.com/twmb/franz-go" {
				setup["franz-go"] = module.Version
			}
		}
	}
	return setup
}

func firstLine(ctx context.Context, program string, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("asking %s for its version: %w", program, err)
	}
	line, _, _ := strings.Cut(string(output), "\n")
	return line, nil
}
