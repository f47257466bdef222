package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var breakRules = flag.Bool("break", false, "build the simulation with each rule broken, and run -seeds of those that bear on it")

// breach is an edit that breaks one rule. The file is named from the root of the repository.
type breach struct{ name, file, old, new string }

// groupBreaches show in the seeds that have a consumer group.
func groupBreaches() []breach {
	const dir = "broker/internal/coordinator/consumer/"
	return []breach{
		{"a partition is given out before it is dropped", dir + "partitions.go", "r == nil || r[p]", "r == nil && r[p]"},
		{"an assignment is shown before it is stored", dir + "../group/consumers.go", "news && m.out", "news && false && m.out"},
		{"a lost answer fences its member", dir + "heartbeat.go", "shown != mem.confirmed ||", "shown > 0 ||"},
		{"a successor forgets who holds what", dir + "load.go", "g.holders[p] = mem\n\t\t\tcontinue", "continue"},
		{"a move raises the epoch", dir + "load.go", "newest > epochs.Assignment", "newest >= epochs.Assignment"},
		{"a commit needs the latest epoch", dir + "commit.go", "case from.Epoch > mem.epoch:", "default:"},
	}
}

// breaches show in the seeds that have transactions.
func breaches() []breach {
	const (
		machine   = "broker/internal/coordinator/txn/machine.go"
		requests  = "broker/internal/coordinator/txn/requests.go"
		check     = "internal/logstate/check.go"
		pass      = "internal/compaction/pass.go"
		following = "replication/protocol/following.go"
		stateFile = "internal/logstate/logstate.go"
	)
	return []breach{
		{"markers leave before the decision is committed", machine, "m.deciding = append(m.deciding, t)", "m.order(t)"},
		{
			"a successor does not send the markers again", machine,
			"if t.prepared() {\n\t\t\tm.order(t)", "if t.prepared() { m.Marked(now, Order{ID: id, Marker: record.Marker{Serial: t.serial}})",
		},
		{"an added partition is not stored", requests, "m.change(t)\n\treturn Admission{", "return Admission{"},
		{"a late marker is written", check, "!byOperator && !serial.After(p.serial)", "!byOperator && false"},
		{"a marker is left out where nothing is open", check, "!serial.After(p.serial)", "(!serial.After(p.serial) || !p.open && p.marked())"},
		{"a first batch needs no admission", check, "return ErrNotAdmitted", "return nil"},
		{"a batch is taken after its marker", check, "case !admitted.After(p.serial):", "case false:"},
		{"a copy learns no transactions below its checkpoint", stateFile, "(c.Start, nil)", "(max(c.Start, c.ProducersAt), nil)"},
		{"compaction learns keys from aborted records", pass, "b.Control() || aborted", "b.Control()"},
		{"compaction keeps aborted records", pass, "!standing.Aborted && p.keep(r)", "p.keep(r)"},
		// The storage engine decides where a pass ends, so this one can be broken only in its stand-in.
		{"compaction passes an open transaction", "broker/internal/sim/compaction_test.go", "l.stable(), l.durable", "l.durable"},
		{"a marker goes before its batches", pass, "p.unended[b.ProducerID()] || ", ""},
		{"a marker expires while a replica is away", pass, "if needed {\n\t\treturn b\n\t}", "if needed { return b } else { return nil }"},
		{"a follower serves without the quorum", following, ", !r.set.Vouched(since, FollowFor):", ":"},
		{"a follower serves outside the in-sync set", following, " && r.part.ISR.Has(r.self())", ""},
		{"a follower serves what is not committed", following, "return f.r.offsets(f.r.log.Bounds()), nil",
			"b := f.r.log.Bounds(); b.Committed = b.End; return f.r.offsets(b), nil"},
		{"a follower serves an open transaction", following, "return f.r.offsets(f.r.log.Bounds()), nil",
			"b := f.r.log.Bounds(); b.Stable = b.Committed; return f.r.offsets(b), nil"},
		{"a reader outlasts its following", following, "if f.r.following != f {", "if false {"},
	}
}

// TestBrokenRules shows that the checks can fail. Without -break it only sees to it that each edit still fits its file.
func TestBrokenRules(t *testing.T) {
	for _, b := range slices.Concat(breaches(), groupBreaches()) {
		first := 1
		if slices.Contains(groupBreaches(), b) {
			first = 3
		}
		t.Run(b.name, func(t *testing.T) {
			overlay := b.overlay(t)
			if *breakRules {
				expectViolation(t, overlay, first)
			}
		})
	}
}

// overlay returns the file that has the go command build with the edit.
func (b breach) overlay(t *testing.T) string {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	original, err := filepath.Abs(filepath.Join("../../..", b.file))
	must(err)
	source, err := os.ReadFile(original)
	must(err)
	if n := strings.Count(string(source), b.old); n != 1 {
		t.Fatalf("%s has %q %d times, and not once: bring the edit up to date", b.file, b.old, n)
	}
	dir := t.TempDir()
	edited, overlay := filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json")
	must(os.WriteFile(edited, []byte(strings.Replace(string(source), b.old, b.new, 1)), 0o600))
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: edited}})
	must(err)
	must(os.WriteFile(overlay, replacements, 0o600))
	return overlay
}

// expectViolation wants a check to fail. A panic or a build that fails does not count.
func expectViolation(t *testing.T, overlay string, firstSeed int) {
	run := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-timeout=0", "-run=Seeds", ".",
		fmt.Sprint("-first=", firstSeed), fmt.Sprint("-stride=", transactEvery), fmt.Sprint("-seeds=", *seedCount), fmt.Sprint("-keep-going=", *keepGoing))
	output, _ := run.CombinedOutput() // It is meant to fail, and the output says how.
	violations := regexp.MustCompile(`seed \d+ at \S+ not true that .*`).FindAll(output, -1)
	if len(violations) == 0 {
		t.Fatalf("no check has noticed:\n%s", output)
	}
	t.Logf("%s; %s", regexp.MustCompile(`\d+ seeds from \d+, \d+ failed`).Find(output), violations[0])
}
