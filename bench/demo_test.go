package bench_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestMain(m *testing.M) { e2etest.Main(m) }

func TestDemo(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	var last api.Job
	e2etest.Must(t, bench.Demo(e2etest.Context(t), bench.DemoOptions{
		Binary: e2etest.Binary(), Out: &out, Progress: func(job api.Job) { last = job },
	}))
	if !last.SafeToStop || last.BytesTotal == 0 {
		t.Errorf("the last progress is %+v", last)
	}
	counts := regexp.MustCompile(`acknowledged +(\d{5,})\n +read back +(\d+)\n +lost +0\n`).FindStringSubmatch(out.String())
	if counts == nil || counts[1] != counts[2] {
		t.Errorf("the counts are missing or differ:\n%s", &out)
	}
}

func TestDemoTellsWhyANodeDoesNotStart(t *testing.T) {
	binary := t.TempDir() + "/ebb"
	e2etest.Must(t, os.WriteFile(binary, []byte("#!/bin/sh\necho no room at the inn; exit 1\n"), 0o755))
	err := bench.Demo(e2etest.Context(t), bench.DemoOptions{Binary: binary, Out: t.Output()})
	if err == nil || !strings.Contains(err.Error(), "node 1 has exited: no room at the inn") {
		t.Errorf("got %v", err)
	}
}
