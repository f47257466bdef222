package drain

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// TestScenarios plays the files in testdata on the real mover and metadata, with made-up nodes.
// A block is one command, then "----" and what it must print.
// To write a scenario, leave its output empty, run `go test ./drain -run Scenarios -rewrite`, and read the difference.
//
// These commands print nothing:
//
//	nodes N                     starts afresh with N nodes, of which node 1 is the only voter
//	topic NAME size=S replicas=(4 1 2, 1 2 4) [times=N]
//	                            has a partition of that size for each list of replicas, N times over
//	delete-topic NAME
//	drain NODE [OPTION...]      declares or steers a job, which is not judged first. The options are those of the API:
//	rebalance [OPTION...]       rate=R within=D at=+D max-latency=D exclude=(NODE,...) paused=BOOL
//	cancel NODE                 cancels a drain
//	fence NODE                  ends a node's process, and fences it
//	out-of-sync NODE            drops a node from the in-sync set of the first partition
//	report NODE [TROUBLE...]    sets how a node behaves from now on; see scenario.report
//	load [writes=R] [bandwidth=R]
//	                            sets what producers add to each partition, and what a receiver can take
//	new-controller              replaces the mover by one that remembers nothing
//
// These print what happens, or how things stand:
//
//	step [D] [watch=NODE]       takes one step of 40 ms, or steps for so long. It prints what the mover commits,
//	                            each change in what a watched drain says, and how much was copied
//	finish                      steps until no job is left
//	status NODE                 prints a drain as the API describes it
//	verdict NODE                says whether a node is safe to stop
//	orders NODE                 prints the orders that a receiver has
//	partitions                  prints the replicas of every partition
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &scenario{}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Input != "" {
				d.Fatalf(t, "a block has one command, so %q needs a block of its own", d.Input)
			}
			s.t, s.d = t, d
			s.out.Reset()
			s.play()
			return s.out.String()
		})
	})
}

// scenario is a world, and the command that is being played on it.
type scenario struct {
	*world
	began time.Time

	t   *testing.T
	d   *datadriven.TestData
	out strings.Builder
}

func (s *scenario) play() {
	switch s.d.Cmd {
	case "nodes":
		s.world = newWorld(s.t, plain(parse(s, strconv.Atoi, s.subject()))...)
		s.began = s.Now
	case "topic":
		s.createTopic()
	case "delete-topic":
		s.apply(metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: s.State.Topic(s.subject()).ID}})
	case "drain":
		s.declare(metadata.KindDrain, metadata.Nodes{s.node()}, s.d.CmdArgs[1:])
	case "rebalance":
		s.declare(metadata.KindRebalance, nil, s.d.CmdArgs)
	case "cancel":
		s.apply(metadata.Command{Cancel: &metadata.Cancel{Kind: metadata.KindDrain, Node: s.node(), At: s.Now}})
	case "fence":
		s.kill(s.node())
	case "out-of-sync":
		p := s.firstPartition()
		s.apply(metadata.Command{Alter: []metadata.Alter{{Partition: p.ID, Version: p.Version, Drop: metadata.Nodes{s.node()}}}})
	case "report":
		s.report()
	case "load":
		s.load()
	case "new-controller":
		s.mover = Mover{}
	case "step":
		s.step()
	case "finish":
		s.stepWhile(func() bool { return len(s.queue()) > 0 })
	case "status":
		s.printJob(s.status(s.node()))
	case "verdict":
		safe, problems := s.SafeToStop(s.node())
		s.printf("%s", verdict(safe))
		s.printProblems(problems)
	case "orders":
		for _, o := range s.nodes[s.node()].orders {
			s.printf("copy %s from node %d, and leave %s", s.State.Name(o.Partition), o.Source, units.Size(o.Leave))
		}
	case "partitions":
		for _, p := range s.State.Partitions() {
			s.printf("%s: replicas %v, in sync %v, leader %d", s.State.Name(p.ID), p.Replicas, p.ISR, p.Leader)
		}
	default:
		s.d.Fatalf(s.t, "there is no such command")
	}
}

func parse[T any](s *scenario, read func(string) (T, error), text string) T {
	value, err := read(text)
	if err != nil {
		s.d.Fatalf(s.t, "%v", err)
	}
	return value
}

// subject is the word that follows the command.
func (s *scenario) subject() string { return s.d.CmdArgs[0].Key }

func (s *scenario) node() ids.Node { return s.nodeList(s.subject())[0] }

func (s *scenario) nodeList(words ...string) metadata.Nodes {
	var nodes metadata.Nodes
	for _, word := range words {
		nodes = append(nodes, ids.Node(parse(s, strconv.Atoi, word)))
	}
	return nodes
}

func (s *scenario) firstPartition() *metadata.Partition { return s.State.Topics[0].Partitions[0] }

func (s *scenario) createTopic() {
	var size string
	var lists []string
	times := 1
	s.d.ScanArgs(s.t, "size", &size)
	s.d.ScanArgs(s.t, "replicas", &lists)
	s.d.MaybeScanArgs(s.t, "times", &times)
	var assignment []metadata.Nodes
	for range times {
		for _, list := range lists {
			assignment = append(assignment, s.nodeList(strings.Fields(list)...))
		}
	}
	s.topic(s.subject(), parse(s, units.ParseSize, size), assignment...)
}

