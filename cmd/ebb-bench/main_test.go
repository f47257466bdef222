package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func call(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = execute(t.Context(), args, &out, &errs)
	return code, out.String(), errs.String()
}

func TestWrongUsageStartsNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, want := range map[string]string{
		"run blk":                               "did you mean bulk?",
		"run --systems kafka":                   "fetch.sh",
		"run --systems pulsar":                  `no system "pulsar"`,
		"run --kafka-libs .":                    "has no kafka_2.13",
		"run --systems ebb -b 127.0.0.1:1":      "not both",
		"run crash -b 127.0.0.1:1":              "crash runs on [ebb]",
		"run faults -b 127.0.0.1:1":             "none of [faults]",
		"run drain-idle --ebb-previous nope":    "--ebb-previous: asking nope",
		"run restart --ebb-previous nope":       "nothing here would run --ebb-previous",
		"run --runs 0":                          "runs (0)",
		"run --scale NaN":                       "scale (NaN)",
		"run bulk --partitions 3":               "--partitions describes the scenario custom",
		"run --record-size 8":                   "8 bytes does not fit",
		"run --record-size 2kb --batch-size 1k": "2000 bytes does not fit",
		"run --acks 2":                          "acks must be",
		"run --replicas 5":                      "cannot hold 5",
		"run --compressibility 50":              "from 0 to 1",
		"run --warmup 5":                        "--warmup",
		"chaos --faults kill,meteor":            `no fault "meteor"`,
		"report":                                "at least 1 arg",
	} {
		if code, _, stderr := call(t, strings.Fields(line)...); code != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d with %q, want 2 with %q", line, code, stderr, want)
		}
	}
	if left, _ := os.ReadDir("."); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}

func TestListShowsTargets(t *testing.T) {
	if code, stdout, _ := call(t, "list"); code != 0 || !strings.Contains(stdout, "write speed at least 1.3x kafka-sync") {
		t.Errorf("exit %d with\n%s", code, stdout)
	}
}

const saved = `{"format": 1, "scale": 1, "scenarios": [{"name": "drain-paced",
 "targets": [{"metric": "p99", "factor": 0.05, "system": "kafka"}],
 "samples": [
  {"system": "ebb", "values": [{"metric": "p99", "value": 20, "unit": "ms"}],
   "timeline": {"slot_seconds": 0.1, "slowest_ms": [1, 0, 20], "event": "<drain>", "start": 0.1, "end": 0.3}},
  {"system": "kafka", "values": [{"metric": "p99", "value": 200, "unit": "ms"}]}]}]}`

func TestReport(t *testing.T) {
	dir := t.TempDir()
	if code, _, stderr := call(t, "report", dir); code != 1 || !strings.Contains(stderr, "no saved results") {
		t.Errorf("an empty directory gives exit %d with %q", code, stderr)
	}
	if err := os.WriteFile(filepath.Join(dir, "results.json"), []byte(saved), 0o644); err != nil {
		t.Fatal(err)
	}
	if code, stdout, _ := call(t, "report", dir); code != 0 || !strings.Contains(stdout, "| 0.1x  | MISSED") {
		t.Errorf("exit %d with\n%s", code, stdout)
	}
	files := map[string]string{"drain-paced-latency.svg": "&lt;drain&gt;", "drain-paced.svg": "kafka: 200 ms", "report.md": "(drain-paced.svg)"}
	for file, want := range files {
		if text, err := os.ReadFile(filepath.Join(dir, file)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q (%v)", file, want, err)
		}
	}
	if code, _, _ := call(t, "report", "--strict", dir); code != 3 {
		t.Errorf("a missed target gives exit %d with --strict", code)
	}
	if code, _, stderr := call(t, "run", "--out", dir); code != 2 || !strings.Contains(stderr, "already holds results") {
		t.Errorf("a second run into one directory gives exit %d with %q", code, stderr)
	}
}
