package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	e2etest.Main(m)
}

// scene is a cluster in a test. Its methods wait for what they are told to
// expect, and fail the test if it does not come.
type scene struct {
	*testbed.Cluster
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T, options testbed.Options) *scene {
	t.Parallel()
	return &scene{Cluster: e2etest.Start(t, options), t: t, ctx: e2etest.Context(t)}
}

func (s *scene) must(err error) {
	s.t.Helper()
	e2etest.Must(s.t, err)
}

func (s *scene) until(check func() error) {
	s.t.Helper()
	s.must(await.Until(s.ctx, check))
}

// ebb runs a command that must exit with code, and returns all that it printed.
func (s *scene) ebb(code int, command string) string {
	s.t.Helper()
	result := e2etest.Run(s.t, s.Cluster, code, strings.Fields(command)...)
	return result.Stdout + result.Stderr
}

func (s *scene) job(code int, command string) (job api.Job) {
	s.t.Helper()
	s.must(json.Unmarshal([]byte(e2etest.Run(s.t, s.Cluster, code, strings.Fields(command+" --json")...).Stdout), &job))
	return job
}

func (s *scene) says(text string, phrases ...string) {
	s.t.Helper()
	s.must(lacks(text, phrases...))
}

func lacks(text string, phrases ...string) error {
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return fmt.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
	return nil
}

func (s *scene) log(n *testbed.Node) string {
	s.t.Helper()
	text, err := n.Log()
	s.must(err)
	return text
}

func (s *scene) logs(n *testbed.Node, phrases ...string) {
	s.t.Helper()
	s.until(func() error { return lacks(s.log(n), phrases...) })
}

// exits waits for a node's process to end with code.
func (s *scene) exits(n *testbed.Node, code int) {
	s.t.Helper()
	got, err := n.Wait(s.ctx)
	if s.must(err); got != code {
		s.t.Fatalf("node %d exits with %d, want %d", n.ID, got, code)
	}
}

// refused starts a node that must give up, with these words.
func (s *scene) refused(n *testbed.Node, phrases ...string) {
	s.t.Helper()
	s.must(n.Launch())
	s.exits(n, 1)
	s.says(n.LogTail(3), phrases...)
}

// topic creates one with a partition on each list of nodes, and writes so many records of 1 KiB.
func (s *scene) topic(name string, records int64, assignment ...[]int32) *workload.Topic {
	s.t.Helper()
	topic := e2etest.Topic(s.t, s.Cluster, workload.TopicSpec{Name: name, Assignment: assignment})
	s.fill(topic, records)
	return topic
}

// everywhere creates a topic of which each of nodes 1 to 3 holds all, and leads a part.
func (s *scene) everywhere(records int64) *workload.Topic {
	s.t.Helper()
	return s.topic("orders", records, []int32{1, 2, 3}, []int32{2, 3, 1}, []int32{3, 1, 2})
}

func (s *scene) fill(topic *workload.Topic, records int64) {
	s.t.Helper()
	if records > 0 {
		s.must(topic.Fill(s.ctx, workload.Writes{Records: records}))
	}
}

// intact reads a topic back, and finds each acknowledged record once and in order.
func (s *scene) intact(topic *workload.Topic) {
	s.t.Helper()
	report, err := topic.Audit(s.ctx)
	if s.must(err); report.Read == 0 {
		s.t.Fatalf("%s is empty", topic.Name)
	}
}

// traffic starts an idempotent producer and a consumer group.
func (s *scene) traffic(topic *workload.Topic) *workload.Traffic {
	s.t.Helper()
	traffic := e2etest.Traffic(s.t, topic, workload.Writes{Rate: 100, RecordSize: 200}, workload.Reads{Group: "readers"})
	s.must(traffic.Consumer.CatchUp(s.ctx))
	return traffic
}

// flows waits until records that are written from now on are acknowledged.
func (s *scene) flows(traffic *workload.Traffic) {
	s.t.Helper()
	s.must(traffic.Producer.WaitMore(s.ctx, 10))
}

// finish fails if a client saw an error, or a record was lost, repeated or reordered.
func (s *scene) finish(traffic *workload.Traffic) {
	s.t.Helper()
	s.flows(traffic)
	_, err := traffic.Finish(s.ctx)
	s.must(err)
}

func (s *scene) controller() *testbed.Node {
	s.t.Helper()
	n, err := s.Controller(s.ctx)
	s.must(err)
	return n
}

// status waits for a controller to report what is wanted.
func (s *scene) status(want string, holds func(api.Status) bool) api.Status {
	s.t.Helper()
	status, err := s.WaitStatus(s.ctx, func(status api.Status) error {
		if status.Controller < 0 || !holds(status) {
			return fmt.Errorf("want %s, got %+v", want, status)
		}
		return nil
	})
	s.must(err)
	return status
}

func (s *scene) node(id int32, want string, holds func(api.Node) bool) api.Node {
	s.t.Helper()
	return nodeIn(s.status(fmt.Sprintf("node %d %s", id, want), func(status api.Status) bool { return holds(nodeIn(status, id)) }), id)
}

func nodeIn(status api.Status, id int32) api.Node {
	if i := slices.IndexFunc(status.Nodes, func(n api.Node) bool { return n.ID == id }); i >= 0 {
		return status.Nodes[i]
	}
	return api.Node{}
}

func (s *scene) down(id int32) api.Node {
	s.t.Helper()
	return s.node(id, "down", func(n api.Node) bool { return !n.Up })
}

// problem waits for the status to report one of a kind.
func (s *scene) problem(code api.ProblemCode) (found api.Problem) {
	s.t.Helper()
	_, err := s.WaitStatus(s.ctx, func(status api.Status) (err error) {
		found, err = among(status.Problems, code)
		return err
	})
	s.must(err)
	return found
}

func among(problems []api.Problem, code api.ProblemCode) (api.Problem, error) {
	if i := slices.IndexFunc(problems, func(p api.Problem) bool { return p.Code == code }); i >= 0 {
		return problems[i], nil
	}
	return api.Problem{}, fmt.Errorf("no %s among %+v", code, problems)
}

func (s *scene) partitions(topic *workload.Topic, want string, holds func(workload.Partition) bool) {
	s.t.Helper()
	s.must(topic.WaitFor(s.ctx, func(p workload.Partition) error {
		if !holds(p) {
			return errors.New("want " + want)
		}
		return nil
	}))
}

func (s *scene) ledByTheFirst(topic *workload.Topic) {
	s.t.Helper()
	s.partitions(topic, "the preferred leader", func(p workload.Partition) bool { return p.Leader == p.Replicas[0] })
}

// noJobEver fails if any controller has declared a job that copies.
func (s *scene) noJobEver() {
	s.t.Helper()
	for _, n := range s.Nodes() {
		if log := s.log(n); strings.Contains(log, "kind=repair") || strings.Contains(log, "kind=rescue") {
			s.t.Errorf("node %d declared a job", n.ID)
		}
	}
}

// learner is the one of four nodes that has no vote.
func (s *scene) learner() (learner *testbed.Node, voters []int32) {
	s.t.Helper()
	for _, n := range s.status("a controller", func(api.Status) bool { return true }).Nodes {
		if n.Voter {
			voters = append(voters, n.ID)
		} else {
			learner = s.Node(n.ID)
		}
	}
	return learner, voters
}