func (s *scenario) declare(kind metadata.JobKind, nodes metadata.Nodes, options []datadriven.CmdArg) {
	var given api.JobOptions
	for _, arg := range options {
		switch value := arg.FirstVal(s.t); arg.Key {
		case "rate":
			given.Rate = value
		case "within":
			given.Within = value
		case "max-latency":
			given.MaxLatency = value
		case "at":
			given.At = s.Now.Add(parse(s, time.ParseDuration, value))
		case "exclude":
			given.Exclude = s.nodeList(strings.Fields(strings.Join(arg.Vals, " "))...).Int32s()
		case "paused":
			given.Paused = new(parse(s, strconv.ParseBool, value))
		default:
			s.d.Fatalf(s.t, "there is no option %s", arg.Key)
		}
	}
	specs, refusal := s.Specify(kind, nodes, given)
	if refusal != nil {
		s.printf("refused: %v", refusal)
		return
	}
	if kind == metadata.KindRebalance && specs[0].Job == 0 && !s.PlansLater(specs[0].Options) {
		specs[0].Moves = s.Rebalance(specs[0].Options).Moves
	}
	s.apply(metadata.Command{Declare: &metadata.Declare{Jobs: specs, At: s.Now}})
}

// report gives a node the troubles that are named, and no others. Those of a copy are of the first partition's.
func (s *scenario) report() {
	id := s.node()
	n, first := s.nodes[id], []ids.Partition{s.firstPartition().ID}
	n.silent, n.deaf, n.broken, n.amends = false, false, nil, nil
	amend := func(change func(*heartbeat.Report)) { n.amends = append(n.amends, change) }
	for _, arg := range s.d.CmdArgs[1:] {
		switch arg.Key {
		case "silent": // It sends no heartbeats, but is not fenced.
			n.silent = true
		case "deaf": // Neither orders nor metadata reach it.
			n.deaf = true
		case "no-route": // Its pulls from these nodes fail.
			n.broken = s.nodeList(arg.Vals...)
		case "cannot-dial":
			unreached := s.nodeList(arg.Vals...)
			amend(func(r *heartbeat.Report) { r.Unreached = unreached })
		case "slow-link": // One batch from this leader takes seconds.
			notice := problem.Notice{Cause: problem.SlowLink(id, s.nodeList(arg.Vals...)[0])}
			amend(func(r *heartbeat.Report) { r.Notices = []problem.Notice{notice} })
		case "full":
			amend(func(r *heartbeat.Report) { r.Full = true })
		case "damaged":
			amend(func(r *heartbeat.Report) { r.Unsound = first })
		case "forked":
			amend(func(r *heartbeat.Report) { r.Unsound, r.Forked = first, first })
		case "grows": // Its copy starts empty, and grows by so much with each step.
			bytes, holds := parse(s, units.ParseSize, arg.SingleVal(s.t)), int64(0)
			amend(func(r *heartbeat.Report) {
				holds += bytes
				r.Sizes[0].Bytes = holds
			})
		case "arriving": // So much of a chunk is here.
			bytes := parse(s, units.ParseSize, arg.SingleVal(s.t))
			amend(func(r *heartbeat.Report) { r.Copies[0].Arriving = bytes })
		default:
			s.d.Fatalf(s.t, "there is no trouble %s", arg.Key)
		}
	}
}

func (s *scenario) load() {
	var rate string
	if s.d.MaybeScanArgs(s.t, "writes", &rate) {
		s.writes = parse(s, units.ParseSize, strings.TrimSuffix(rate, "/s"))
	}
	if s.d.MaybeScanArgs(s.t, "bandwidth", &rate) {
		s.bandwidth = parse(s, units.ParseSize, strings.TrimSuffix(rate, "/s"))
	}
}

func (s *scenario) step() {
	length := tick
	if len(s.d.CmdArgs) > 0 && len(s.d.CmdArgs[0].Vals) == 0 {
		length = parse(s, time.ParseDuration, s.subject())
	}
	end := s.Now.Add(length)
	s.stepWhile(func() bool { return s.Now.Before(end) })
}

func (s *scenario) stepWhile(more func() bool) {
	var watched int
	watching := s.d.MaybeScanArgs(s.t, "watch", &watched)
	began, copied, said := s.Now, s.copied, ""
	for more() {
		if s.Now.Sub(began) > 5*time.Minute {
			s.d.Fatalf(s.t, "there is no end to it:\n%s", &s.out)
		}
		for _, c := range s.tick().Commands {
			s.printWork(c.Work)
		}
		if !watching {
			continue
		}
		if says := summary(s.status(ids.Node(watched))); says != said {
			s.printf("%s status: %s", s.clock(s.Now), says)
			said = says
		}
	}
	s.printf("copied %s in %s", units.Size(s.copied-copied), s.Now.Sub(began))
}

func (s *scenario) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }
