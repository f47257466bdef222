package ebb_test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// run returns what a command prints, and fails the test unless it succeeds.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd, stderr := exec.CommandContext(t.Context(), command[0], command[1:]...), new(strings.Builder)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", command, err, out, stderr)
	}
	return string(out)
}

// freePort finds a port whose peer port is free too. It looks below the range
// that the system hands out, where no other test's connection can take either.
func freePort(t *testing.T, from int) int {
	free := func(port int) bool {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		return err == nil && listener.Close() == nil
	}
	for port := from; port < from+200; port++ {
		if free(port) && free(port+1000) {
			return port
		}
	}
	t.Fatalf("no free port from %d up", from)
	return 0
}

func TestTheREADMEsClusterOfYourOwn(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?s)A cluster of your own.*?```sh\n(.*?)```").FindSubmatch(readme)
	if block == nil {
		t.Fatal("README.md has no such block")
	}
	addresses, port := map[string]string{}, 20000+os.Getpid()%10000
	move := func(address string) string {
		if addresses[address] == "" {
			port = freePort(t, port+1)
			addresses[address] = "127.0.0.1:" + strconv.Itoa(port)
		}
		return addresses[address]
	}
	script := regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(string(block[1]), move)
	dir, first := t.TempDir(), move("127.0.0.1:9092")
	run(t, ".", []string{"GOBIN=" + dir}, "go", "install", "./cmd/ebb")

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	// The nodes inherit the shell's output, so Run returns only when they have all ended.
	shell := exec.CommandContext(ctx, "sh", "-exc", "trap 'echo exit $?; kill -s KILL 0' EXIT\n"+script+"ebb drain status 4\n")
	var stdout, stderr strings.Builder
	shell.Dir, shell.Stdout, shell.Stderr, shell.SysProcAttr = dir, &stdout, &stderr, &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	// The two variables move the port that the commands leave unsaid.
	shell.Env = []string{"PATH=" + dir + string(filepath.ListSeparator) + os.Getenv("PATH"), "EBB_LISTEN=" + first, "EBB_BROKERS=" + first}
	if err := shell.Run(); !strings.HasSuffix(stdout.String(), "exit 0\n") {
		t.Fatalf("%v\n%s\n%s", err, &stdout, &stderr)
	}
	var got []int
	for line := range strings.Lines(stdout.String()) {
		if n, err := strconv.Atoi(strings.TrimSpace(line)); err == nil {
			got = append(got, n)
		}
	}
	if slices.Sort(got); len(got) != 1000 || len(slices.Compact(got)) != 1000 || got[0] != 1 || got[999] != 1000 {
		t.Errorf("the records that came back are not 1 to 1000:\n%s", &stdout)
	}
}
