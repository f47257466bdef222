// Package result holds what a benchmark run measured, saves and loads it, and
// judges it against the targets that were saved with it. It measures nothing.
package result

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// Format is the version of the saved document.
const Format = 1

// File is the document's name in a results directory.
const File = "results.json"

// System is what a scenario is run against.
type System string

// The systems.
const (
	Ebb       System = "ebb"
	Previous  System = "ebb-previous" // an older ebb, by default the last release
	Kafka     System = "kafka"
	KafkaSync System = "kafka-sync" // syncs before it acknowledges, as ebb does
	External  System = "external"   // a cluster that the harness did not start
)

// Run is everything that one invocation measured.
type Run struct {
	Format  int       `json:"format"`
	Started time.Time `json:"started"`
	// Scale is the factor on the scenarios' sizes and durations.
	Scale float64 `json:"scale"`
	// Setup has the versions, the machine and the settings.
	Setup     map[string]string `json:"setup"`
	Scenarios []Scenario        `json:"scenarios"`
}

// Scenario is one experiment, with its targets and its samples so far.
type Scenario struct {
	Name    string   `json:"name"`
	Title   string   `json:"title"`
	Targets []Target `json:"targets"`
	Samples []Sample `json:"samples"`
}

// Sample is one run of a scenario on one system.
type Sample struct {
	System   System    `json:"system"`
	Values   []Value   `json:"values"`
	Timeline *Timeline `json:"timeline,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	// Error, if set, is why the run failed. Its values then count for nothing.
	Error string `json:"error,omitempty"`
}

// Value is one measured figure.
type Value struct {
	Metric string  `json:"metric"`
	Value  float64 `json:"value"`
	Unit   string  `json:"unit"`
}

// Timeline is produce latency over time, around an event such as a drain.
type Timeline struct {
	SlotSeconds float64 `json:"slot_seconds"`
	// SlowestMillis has the worst latency of the records due in each slot.
	SlowestMillis []float64 `json:"slowest_ms"`
	// The event's start and end are in seconds from the first slot.
	Event string  `json:"event"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
}

// Save writes the run into dir, in place of an earlier state of it.
func (r *Run) Save(dir string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	path := filepath.Join(dir, File)
	if err := os.WriteFile(path+".new", append(text, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// A scenario's name becomes the name of its plots.
var plainName = regexp.MustCompile(`^[a-z0-9-]+$`)

// Load reads the run that is saved in dir.
func Load(dir string) (*Run, error) {
	path := filepath.Join(dir, File)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("no saved results: %w", err)
	}
	var r Run
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if r.Format != Format {
		return nil, fmt.Errorf("%s has format %d, and this version reads format %d", path, r.Format, Format)
	}
	for _, s := range r.Scenarios {
		if !plainName.MatchString(s.Name) {
			return nil, fmt.Errorf("%s: %q is not the name of a scenario", path, s.Name)
		}
	}
	return &r, nil
}

// Systems lists those that have samples, in the order in which they first ran.
func (s Scenario) Systems() (systems []System) {
	for _, sample := range s.Samples {
		if !slices.Contains(systems, sample.System) {
			systems = append(systems, sample.System)
		}
	}
	return systems
}

// Figure is a metric over the runs that did not fail.
type Figure struct {
	Median, Min, Max float64
	Unit             string
	Runs             int
}

// Figure sums up a metric. It has no Runs if the metric was not measured.
func (s Scenario) Figure(system System, metric string) (f Figure) {
	var all []float64
	for _, sample := range s.Samples {
		for _, v := range sample.Values {
			if sample.System == system && sample.Error == "" && v.Metric == metric {
				all, f.Unit = append(all, v.Value), v.Unit
			}
		}
	}
	if n := len(all); n > 0 {
		slices.Sort(all)
		f.Median, f.Min, f.Max, f.Runs = (all[(n-1)/2]+all[n/2])/2, all[0], all[n-1], n
	}
	return f
}

// IsKafka reports whether the system is an Apache Kafka that the harness starts.
func (s System) IsKafka() bool { return s == Kafka || s == KafkaSync }
