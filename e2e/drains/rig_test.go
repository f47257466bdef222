// Package drains_test drains nodes of clusters of real processes. It asserts
// outcomes and lower bounds on time; how long things take is for ebb-bench.
package drains_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	// A drain of history bytes at the slow rate shows progress within a second, and
	// lasts half a minute. At a crawl it outlasts any test.
	history = 4 * mib
	slow    = "128KiB/s"
	crawl   = "1KiB/s"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	e2etest.Main(m)
}

// rig is one test's cluster. Its methods fail the test on errors.
type rig struct {
	*testbed.Cluster
	t   *testing.T
	ctx context.Context
	// stored is the bytes that fill has put on all nodes together.
	stored int64
}

func start(t *testing.T, options testbed.Options) *rig {
	t.Helper()
	t.Parallel()
	options.Flags = []string{"--max-disk", "1GiB"} // however full the machine's disk is
	return &rig{Cluster: e2etest.Start(t, options), t: t, ctx: e2etest.Context(t)}
}

// usual is four nodes, with orders under traffic.
func usual(t *testing.T) (*rig, *workload.Traffic) {
	t.Helper()
	r := start(t, testbed.Options{Nodes: 4, Proxies: true})
	return r, r.traffic(r.orders())
}

// orders is a topic that node 4 holds all of, and node 3 none.
func (r *rig) orders() *workload.Topic {
	r.t.Helper()
	return r.topic("orders", history, []int32{4, 1, 2}, []int32{1, 2, 4}, []int32{2, 4, 1}, []int32{4, 2, 1})
}

func (r *rig) topic(name string, bytes int64, assignment ...[]int32) *workload.Topic {
	r.t.Helper()
	topic := e2etest.Topic(r.t, r.Cluster, workload.TopicSpec{Name: name, Assignment: assignment})
	r.fill(topic, bytes)
	return topic
}

// fill writes small batches, and waits until the controller knows of them.
func (r *rig) fill(topic *workload.Topic, bytes int64) {
	r.t.Helper()
	r.must(topic.Fill(r.ctx, workload.Writes{Records: bytes / kib, BatchBytes: 32 * kib}))
	partitions, err := topic.Partitions(r.ctx)
	r.must(err)
	for _, p := range partitions {
		r.stored += bytes * int64(len(p.ISR)) / int64(len(partitions))
	}
	_, err = r.WaitStatus(r.ctx, func(s api.Status) error {
		var known int64
		for _, n := range s.Nodes {
			known += n.Bytes
		}
		if known < r.stored {
			return fmt.Errorf("the nodes are known to hold %d of %d bytes", known, r.stored)
		}
		return nil
	})
	r.must(err)
}

// traffic is an idempotent acks=all producer and a group.
func (r *rig) traffic(topic *workload.Topic) *workload.Traffic {
	r.t.Helper()
	return e2etest.Traffic(r.t, topic, workload.Writes{Rate: 40, RecordSize: 100}, workload.Reads{Group: "readers"})
}

// finish lifts the limit on node 4's drain, destroys the node once that is safe, and audits the traffic.
func (r *rig) finish(traffic *workload.Traffic) api.Job {
	r.t.Helper()
	job := r.drain(api.JobOptions{Rate: "unlimited"})
	r.must(r.Node(4).Wipe())
	r.audit(traffic)
	return job
}

// audit fails if a record was lost, repeated or reordered, or a client saw an error.
func (r *rig) audit(traffic *workload.Traffic) {
	r.t.Helper()
	r.must(traffic.Producer.WaitMore(r.ctx, 4))
	_, err := traffic.Finish(r.ctx)
	r.must(err)
}

func (r *rig) intact(topic *workload.Topic, bytes int64) {
	r.t.Helper()
	if report, err := topic.Audit(r.ctx); err != nil || report.Read != bytes/kib {
		r.t.Fatalf("%s has %d of %d records: %v", topic.Name, report.Read, bytes/kib, err)
	}
}

const leavingNode = 4

// drain empties the leaving node.
func (r *rig) drain(options api.JobOptions) api.Job {
	r.t.Helper()
	r.steer(options)
	job, err := r.Node(leavingNode).WaitSafe(r.ctx)
	r.must(err)
	return job
}

