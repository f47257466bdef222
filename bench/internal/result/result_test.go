package result

import (
	"strings"
	"testing"
)

func samples(system System, metric string, values ...float64) (all []Sample) {
	for _, v := range values {
		all = append(all, Sample{System: system, Values: []Value{{metric, v, "ms"}}})
	}
	return all
}

func scenario() Scenario {
	s := Scenario{Name: "latency", Samples: samples(Ebb, "p99", 9, 30, 10)}
	s.Samples = append(s.Samples, samples(Ebb, "p99 before", 3)...)
	s.Samples = append(s.Samples, samples(Kafka, "p99", 40, 60)...)
	s.Samples = append(s.Samples, Sample{System: Kafka, Values: []Value{{"p99", 9000, "ms"}}, Error: "lost\x1b[2J <b>\nlogs"})
	return s
}

func TestJudge(t *testing.T) {
	for text, tc := range map[string]struct {
		target Target
		want   Verdict
	}{
		"p99 at most 1/5 of kafka":         {Target{Factor: 1. / 5, System: Kafka}, Verdict{Met, 10, 50, "ms"}},
		"p99 at most 1/10 of kafka":        {Target{Factor: 1. / 10, System: Kafka}, Verdict{Missed, 10, 50, "ms"}},
		"p99 at least 1/1.5 of kafka":      {Target{AtLeast: true, Factor: 1 / 1.5, System: Kafka}, Verdict{Missed, 10, 50, "ms"}},
		"p99 at most 2x p99 before + 5 ms": {Target{Factor: 2, Of: "p99 before", Plus: 5, Unit: "ms"}, Verdict{Met, 10, 3, "ms"}},
		"p99 at most 20 ms":                {Target{Plus: 20, Unit: "ms"}, Verdict{Missed, 30, 20, "ms"}},
		"p99 at least 10":                  {Target{AtLeast: true, Plus: 10}, Verdict{Missed, 9, 10, "ms"}},
		"p99 at most 0.9x kafka-sync":      {Target{Factor: 0.9, System: KafkaSync}, Verdict{Outcome: NotMeasured}},
	} {
		tc.target.Metric = "p99"
		if got := scenario().Judge(tc.target); got != tc.want || tc.target.String() != text {
			t.Errorf("%s: got %+v for %q, want %+v", text, got, tc.target, tc.want)
		}
	}
}

func TestOneFailedRunFailsEveryTarget(t *testing.T) {
	s := scenario()
	s.Samples = append(s.Samples, Sample{System: Ebb, Error: "1 lost"})
	if got := s.Judge(Target{Metric: "p99", Plus: 1000}).Outcome; got != Failed {
		t.Errorf("the outcome is %q", got)
	}
}

func TestASavedRunReportsTheSame(t *testing.T) {
	s := scenario()
	s.Targets = []Target{{Metric: "p99", Factor: 0.1, System: Kafka}}
	dir := t.TempDir()
	if err := (&Run{Format: Format, Scale: 0.5, Scenarios: []Scenario{s}}).Save(dir); err != nil {
		t.Fatal(err)
	}
	run, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	got := run.Markdown()
	for _, want := range []string{
		"scaled by 0.5",
		"| p99            | 10 ms (9-30) | 50 ms (40-60) |",
		"| p99 at most 1/10 of kafka | 10 ms | 50 ms   | 0.2x  | MISSED  |",
		"FAILED on kafka: lost [2J \\<b>\n\n",
		"0 met, 1 missed",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestLoadRefuses(t *testing.T) {
	for want, run := range map[string]Run{
		"has format 2": {Format: 2},
		"not the name": {Format: Format, Scenarios: []Scenario{{Name: "../up"}}},
	} {
		dir := t.TempDir()
		if err := run.Save(dir); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
