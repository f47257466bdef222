package interop

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// kafkaScripts gives the tool that each of these scripts of a Kafka distribution starts.
var kafkaScripts = map[string]string{
	"kafka-topics.sh":          "TopicCommand",
	"kafka-configs.sh":         "ConfigCommand",
	"kafka-acls.sh":            "AclCommand",
	"kafka-get-offsets.sh":     "GetOffsetShell",
	"kafka-consumer-groups.sh": "consumer.group.ConsumerGroupCommand",
}

// guide types the blocks of commands on a page of the manual into one shell, in their order.
type guide struct {
	t      *testing.T
	shell  *process
	blocks []string // those that are still to come
	typed  int
}

// openGuide works in dir. The replacements are pairs of an address on the page and a real one.
func openGuide(t *testing.T, log func(string), page, dir string, replacements ...string) *guide {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	g := &guide{t: t}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		g.blocks = append(g.blocks, strings.NewReplacer(replacements...).Replace(block[1]))
	}
	bin := t.TempDir()
	script := func(name string, argv ...string) {
		save(t, filepath.Join(bin, name), fmt.Sprintf("#!/bin/sh\nexec '%s' \"$@\"\n", strings.Join(argv, "' '")))
	}
	script("ebb", os.Getenv("EBB"))
	for name, class := range kafkaScripts {
		script(name, java("org.apache.kafka.tools."+class)...)
	}
	script("connect-mirror-maker.sh", jvm(installed("mirror/*"), "org.apache.kafka.connect.mirror.MirrorMaker")...)
	// The shell leads a group of processes, which it ends when its input does. So nothing outlives a test that is interrupted.
	bash := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail")
	bash.Dir = dir
	bash.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"))
	bash.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	bash.Cancel = func() error { return syscall.Kill(-bash.Process.Pid, syscall.SIGKILL) }
	g.shell, err = launchCommand(t, log, bash)
	if err != nil {
		t.Fatal(err)
	}
	g.run("trap 'kill -s KILL 0' EXIT\n")
	return g
}

func save(t *testing.T, path, content string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

// take returns the next block. The phrase keeps the test and the page in step.
func (g *guide) take(phrase string) string {
	g.t.Helper()
	if len(g.blocks) == 0 || !strings.Contains(g.blocks[0], phrase) {
		g.t.Fatalf("the page does not go on with %q, but with %.1q", phrase, g.blocks)
	}
	block := g.blocks[0]
	g.blocks = g.blocks[1:]
	return block
}

// next runs the next block, and returns what it prints.
func (g *guide) next(phrase string) string {
	g.t.Helper()
	return g.run(g.take(phrase))
}

// repeat runs the next block until what it prints matches every regular expression.
func (g *guide) repeat(phrase string, patterns ...string) {
	g.t.Helper()
	block := g.take(phrase)
	if err := eventually(func() error {
		time.Sleep(askEvery)
		out := g.run(block)
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(out) {
				return fmt.Errorf("%s does not print %q:\n%.4000s", block, pattern, out)
			}
		}
		return nil
	}); err != nil {
		g.t.Fatal(err)
	}
}

func (g *guide) run(block string) string {
	g.t.Helper()
	g.typed++
	before, end := len(g.shell.stdout.String()), fmt.Sprintf("end of block %d\n", g.typed)
	_, _ = io.WriteString(g.shell.stdin, "{\n"+block+"} </dev/null\necho "+end) // If the shell has exited, its output tells why.
	var out string
	var ended bool
	err := eventually(func() error {
		out, ended = strings.CutSuffix(g.shell.stdout.String()[before:], end)
		if !ended && g.shell.running() {
			return errors.New("it does not end")
		}
		return nil
	})
	if !ended {
		g.t.Fatalf("%s%v\n%.4000s\n%s", block, cmp.Or(err, errors.New("it failed")), out, g.shell.stderr.tail())
	}
	return out
}

func (g *guide) mustFindNoError(log string) {
	g.t.Helper()
	if text := g.run("cat " + log + "\n"); strings.Contains(text, "ERROR") {
		g.t.Errorf("%s has an error:\n%.8000s", log, text)
	}
}

func (g *guide) mustBeOver() {
	if len(g.blocks) > 0 {
		g.t.Errorf("these commands have not been run: %q", g.blocks)
	}
}