// steer outlasts an election, which a loaded machine can cause at any time.
func (r *rig) steer(options api.JobOptions) (job api.Job) {
	r.t.Helper()
	r.until(func() (err error) {
		if job, err = r.Client().Drain(r.ctx, leavingNode, options); job.State == api.JobRefused {
			return await.Never(err)
		}
		return err
	})
	return job
}

// underWay starts a slow drain of node 4, and returns when some of it is copied.
func (r *rig) underWay() api.Job {
	r.t.Helper()
	return r.progress(r.steer(api.JobOptions{Rate: slow}), 128*kib)
}

// progress waits until so many more bytes are copied.
func (r *rig) progress(since api.Job, bytes int64) api.Job {
	r.t.Helper()
	return r.wait(since.Node, "progress", func(j api.Job) bool { return j.State == api.JobRunning && j.BytesLeft <= since.BytesLeft-bytes })
}

func (r *rig) wait(node int32, what string, holds func(api.Job) bool) api.Job {
	r.t.Helper()
	job, err := r.Node(node).WaitJob(r.ctx, func(j api.Job) error {
		if !holds(j) {
			return errors.New("waiting for " + what)
		}
		return nil
	})
	r.must(err)
	return job
}

// blocked waits until node 4's drain says what it waits for.
func (r *rig) blocked(code api.ProblemCode, words string) api.Problem {
	r.t.Helper()
	job := r.wait(4, fmt.Sprintf("%s with %q", code, words), func(j api.Job) bool {
		return j.State == api.JobBlocked && find(j, code, words) != nil
	})
	p := *find(job, code, words)
	if job.SafeToStop || job.ETASeconds != nil || p.Since == "" || p.Remedy == "" || len(p.Partitions) == 0 {
		r.t.Fatalf("a blocked drain is %+v", job)
	}
	return p
}

func find(job api.Job, code api.ProblemCode, words string) *api.Problem {
	for _, p := range job.Blockers {
		if p.Code == code && strings.Contains(p.Message, words) {
			return &p
		}
	}
	return nil
}

// ebb runs a command that prints a job.
func (r *rig) ebb(code int, command string) (job api.Job) {
	r.t.Helper()
	r.must(json.Unmarshal([]byte(r.run(code, command+" --json").Stdout), &job))
	return job
}

func (r *rig) run(code int, command string) testbed.Result {
	r.t.Helper()
	return e2etest.Run(r.t, r.Cluster, code, strings.Fields(command)...)
}

func (r *rig) expect(job api.Job, state api.JobState) api.Job {
	r.t.Helper()
	if job.State != state {
		r.t.Fatalf("the job should be %s: %+v", state, job)
	}
	return job
}

// placed waits until every partition's replicas pass a test, and are all current.
func (r *rig) placed(topic *workload.Topic, holds func(replicas []int32) bool) {
	r.t.Helper()
	r.must(topic.WaitFor(r.ctx, func(p workload.Partition) error {
		if !holds(p.Replicas) || len(p.ISR) != len(p.Replicas) {
			return errors.New("not where it should be")
		}
		return nil
	}))
}

func on(nodes ...int32) func([]int32) bool {
	return func(replicas []int32) bool { return slices.Equal(slices.Sorted(slices.Values(replicas)), nodes) }
}

func copies() proxy.Link { return proxy.Link{From: proxy.Any, To: proxy.Any, Channel: proxy.Copy} }

// copiedOnce fails if the copies' connections have carried much more than the job moved.
func (r *rig) copiedOnce(job api.Job, slack int64) {
	r.t.Helper()
	if sent := r.Network.Bytes(copies()); sent > job.Receipt.Bytes+slack {
		r.t.Errorf("%d bytes were sent to move %d", sent, job.Receipt.Bytes)
	}
}

func (r *rig) kafka(options ...kgo.Opt) *kgo.Client {
	r.t.Helper()
	client, err := workload.NewClient(r.Cluster, options...)
	r.must(err)
	r.t.Cleanup(client.Close)
	return client
}

func (r *rig) until(check func() error) {
	r.t.Helper()
	r.must(await.Until(r.ctx, check))
}

func (r *rig) must(err error) {
	r.t.Helper()
	e2etest.Must(r.t, err)
}

func events(job api.Job) string {
	var all []string
	for _, e := range job.Receipt.Events {
		all = append(all, e.What)
	}
	return strings.Join(all, "; ")
}
