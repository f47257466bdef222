package main

import (
	"bufio"
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
)

func TestEveryHelpHasAnExample(t *testing.T) {
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no summary, or no example of itself", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(new(app).rootCommand())
}

func TestTimesOfDay(t *testing.T) {
	now := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	for in, want := range map[string]time.Duration{"now": 0, "13:00": time.Hour, "11:00": 23 * time.Hour} {
		if got, err := parseStart(in, now); err != nil || got.Sub(now) != want {
			t.Errorf("parseStart(%q) = %v, %v", in, got, err)
		}
	}
	for in, want := range map[string]client.Position{
		"Beginning": client.Start(), "end": client.End(), "010": client.AtOffset(10), "-10": client.BeforeEnd(10), "-0": client.End(),
		"-10m": client.AtTime(now.Add(-10 * time.Minute)), "11:00": client.AtTime(now.Add(-time.Hour)),
		"13:00": client.AtTime(now.Add(-23 * time.Hour)), "@1896091200000": client.AtTime(now), "@2030-01-31T12:00:00Z": client.AtTime(now),
	} {
		if got, err := positionAt(in, now); err != nil || got != want {
			t.Errorf("positionAt(%q) = %v, %v; want %v", in, got, err, want)
		}
	}
}

// serve runs `ebb serve` as a process until it is ready, and returns its address.
func serve(t *testing.T, args ...string) (*exec.Cmd, string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "ebb", append([]string{"serve", "--listen=127.0.0.1:0", "--log-format=json"}, args...)...)
	log, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ready, done := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(done)
		defer close(ready)
		for lines := bufio.NewScanner(log); lines.Scan(); {
			t.Log(lines.Text())
			var entry struct{ Msg, Address string }
			if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.Msg == "serving" {
				ready <- entry.Address
			}
		}
	}()
	t.Cleanup(func() {
		<-done
		_ = cmd.Wait() // the test has waited already, or does not mind how it ends
	})
	address, ok := <-ready
	if !ok {
		t.Fatal("the node ended before it was ready")
	}
	return cmd, address
}

func terminate(t *testing.T, cmd *exec.Cmd) int {
	t.Helper()
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait() // the exit code tells
	return cmd.ProcessState.ExitCode()
}

func ebb(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "ebb", args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("ebb %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestServeStopsCleanlyAndKeepsItsRecords(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node, address := serve(t, "--data-dir", dir)
	ebb(t, "kept\n", "produce", "t", "-b", address)
	if code := terminate(t, node); code != exitDone {
		t.Fatalf("exit code %d", code)
	}
	_, address = serve(t, "--data-dir", dir)
	if got := ebb(t, "", "consume", "t", "-e", "-b", address); got != "kept\n" {
		t.Errorf("read %q", got)
	}
}

func TestServeCutShortFails(t *testing.T) {
	t.Parallel()
	_, first := serve(t, "--data-dir", t.TempDir())
	second, _ := serve(t, "--data-dir", t.TempDir(), "--join", first, "--on-stop=drain", "--stop-timeout=500ms")
	ebb(t, "", "config", "set", "move-rate=1B/s", "-b", first)
	ebb(t, "", "topic", "create", "t", "-p2", "-r1", "-b", first)
	for _, partition := range []string{"0", "1"} {
		ebb(t, strings.Repeat(strings.Repeat("x", 1000)+"\n", 4000), "produce", "t", "-p", partition, "-b", first)
	}
	if code := terminate(t, second); code != exitFailed {
		t.Errorf("exit code %d", code)
	}
}
