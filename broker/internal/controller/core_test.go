package controller

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// rig runs a Core on a state, with nodes that do nothing but send heartbeats.
type rig struct {
	t       testing.TB
	now     time.Time
	state   *metadata.State
	board   heartbeat.Board
	core    *Core
	seat    Seat
	silent  metadata.Nodes
	lagging metadata.Nodes // on the metadata log
	ends    map[ids.Node]heartbeat.Log
	fences  []metadata.Fence
	marks   map[ids.Node]metadata.Mark
	// amend changes a heartbeat before it is heard.
	amend func(*heartbeat.Report)
}

func registration(id ids.Node, rack string) metadata.Register {
	return metadata.Register{Node: id, Member: ids.Member(id), Disk: ids.Disk(id), Address: fmt.Sprint("n", id), Rack: rack, Release: release.This()}
}

// newRig has a node in each of the racks, and has let the quorum settle.
func newRig(t testing.TB, racks ...string) *rig {
	r := &rig{t: t, now: time.Unix(1e9, 0), state: metadata.Found("c", registration(1, racks[0])), ends: map[ids.Node]heartbeat.Log{}}
	r.core = NewCore(&r.board)
	r.seat = Seat{Node: 1, Term: 1, CaughtUp: func(m ids.Member) bool {
		n := r.state.NodeOf(m)
		return n != nil && !r.lagging.Has(n.ID) && !r.silent.Has(n.ID)
	}}
	for i, rack := range racks[1:] {
		r.join(registration(ids.Node(i+2), rack))
	}
	r.pass(5 * time.Second)
	return r
}

func (r *rig) apply(c metadata.Command) {
	r.t.Helper()
	var err error
	if r.state, _, err = r.state.Apply(r.state.Index+1, c); err != nil {
		r.t.Fatalf("%+v is refused: %v", c, err)
	}
}

func (r *rig) join(c metadata.Register) {
	r.silent = r.silent.Without(c.Node)
	r.apply(metadata.Command{Register: &c})
}

func (r *rig) topic(replicas ...ids.Node) {
	r.apply(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "t", ID: ids.Topic{1}, Assignment: []metadata.Nodes{replicas}}})
}

func (r *rig) partition() *metadata.Partition { return r.state.Topic("t").Partitions[0] }

func (r *rig) kill(nodes ...ids.Node) {
	r.silent = r.silent.With(nodes...)
	for _, n := range nodes {
		r.board.Node(n).Gone = r.state.Node(n).Incarnation
	}
}

func (r *rig) drain(n ids.Node) {
	r.apply(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{{Kind: metadata.KindDrain, Node: n}}, At: r.now}})
}

func (r *rig) elect(n ids.Node) { r.seat.Node, r.seat.Term = n, r.seat.Term+1 }

func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	for end := r.now.Add(d); r.now.Before(end); r.now = r.now.Add(calmPeriod) {
		for _, n := range r.state.Members() {
			if !r.silent.Has(n.ID) {
				r.hear(n)
			}
		}
		decision := r.core.Step(r.now, r.state, r.seat)
		for _, c := range decision.Commands {
			if r.apply(c); c.Fence != nil {
				r.fences = append(r.fences, *c.Fence)
			}
			if c.Seat != nil {
				r.checkQuorum()
			}
		}
		if decision.Transfer != 0 {
			r.elect(r.state.NodeOf(decision.Transfer).ID)
		}
	}
}

func (r *rig) hear(n *metadata.Node) {
	report := heartbeat.Report{Process: n.Process(), Index: r.state.Index, Mark: r.marks[n.ID]}
	report.Figures = metadata.Figures{Bytes: 1 << 20, Free: 1 << 40, Capacity: 1 << 41}
	if log, ok := r.ends[n.ID]; ok {
		log.Partition, log.Epoch = r.partition().ID, r.partition().Epoch
		report.Logs = []heartbeat.Log{log}
	}
	if r.amend != nil {
		r.amend(&report)
	}
	r.board.Hear(r.now, report)
}

func (r *rig) checkQuorum() {
	r.t.Helper()
	working := slices.DeleteFunc(slices.Clone(r.state.Voters), func(m ids.Member) bool { return !r.seat.CaughtUp(m) })
	if 2*len(working) <= len(r.state.Voters) || !r.state.Votes(r.state.Node(r.seat.Node)) {
		r.t.Fatalf("controller %d has left the voters %v, of which %v work", r.seat.Node, r.state.Voters, working)
	}
}

func (r *rig) expectDown(want ...ids.Node) {
	r.t.Helper()
	var down []ids.Node
	for _, n := range r.state.Members() {
		if !n.Up {
			down = append(down, n.ID)
		}
	}
	if !slices.Equal(down, want) {
		r.t.Fatalf("down: %v, want %v", down, want)
	}
}

func five() []string { return make([]string, 5) }

func TestSilentNodesAreFencedTogetherAtTheSessionTimeoutAndReturnByThemselves(t *testing.T) {
	r := newRig(t, five()...)
	r.topic(4, 5, 1)
	r.silent = metadata.Nodes{4, 5}
	r.pass(r.state.Settings.SessionTimeout - time.Second)
	r.expectDown()
	r.pass(2 * time.Second)
	r.expectDown(4, 5)
	if p := r.partition(); len(r.fences) != 1 || p.Leader != 1 || len(p.ISR) != 1 || r.state.Node(4).Last.Bytes != 1<<20 {
		t.Errorf("after the fences %+v the partition is %+v", r.fences, p)
	}
	r.silent = nil
	r.pass(time.Second)
	r.expectDown()
}

