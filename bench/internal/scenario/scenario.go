// Package scenario holds the benchmarks: what each does to a system, what it
// measures, and the targets that ebb is held to. Unless a scenario says
// otherwise it has three nodes (four for a drain), 24 partitions, three
// replicas, acks=all and incompressible 1 KiB records. Every one reads its
// records back, and fails on a fault in their history.
package scenario

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/internal/spell"
)

// Scenario is one benchmark.
type Scenario struct {
	Name, Group, Title string
	// Systems are those that it can be run on.
	Systems []result.System
	Targets []result.Target
	run     func(*trial)
}

// The metrics that several files share.
const (
	writeSpeed   = "write speed"
	drainSpeed   = "drain speed"
	drainTime    = "drain time"
	plainSpeed   = "plain writers' speed"
	cpuPerGiB    = "brokers' CPU"
	resident     = "largest resident set"
	restartTime  = "restart to first ack"
	p99Before    = "p99 before"
	p99During    = "p99 during"
	slowest      = "slowest write"
	clientErrors = "client errors"
	lost         = "records lost"
)

// All lists the scenarios in the order in which they run.
func All() []Scenario {
	return slices.Concat(
		group("compare", nil, slices.Concat(writeScenarios(), comparedScenarios(), streamScenarios(), tailScenarios(), transactionScenarios())),
		group("drain", []result.System{result.Ebb}, slices.Concat(drainScenarios(), estimateScenarios(), steeringScenarios())),
		group("clients", []result.System{result.Ebb}, slices.Concat(fetchScenarios(), quotaScenarios())),
		group("faults", []result.System{result.Ebb}, faultScenarios()),
		group("growth", []result.System{result.Ebb}, growthScenarios()),
		group("shared", []result.System{result.Ebb}, sharedScenarios()),
		group(CustomName, anySystem(), []Scenario{{Name: CustomName, Title: "The workload that the flags describe.", run: custom}}),
	)
}

func anySystem() []result.System {
	return []result.System{result.Ebb, result.Previous, result.Kafka, result.KafkaSync, result.External}
}

func group(name string, systems []result.System, scenarios []Scenario) []Scenario {
	for i := range scenarios {
		scenarios[i].Group, scenarios[i].Systems = name, append(scenarios[i].Systems, systems...)
	}
	return scenarios
}

// Select returns the scenarios that have one of the names, or whose group has.
func Select(names []string) ([]Scenario, error) {
	var known []string
	for _, s := range All() {
		known = append(known, s.Name, s.Group)
	}
	for _, name := range names {
		if slices.Contains(known, name) {
			continue
		}
		if closest, near := spell.Closest(name, known); near {
			return nil, fmt.Errorf("there is no scenario %q; did you mean %s?", name, closest)
		}
		return nil, fmt.Errorf("there is no scenario %q; `ebb-bench list` shows them", name)
	}
	return slices.DeleteFunc(All(), func(s Scenario) bool {
		return !slices.Contains(names, s.Name) && !slices.Contains(names, s.Group)
	}), nil
}

func atLeastTimes(metric string, factor float64, system result.System) result.Target {
	return result.Target{Metric: metric, AtLeast: true, Factor: factor, System: system}
}

func atMostTimes(metric string, factor float64, system result.System) result.Target {
	return result.Target{Metric: metric, Factor: factor, System: system}
}

func atLeast(metric string, bound float64, unit string) result.Target {
	return result.Target{Metric: metric, AtLeast: true, Plus: bound, Unit: unit}
}

func atMost(metric string, bound float64, unit string) result.Target {
	return result.Target{Metric: metric, Plus: bound, Unit: unit}
}
