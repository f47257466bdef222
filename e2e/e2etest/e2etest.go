// Package e2etest ties process clusters and workloads to a Go test: it
// builds ebb once, fails the test on errors, cleans up, and shows the nodes'
// logs after a failure.
package e2etest

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

// binaryVariable names the program under test. Set it to try a build of your
// own, such as one with the race detector.
const binaryVariable = "EBBTEST_BINARY"

// Far more than any test needs on a loaded machine, and less than the timeout
// of `go test`, so that a hang fails with its cause and the logs.
const patience = 2 * time.Minute

// Main builds ebb and runs the tests. Call it from TestMain.
func Main(m *testing.M) {
	if os.Getenv(binaryVariable) == "" {
		dir, err := os.MkdirTemp("", "ebb-build-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		binary, err := testbed.Build(context.Background(), dir)
		if err != nil {
			panic(err)
		}
		os.Setenv(binaryVariable, binary)
	}
	m.Run()
}

// Binary is the path of the program that Main built.
func Binary() string { return os.Getenv(binaryVariable) }

// Context ends with the test, or when the test has hung.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeoutCause(t.Context(), patience, fmt.Errorf("the test has run for %v", patience))
	t.Cleanup(cancel)
	return ctx
}

// New lays out a cluster and starts none of its nodes.
func New(t testing.TB, options testbed.Options) *testbed.Cluster {
	t.Helper()
	options.Binary = Binary()
	c, err := testbed.New(options)
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + c.Logs(60))
		}
		Must(t, c.Close())
	})
	return c
}

// Start returns a healthy cluster.
func Start(t testing.TB, options testbed.Options) *testbed.Cluster {
	t.Helper()
	c := New(t, options)
	Must(t, c.StartAll(Context(t)))
	return c
}

// Topic creates a topic.
func Topic(t testing.TB, c *testbed.Cluster, spec workload.TopicSpec) *workload.Topic {
	t.Helper()
	topic, err := workload.CreateTopic(Context(t), c, spec)
	Must(t, err)
	t.Cleanup(topic.Close)
	return topic
}

// Traffic starts a producer and a consumer. The test ends them with Finish.
func Traffic(t testing.TB, topic *workload.Topic, writes workload.Writes, reads workload.Reads) *workload.Traffic {
	t.Helper()
	traffic, err := topic.Traffic(Context(t), writes, reads)
	Must(t, err)
	t.Cleanup(traffic.Abort)
	return traffic
}

// Run runs an `ebb` command, and fails the test unless it exits with code.
func Run(t testing.TB, c *testbed.Cluster, code int, args ...string) testbed.Result {
	t.Helper()
	result, err := c.Run(Context(t), args...)
	Must(t, err)
	if result.Code != code {
		t.Fatalf("ebb %v exits with %d, want %d\n%s%s", args, result.Code, code, result.Stdout, result.Stderr)
	}
	return result
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