func TestAProcessThatIsGoneIsFencedAtOnceButNotItsSuccessor(t *testing.T) {
	r := newRig(t, five()...)
	r.kill(4)
	r.pass(calmPeriod)
	r.expectDown(4)
	r.pass(time.Second) // its last heartbeat is still fresh
	r.expectDown(4)
	r.join(registration(4, ""))
	r.silent = metadata.Nodes{4}
	r.pass(5 * time.Second)
	r.expectDown()
}

func TestAControllerThatIsNewOrStoodStillListensBeforeItFences(t *testing.T) {
	for name, disturb := range map[string]func(*rig){
		"stood still": func(r *rig) { r.now = r.now.Add(time.Minute) },
		"new":         func(r *rig) { r.now, r.board = r.now.Add(time.Minute), heartbeat.Board{}; r.elect(2) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, five()...)
			disturb(r)
			r.silent = metadata.Nodes{3, 4, 5}
			r.pass(warmUp)
			r.silent = metadata.Nodes{5}
			r.pass(r.state.Settings.SessionTimeout)
			if r.expectDown(5); len(r.fences) != 1 {
				t.Errorf("fences: %+v", r.fences)
			}
		})
	}
}

func TestANodeThatTookItsLeaveIsNotUnfencedByItsLastHeartbeats(t *testing.T) {
	r := newRig(t, five()...)
	run := r.state.Node(4).Process()
	r.apply(metadata.Command{Stop: &run})
	r.apply(metadata.Command{Fence: &metadata.Fence{Nodes: []metadata.Fenced{{Process: run}}, At: r.now}})
	r.pass(time.Second)
	r.expectDown(4)
}

func TestWhenAllHaveCrashedTheLongestLogLeads(t *testing.T) {
	for name, c := range map[string]struct {
		logs  map[ids.Node]heartbeat.Log
		waits bool
		want  ids.Node
	}{
		"by its end":           {map[ids.Node]heartbeat.Log{3: {End: 5}, 4: {End: 9}, 5: {End: 7}}, false, 4},
		"by its epoch first":   {map[ids.Node]heartbeat.Log{3: {End: 5}, 4: {End: 9}, 5: {End: 7, LastEpoch: 1}}, false, 5},
		"in order of replicas": {map[ids.Node]heartbeat.Log{3: {End: 5}, 4: {End: 9}, 5: {End: 9}}, false, 4},
		"of those that return": {map[ids.Node]heartbeat.Log{3: {End: 5}, 5: {End: 7}}, true, 5},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, five()...)
			r.topic(3, 4, 5)
			r.kill(3, 4, 5)
			r.pass(time.Second)
			for n := range c.logs {
				r.join(registration(n, ""))
			}
			if r.pass(time.Second); r.partition().Leader != ids.NoNode {
				t.Fatalf("node %d leads before any has told of its log", r.partition().Leader)
			}
			r.ends = c.logs
			if r.pass(calmPeriod); (r.partition().Leader == ids.NoNode) != c.waits {
				t.Errorf("the leader is at first %d", r.partition().Leader)
			}
			if r.pass(electionWait); r.partition().Leader != c.want {
				t.Errorf("node %d leads, want %d", r.partition().Leader, c.want)
			}
		})
	}
}

func (r *rig) expectRepair(want bool) {
	r.t.Helper()
	if repairing, copying := r.state.Node(4).Repairing, r.partition().Move != nil; repairing != want || copying != want {
		r.t.Fatalf("a repair: %v, a copy: %v, want %v", repairing, copying, want)
	}
}

func TestARepairBeginsAfterItsTimeAndEndsWhenTheNodeReturns(t *testing.T) {
	r := newRig(t, five()...)
	r.topic(1, 2, 4)
	r.kill(4)
	r.pass(r.state.Settings.RepairAfter - time.Minute)
	r.elect(2) // which does not start the clock again
	r.pass(time.Minute - time.Second)
	r.expectRepair(false)
	r.pass(3 * time.Second)
	r.expectRepair(true)
	r.join(registration(4, ""))
	r.pass(time.Second)
	r.expectRepair(false)
}

func TestNothingIsRepairedAfterNever(t *testing.T) {
	r := newRig(t, five()...)
	r.topic(1, 2, 4)
	r.apply(metadata.Command{Configure: &metadata.Configure{Set: map[string]string{"repair-after": "never"}}})
	r.kill(4)
	r.pass(time.Hour)
	r.expectRepair(false)
}

func TestAClusterThatWasOffForLongGivesItsLastNodeTimeToStart(t *testing.T) {
	r := newRig(t, five()...)
	r.topic(1, 2, 4)
	r.kill(4)
	r.pass(time.Second)
	r.now = r.now.Add(24 * time.Hour)
	r.elect(1)
	r.pass(r.state.Settings.SessionTimeout - time.Second)
	r.expectRepair(false)
	r.pass(3 * time.Second)
	r.expectRepair(true)
}

func TestAPausedDrainDoesNotPutOffARepair(t *testing.T) {
	r := newRig(t, five()...)
	r.topic(1, 2, 4)
	paused := metadata.JobSpec{Kind: metadata.KindDrain, Node: 4, Options: metadata.Options{Paused: true}}
	r.apply(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{paused}}})
	r.kill(4)
	r.pass(r.state.Settings.RepairAfter + 3*time.Second)
	r.expectRepair(true)
}
