package suite

import (
	"io"
	"math"
	"net"
	"slices"
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/internal/scenario"
	"github.com/ebb/ebb/bench/workload"
)

// Options steer Run.
type Options struct {
	// Scenarios are names of scenarios or of their groups. None means every
	// one that the systems can run, but for "custom".
	Scenarios []string
	// Systems are "ebb", "ebb-previous", "kafka" and "kafka-sync". The default is ebb, and with KafkaLibs both Kafkas.
	// With KafkaLibs or PreviousBinary it also has "ebb-previous", in the scenarios whose targets name it.
	Systems []string
	// Brokers, in place of Systems, are addresses of a cluster that is running.
	Brokers []string
	// Binary is the ebb program. If empty, it is built from the source in the working directory.
	Binary string
	// PreviousBinary is the program of "ebb-previous". If empty, the last release is built from the repository's history.
	PreviousBinary string
	// KafkaLibs is a folder with Kafka's jars.
	KafkaLibs string
	Runs      int
	// Scale multiplies the scenarios' sizes, counts and durations.
	Scale float64
	// Warmup is how long Kafka takes traffic before it is measured.
	Warmup time.Duration
	// Workload is what the scenario "custom" runs.
	Workload Workload
	// Dir gets the results. DataDir takes the clusters' data, and defaults to Dir.
	Dir, DataDir string
	// Progress gets a line for each step.
	Progress io.Writer
}

// Workload is a load of the user's own.
type Workload struct {
	Partitions, Replicas int
	Producers, Consumers int
	RecordSize           int
	// Compressibility is the share of each record, from 0 to 1, that is zeros.
	// Above 0, the producers compress with zstd.
	Compressibility float64
	// BatchSize, if not 0, is filled for one partition before the next.
	// Otherwise records go round the partitions one by one.
	BatchSize int
	Linger    time.Duration
	// Rate is in records a second, and 0 for as many as the cluster takes.
	Rate float64
	// Acks is "all", "1" or "0".
	Acks string
	// The load ends after Size bytes or after Duration, whichever is first.
	Size     int64
	Duration time.Duration
}

func (w Workload) custom(external bool) (scenario.Custom, error) {
	if w.Partitions < 1 || w.Replicas < 1 || w.Producers < 1 || w.RecordSize < 1 || w.Size < 1 || w.Duration <= 0 || w.Consumers < 0 {
		return scenario.Custom{}, invalid("partitions, replicas, producers, record size, size and duration must be above 0, and consumers not below")
	}
	if w.Replicas > 3 && !external {
		return scenario.Custom{}, invalid("the harness starts three nodes, which cannot hold %d replicas", w.Replicas)
	}
	writes := workload.Writes{Producers: w.Producers, RecordSize: w.RecordSize, Rate: w.Rate, Records: max(1, w.Size/int64(w.RecordSize)),
		Compressible: w.Compressibility, BatchBytes: w.BatchSize, Linger: w.Linger, Acks: workload.Acks(w.Acks)}
	if err := writes.Validate(); err != nil {
		return scenario.Custom{}, invalid("%w", err)
	}
	if writes.Records >= math.MaxUint32 {
		return scenario.Custom{}, invalid("%d records are more than the checker can number", writes.Records)
	}
	return scenario.Custom{Partitions: w.Partitions, Replicas: w.Replicas, Writes: writes, Consumers: w.Consumers, Duration: w.Duration}, nil
}

func (o Options) systems() ([]result.System, error) {
	own := []result.System{result.Ebb, result.Previous, result.Kafka, result.KafkaSync}
	for _, address := range o.Brokers {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, invalid("a broker is written HOST:PORT: %w", err)
		}
	}
	switch {
	case len(o.Brokers) > 0 && len(o.Systems) > 0:
		return nil, invalid("name either systems to start or the brokers of a running cluster, not both")
	case len(o.Brokers) > 0:
		return []result.System{result.External}, nil
	case len(o.Systems) == 0 && o.KafkaLibs != "":
		return own, nil
	case len(o.Systems) == 0 && o.PreviousBinary != "":
		return []result.System{result.Ebb, result.Previous}, nil
	case len(o.Systems) == 0:
		return []result.System{result.Ebb}, nil
	}
	for _, name := range o.Systems {
		if !slices.Contains(own, result.System(name)) {
			return nil, invalid("there is no system %q; there are %v, and --brokers for a running cluster", name, own)
		}
		if result.System(name).IsKafka() && o.KafkaLibs == "" {
			return nil, invalid("%s needs --kafka-libs, the folder of Kafka's jars, which interop/kafka/fetch.sh fills", name)
		}
	}
	return slices.DeleteFunc(own, func(s result.System) bool { return !slices.Contains(o.Systems, string(s)) }), nil
}

// plan returns the scenarios to run, each with only the systems to run it on.
func (o Options) plan() ([]scenario.Scenario, error) {
	if o.Runs < 1 || !(o.Scale > 0 && o.Scale <= 1000) {
		return nil, invalid("runs (%d) must be at least 1, and the scale (%v) above 0 and at most 1000", o.Runs, o.Scale)
	}
	systems, err := o.systems()
	if err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(scenario.All(), func(s scenario.Scenario) bool { return s.Name == scenario.CustomName })
	if len(o.Scenarios) > 0 {
		chosen, err = scenario.Select(o.Scenarios)
		if err != nil {
			return nil, invalid("%w", err)
		}
	}
	var plan []scenario.Scenario
	for _, s := range chosen {
		able := slices.DeleteFunc(slices.Clone(systems), func(system result.System) bool { return !slices.Contains(s.Systems, system) })
		namesPrevious := slices.ContainsFunc(s.Targets, func(t result.Target) bool { return t.System == result.Previous })
		if len(o.Systems) == 0 && !namesPrevious {
			able = slices.DeleteFunc(able, func(system result.System) bool { return system == result.Previous })
		}
		if len(able) > 0 {
			s.Systems = able
			plan = append(plan, s)
		} else if slices.Contains(o.Scenarios, s.Name) {
			return nil, invalid("%s runs on %v, not on %v", s.Name, s.Systems, systems)
		}
	}
	if len(plan) == 0 {
		return nil, invalid("none of %v runs on %v", o.Scenarios, systems)
	}
	return plan, nil
}
