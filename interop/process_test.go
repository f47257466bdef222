// Package interop runs stock Kafka clients and tools against ebb processes. Start it with run.sh.
package interop

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/await"
)

// patience bounds every wait. It is several of the clients' longest timeouts, a 45 s session.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv("CLIENTS") == "" {
		fmt.Fprintln(os.Stderr, "start these tests with interop/run.sh, which installs the clients")
		os.Exit(2)
	}
	os.Exit(m.Run())
}

func wanted(name string) bool { return slices.Contains(strings.Fields(os.Getenv("CASES")), name) }

// only skips a case that run.sh was not asked for.
func only(t *testing.T, name string) {
	if !wanted(name) {
		t.Skip("not asked for")
	}
}

// installed is the path of something that install.sh made.
func installed(name string) string { return filepath.Join(os.Getenv("CLIENTS"), name) }

func java(class string, args ...string) []string { return jvm(installed("kafka/*"), class, args...) }

// olderJava has the client of Kafka 3.8, and of the newer Kafka's jars only those for logging.
func olderJava(class string) []string {
	logging, _ := filepath.Glob(installed("kafka/*4j-*.jar"))
	return jvm(installed("kafka-3.8/*")+":"+strings.Join(logging, ":"), class)
}

// jvm is tuned for programs that start often and do little.
func jvm(jars, class string, args ...string) []string {
	return append([]string{
		"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-Xmx256m",
		"-cp", installed("java") + ":" + jars, class,
	}, args...)
}

func kcat(args ...string) []string {
	libraries, _ := filepath.Glob(installed("kcat/usr/lib/*-linux-*"))
	return append([]string{"env", "LD_LIBRARY_PATH=" + strings.Join(libraries, ":"), installed("kcat/usr/bin/kcat")}, args...)
}

// output collects what a process writes, and can be read meanwhile.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
	// watch, if set, is given each line once it is whole. It has had the first watched bytes.
	watch   func(line string)
	watched int
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text.Write(p)
	for o.watch != nil {
		line, _, whole := bytes.Cut(o.text.Bytes()[o.watched:], []byte("\n"))
		if !whole {
			break
		}
		o.watched += len(line) + 1
		o.watch(string(line))
	}
	return len(p), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) tail() string {
	lines := strings.Split(o.String(), "\n")
	return strings.Join(lines[max(len(lines)-40, 0):], "\n")
}

func (o *output) lastLine() string {
	text := strings.TrimSpace(o.String())
	return text[strings.LastIndex(text, "\n")+1:]
}

// process is killed when its test ends.
type process struct {
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr output
	exited         chan struct{}
	err            error // valid once exited
}

func start(t *testing.T, argv ...string) *process {
	t.Helper()
	p, err := launch(t, nil, argv...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// launch is start for any goroutine. It gives watch the lines of both outputs.
func launch(t *testing.T, watch func(line string), argv ...string) (*process, error) {
	return launchCommand(t, watch, exec.CommandContext(t.Context(), argv[0], argv[1:]...))
}

func launchCommand(t *testing.T, watch func(line string), cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	p.stdout.watch, p.stderr.watch = watch, watch
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	var err error
	if p.stdin, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.kill)
	return p, nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

func (p *process) terminate() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have exited
	return p.wait()
}

// wait closes the process's input, and returns an error unless it then exits with 0.
func (p *process) wait() error {
	p.stdin.Close()
	select {
	case <-p.exited:
		return p.err
	case <-time.After(patience):
		return context.DeadlineExceeded
	}
}

// run feeds input to a program that must succeed, and returns its standard output.
func run(t *testing.T, input string, argv ...string) string {
	t.Helper()
	p := start(t, argv...)
	_, _ = io.WriteString(p.stdin, input) // if it has exited, wait tells why
	if err := p.wait(); err != nil {
		t.Fatalf("%s: %v\n%s\n%s", strings.Join(argv, " "), err, p.stdout.tail(), p.stderr.tail())
	}
	return p.stdout.String()
}

// eventually returns nil as soon as check does, or else its last complaint.
func eventually(check func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return await.Until(ctx, check)
}
