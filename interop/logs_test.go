package interop

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

const clock = "15:04:05.000"

// logs is a directory that outlasts its test, until the test's next run.
type logs struct {
	t   *testing.T
	dir string
}

func newLogs(t *testing.T) logs {
	l := logs{t, filepath.Join(installed("logs"), cmp.Or(os.Getenv("BROKER"), "ebb"), t.Name())}
	if err := cmp.Or(os.RemoveAll(l.dir), os.MkdirAll(l.dir, 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Logf("the logs are in %s", l.dir)
	return l
}

// file returns a function that appends a line to the named log, after the time.
func (l logs) file(name string) func(line string) {
	l.t.Helper()
	f, err := os.OpenFile(filepath.Join(l.dir, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(func() { f.Close() })
	return func(line string) { fmt.Fprintln(f, time.Now().Format(clock), line) }
}
