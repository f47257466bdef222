package flags

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/internal/units"
)

// fill returns the values that a small command ends up with, or its error.
func fill(t *testing.T, file string, args ...string) string {
	t.Helper()
	var (
		rack, rate, within string
		join               []string
		disk               int64
		wait, detach       bool
	)
	root, cmd, other := &cobra.Command{Use: "ebb"}, &cobra.Command{Use: "serve"}, &cobra.Command{Use: "status"}
	root.AddCommand(cmd, other)
	other.Flags().String("brokers", "", "")
	set := cmd.Flags()
	set.StringVar(&rack, "rack", "none", "")
	set.StringVar(&rate, "rate", "", "")
	set.StringVar(&within, "within", "", "")
	set.Var(List(&join, "", Text), "join", "")
	set.Var(Value(&disk, "", "1KB", units.ParseSize), "max-disk", "")
	set.BoolVar(&wait, "wait", false, "")
	set.BoolVar(&detach, "detach", false, "")
	path := filepath.Join(t.TempDir(), "ebb.yaml")
	set.String(Config, path, "")
	TypedOnly(set, "detach")
	Rivals(set, "rate", "within")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := cmd.ParseFlags(args); err != nil {
		return Explain(cmd, err).Error()
	}
	warnings, err := Fill(cmd)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("rack=%s join=%v disk=%d wait=%v detach=%v rate=%s within=%s %v", rack, join, disk, wait, detach, rate, within, warnings)
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestRank(t *testing.T) {
	const file = "rack: file\njoin: [f1, f2]\nrate: 1MB\n"
	expect(t, fill(t, ""), "rack=none join=[] disk=1000 ")
	expect(t, fill(t, file), "rack=file join=[f1 f2] ")
	t.Setenv("EBB_RACK", "env")
	t.Setenv("EBB_JOIN", "e1, e2")
	t.Setenv("EBB_MAX_DISK", "2 KiB")
	expect(t, fill(t, file), "rack=env join=[e1 e2] disk=2048 ")
	expect(t, fill(t, file, "--rack=flag", "--join=a", "--join=b,c"), "rack=flag join=[a b c] ")
	expect(t, fill(t, file, "--within=1h"), "rate= within=1h")
	expect(t, fill(t, "", "--within=1h", "--rate=1MB"), "exclude each other")
	t.Setenv("EBB_MAX_DISK", "lots")
	expect(t, fill(t, ""), `EBB_MAX_DISK: "lots" is not a size`)
}

func TestTypedOnly(t *testing.T) {
	expect(t, fill(t, "", "--detach"), "detach=true")
	expect(t, fill(t, "detach: true"), "give --detach on the command line")
	t.Setenv("EBB_DETACH", "true")
	expect(t, fill(t, ""), "detach=false rate= within= [EBB_DETACH is ignored")
}

func TestFile(t *testing.T) {
	for file, want := range map[string]string{
		"\ufeffrack: a\r\nwait: yes\r\n":              "rack=a join=[] disk=1000 wait=true",
		"\xff\xfer\x00a\x00c\x00k\x00:\x00 \x00a\x00": "rack=a ",
		"# nothing\n":           "rack=none",
		"---\nrack: 007\n---\n": "rack=007 ",
		"rack: no\nmax-disk:\nbrokers: elsewhere:9092": "rack=no join=[] disk=1000 ",
		"join:\n  - a:1\n  - b:2, c:3\n":               "join=[a:1 b:2 c:3]",
		"rack: &r a\nrate: *r":                         "rate=a ",
		"\nmax_disk: 1":                                `line 2: unknown key "max_disk"; did you mean max-disk?`,
		"session-timeout: 5s":                          "ebb config set",
		"rack: a\nrack: b":                             "line 2: rack is set twice",
		"rack: [a, b]":                                 "takes one value",
		"rack:\n  name: a":                             "line 1: rack: expected a value",
		"rack=a":                                       "expected `key: value`",
		"join:\n\t- a":                                 "indent with spaces",
		"wait: maybe":                                  "neither true nor false",
		"max-disk: 1,5GB":                              "line 1: max-disk: \"1,5GB\" is not a size",
		"config: other.yaml":                           "cannot be set in a file",
		"rate: 1MB\nwithin: 1h":                        "exclude each other",
	} {
		expect(t, fill(t, file), want)
	}
	expect(t, fill(t, "", "--rakc=a"), "did you mean --rack?")
	expect(t, fill(t, "", "--config=retention.ms=5"), "-c KEY=VALUE")
}
