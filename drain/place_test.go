package drain

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// counts returns how many of some partitions each node has, and how many prefer it as their leader.
func (w *world) counts(assignment ...metadata.Nodes) (replicas, leaders []int) {
	replicas, leaders = make([]int, len(w.nodes)), make([]int, len(w.nodes))
	for _, nodes := range assignment {
		leaders[nodes[0]-1]++
		for _, n := range nodes {
			replicas[n-1]++
		}
	}
	return replicas, leaders
}

func (w *world) assignment(topic string) (assignment []metadata.Nodes) {
	for _, p := range w.State.Topic(topic).Partitions {
		assignment = append(assignment, p.Replicas)
	}
	return assignment
}

func (w *world) expectCounts(assignment []metadata.Nodes, replicas, leaders []int) {
	w.tb.Helper()
	if gotReplicas, gotLeaders := w.counts(assignment...); !slices.Equal(gotReplicas, replicas) || !slices.Equal(gotLeaders, leaders) {
		w.tb.Errorf("the nodes have %v replicas and %v leaders, want %v and %v", gotReplicas, gotLeaders, replicas, leaders)
	}
}

func (w *world) fillUp(n ids.Node) {
	w.nodes[n].amends = append(w.nodes[n].amends, func(r *heartbeat.Report) { r.Full = true })
	w.report()
}

func (w *world) placeOne(wanted Wanted) Placed {
	return new(Newcomers).Place(w.View, []Wanted{wanted}, false)[0]
}

func TestANewTopicIsEvenWhateverTheNodesHoldAlready(t *testing.T) {
	w := newWorld(t, plain(4)...)
	w.topic("ballast", 100*mib, slices.Repeat([]metadata.Nodes{{1, 2}}, 50)...)
	w.expectCounts(w.placeOne(Wanted{Topic: "new", Total: 12}).Replicas, []int{9, 9, 9, 9}, []int{3, 3, 3, 3})
	w.expectCounts(w.placeOne(Wanted{Topic: "ballast", Total: 52}).Replicas, []int{0, 0, 2, 2}, []int{0, 0, 1, 1})
}

func TestTopicsThatAreCreatedAtOnceCountOnEachOther(t *testing.T) {
	w := newWorld(t, plain(4)...)
	var newcomers Newcomers
	var all []metadata.Nodes
	for i := range 12 {
		newcomers.Place(w.View, []Wanted{{Topic: "tried", Total: 1}}, true)
		all = append(all, newcomers.Place(w.View, []Wanted{{Topic: fmt.Sprint(i), Total: 1, Factor: 1}}, false)[0].Replicas...)
	}
	w.expectCounts(all, []int{3, 3, 3, 3}, []int{3, 3, 3, 3})
}

func TestNewPartitionsKeepTheHardRulesOrAreRefused(t *testing.T) {
	w := newWorld(t, "a", "a", "b", "b", "c")
	w.fillUp(4)
	w.kill(5)
	w.expectCounts(w.placeOne(Wanted{Topic: "new", Total: 6, Factor: 2}).Replicas, []int{3, 3, 6, 0, 0}, []int{2, 2, 2, 0, 0})
	if replicas, leaders := w.counts(w.placeOne(Wanted{Topic: "new", Total: 6, Factor: 3}).Replicas...); replicas[4] != 6 || leaders[4] != 0 {
		t.Errorf("the only node of a rack is down, and there are %v replicas and %v leaders", replicas, leaders)
	}
	w.fillUp(3)
	refusal := w.placeOne(Wanted{Topic: "new", Total: 1, Factor: 3}).Refusal
	if refusal == nil || !strings.Contains(refusal.Message, "in 3 racks in all, and there is none on nodes 3, 4") {
		t.Errorf("with a rack full: %v", refusal)
	}
	if placed := w.placeOne(Wanted{Topic: metadata.OffsetsTopic, Total: 8}); len(placed.Replicas) != 8 {
		t.Errorf("the offsets topic gets %+v", placed)
	}
}

func TestANewTopicGoesIntoTheMarginRatherThanToANodeThatIsDown(t *testing.T) {
	w := newWorld(t, plain(3)...)
	w.nodes[1].capacity = 1000 * mib
	w.nodes[2].capacity = 1000 * mib
	w.topic("ballast", 810*mib, metadata.Nodes{1, 2})
	w.kill(3)
	w.expectCounts(w.placeOne(Wanted{Topic: "new", Total: 4, Factor: 1}).Replicas, []int{2, 2, 0}, []int{2, 2, 0})
}

func TestFewerReplicasKeepThoseThatServe(t *testing.T) {
	w := newWorld(t, plain(3)...)
	w.topic("orders", mib, metadata.Nodes{1, 2, 3}, metadata.Nodes{2, 3, 1}, metadata.Nodes{3, 1, 2})
	w.kill(2)
	w.kill(3)
	moves, _ := w.Resize(1, w.State.Topic("orders"))
	if len(moves) != 3 || slices.ContainsFunc(moves, func(m metadata.Retarget) bool { return m.To[0] != 1 }) {
		t.Errorf("the moves are %+v", moves)
	}
}

func (w *world) expectReasons(want api.Reason, copies bool) {
	w.tb.Helper()
	outlook := w.Rebalance(flatOut).Outlook()
	wrong := func(c api.Change) bool { return c.Reason != want || (c.Bytes > 0) != copies }
	if len(outlook.Changes) == 0 || slices.ContainsFunc(outlook.Changes, wrong) {
		w.tb.Errorf("the changes are %+v, want all for %s", outlook.Changes, want)
	}
}

func TestLeadershipAloneMovesWhereThatIsEnough(t *testing.T) {
	w := newWorld(t, plain(4)...)
	w.topic("orders", mib, slices.Repeat([]metadata.Nodes{{1, 2, 3}, {1, 2, 4}, {1, 3, 4}, {2, 3, 4}}, 3)...)
	w.expectReasons(api.ForTopicLeaders, false)
	outlook := w.Rebalance(flatOut).Outlook()
	first := outlook.Nodes[0]
	if first.Before.Leaders != 9 || first.After.Leaders != 3 || first.After.Bytes != 9*mib {
		t.Errorf("the outlook of node 1 is %+v", first)
	}
	w.rebalance()
	w.expectCounts(w.assignment("orders"), []int{9, 9, 9, 9}, []int{3, 3, 3, 3})
	w.between("the bytes copied", float64(w.copied), 0, 0)
}

func TestBusyTopicsOfOnePartitionGetDifferentLeaders(t *testing.T) {
	w := newWorld(t, plain(3)...)
	for i, replicas := range slices.Repeat([]metadata.Nodes{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}, 3) {
		p := w.topic(fmt.Sprint(i), mib, replicas).Partitions[0]
		if replicas[0] == 1 {
			w.busy[p.ID] = 10 * mib
		}
	}
	w.pass(10 * time.Second)
	w.rebalance()
	w.expectCounts(slices.Concat(w.assignment("0"), w.assignment("3"), w.assignment("6")), []int{3, 3, 3}, []int{1, 1, 1})
	w.between("the bytes copied", float64(w.copied), 0, 0)
}

func TestASmallDiskGetsASmallShare(t *testing.T) {
	w := newWorld(t, plain(3)...)
	for n, capacity := range []int64{4000 * mib, 4000 * mib, 1000 * mib} {
		w.nodes[ids.Node(n+1)].capacity = capacity
	}
	for i := range 45 {
		w.topic(fmt.Sprint(i), 20*mib, metadata.Nodes{ids.Node(1 + i%3)})
	}
	w.expectReasons(api.ForDisks, true)
	w.rebalance()
	w.between("what the small disk holds, in MiB", float64(w.Board.Node(3).Held/mib), 100, 100)
}

func TestARebalanceMendsTheRacksThatStatusNames(t *testing.T) {
	w := newWorld(t, "a", "a", "b", "b")
	w.topic("orders", mib, metadata.Nodes{1, 2}, metadata.Nodes{3, 4})
	if problems := w.Crowded(); len(problems) != 1 || len(problems[0].Partitions) != 2 || problems[0].Code != api.Rack {
		t.Errorf("the problems are %+v", problems)
	}
	w.expectReasons(api.ForRacks, true)
	w.rebalance()
	if problems := w.Crowded(); len(problems) > 0 {
		t.Errorf("afterwards the problems are %+v", problems)
	}
}

func TestARebalanceGoesOnIntoTheRoomThatItHasFreed(t *testing.T) {
	w := newWorld(t, plain(2)...)
	w.nodes[2].capacity = 1000 * mib
	w.topic("large", 900*mib, metadata.Nodes{2})
	w.topic("small", mib, metadata.Nodes{1}, metadata.Nodes{1})
	w.expectReasons(api.ForRoom, true)
	w.rebalance()
	w.expectCounts(w.assignment("small"), []int{1, 1}, []int{1, 1})
	if again := w.Rebalance(flatOut).Moves; len(again) > 0 {
		t.Errorf("a second moves %+v", again)
	}
}

func TestASmallChangeOfSizesGivesARebalanceNothingToDo(t *testing.T) {
	w := newWorld(t, plain(4)...)
	for i := range 200 {
		w.topic(fmt.Sprint(i), int64(1+i%7*i)*mib, metadata.Nodes{ids.Node(1 + i%2)})
	}
	w.rebalance()
	for _, p := range w.State.Partitions() {
		w.sizes[p.ID] += w.sizes[p.ID] / 100 * int64(p.Leader%3)
	}
	w.report()
	if again := w.Rebalance(flatOut).Moves; len(again) > 0 {
		t.Errorf("it moves %+v", again)
	}
}

func TestADiskThatCannotReachItsShareSetsOffNoTrading(t *testing.T) {
	w := newWorld(t, plain(4)...)
	for n, capacity := range []int64{3000 * mib, 3000 * mib, 3000 * mib, 1000 * mib} {
		w.nodes[ids.Node(n+1)].capacity = capacity
	}
	for i, p := range w.topic("orders", 0, slices.Repeat([]metadata.Nodes{{1, 2}, {2, 3}, {3, 1}}, 4)...).Partitions {
		w.sizes[p.ID] = 30*mib + int64(i)*mib/6
	}
	w.report()
	w.rebalance()
	w.between("the MiB copied for six replicas of 30 to 32", float64(w.copied/mib), 180, 192)
}

func TestARebalancePlansNoMoveThatWouldWaitForAFullDisk(t *testing.T) {
	w := newWorld(t, plain(3)...)
	for _, p := range w.topic("orders", mib, slices.Repeat([]metadata.Nodes{{1, 2, 3}}, 6)...).Partitions {
		w.apply(metadata.Command{Alter: []metadata.Alter{{Partition: p.ID, Version: p.Version, Drop: metadata.Nodes{3}}}})
	}
	w.fillUp(3)
	if moves := w.Rebalance(flatOut).Moves; len(moves) > 0 {
		t.Errorf("it moves %+v", moves)
	}
}

func TestARebalanceSaysWhatItLeaves(t *testing.T) {
	w := newWorld(t, "a", "a", "b")
	w.topic("orders", mib, metadata.Nodes{1, 2}, metadata.Nodes{1, 3})
	w.kill(3)
	left := w.Rebalance(flatOut).Unmended()
	if len(left) != 2 || !slices.Equal(slices.Concat(left[0].Partitions, left[1].Partitions), []string{"orders/0", "orders/1"}) {
		t.Errorf("it says %+v", left)
	}
}

func (w *world) declareRebalance(o metadata.Options, moves []metadata.Retarget) {
	spec := metadata.JobSpec{Kind: metadata.KindRebalance, Node: ids.NoNode, Options: o, Moves: moves}
	w.apply(metadata.Command{Declare: &metadata.Declare{At: w.Now, Jobs: []metadata.JobSpec{spec}}})
}

func TestAMoveThatIsTakenBackKeepsTheCopyThatIsCurrent(t *testing.T) {
	w := newWorld(t, plain(4)...)
	p := w.topic("orders", 100*mib, metadata.Nodes{1, 2}).Partitions[0]
	w.nodes[4].broken = metadata.Nodes{1, 2, 3}
	w.declareRebalance(flatOut, []metadata.Retarget{{Partition: p.ID, Was: p.Replicas, To: metadata.Nodes{3, 4}}})
	w.pass(2 * time.Second)
	w.kill(2)
	w.fillUp(4)
	w.finish()
	if _, p = w.State.Partition(p.ID); !p.ISR.HasAll(metadata.Nodes{1, 3}) {
		t.Errorf("the partition is %+v", p)
	}
}

func TestALaterPlanIsPacedThoughTheDeadlineHasPassed(t *testing.T) {
	w := newWorld(t, plain(2)...)
	w.nodes[2].capacity = 1100 * mib
	w.topic("large", 900*mib, metadata.Nodes{2})
	w.topic("small", 300*mib, metadata.Nodes{1}, metadata.Nodes{1})
	within := metadata.Options{Within: 100 * time.Second}
	w.declareRebalance(within, w.Rebalance(within).Moves)
	for len(w.queue()) > 0 {
		w.between("the bytes a second", w.pass(time.Second), 0, 1.2*float64(w.State.Settings.MoveRate))
	}
	w.between("the MiB copied", float64(w.copied/mib), 1200, 1200)
}

func TestADrainDoesNotCrowdARackThoughItKeepsBoth(t *testing.T) {
	w := newWorld(t, "a", "a", "b", "b", "a", "b")
	w.topic("orders", mib, metadata.Nodes{1, 2, 3, 4})
	w.expect(w.plan(metadata.Options{To: metadata.Nodes{5}}, 4)[0], api.JobRefused, api.Rack, "crowd one")
	w.drain(4, metadata.Options{To: metadata.Nodes{6}})
	w.expect(w.plan(metadata.Options{To: metadata.Nodes{5}}, 4)[0], api.JobRefused, api.Rack, "crowd one")
}

func TestANodeThatALaterDrainNamesIsLeftForIt(t *testing.T) {
	w := newWorld(t, plain(6)...)
	w.topic("orders", mib, slices.Repeat([]metadata.Nodes{{1, 3, 4}, {2, 3, 4}}, 6)...)
	w.drain(4, metadata.Options{To: metadata.Nodes{5}, At: w.Now.Add(time.Minute)})
	w.expect(w.plan(metadata.Options{To: metadata.Nodes{5}}, 3)[0], api.JobRefused, api.NoReceiver, "the drain of node 4 could not finish")
	w.drain(3, flatOut)
	w.between("the seconds that both take", w.finish(), 60, 65)
}

func TestADrainGoesToTheNodesThatItNames(t *testing.T) {
	w := newWorld(t, plain(6)...)
	w.topic("orders", mib, metadata.Nodes{4, 1}, metadata.Nodes{2, 4}, metadata.Nodes{4, 5})
	w.expect(w.plan(metadata.Options{To: metadata.Nodes{5}}, 4)[0], api.JobRefused, api.NoReceiver, "distinct nodes")
	w.drain(4, metadata.Options{To: metadata.Nodes{5, 3}})
	w.finish()
	if replicas, _ := w.counts(w.assignment("orders")...); replicas[2]+replicas[4] != 4 {
		t.Errorf("the nodes have %v replicas", replicas)
	}
}

// filling has four nodes, of which the last has a small disk and a share of a topic.
func filling(t *testing.T) *world {
	w := newWorld(t, plain(4)...)
	w.nodes[4].capacity = 1000 * mib
	w.topic("orders", 100*mib, slices.Repeat([]metadata.Nodes{{1, 2}, {2, 3}, {3, 4}, {4, 1}}, 2)...)
	return w
}

func TestADiskThatIsFillingIsRelievedBeforeItIsFull(t *testing.T) {
	w := filling(t)
	w.writes = mib
	var named bool
	for range 10 * time.Minute / time.Second {
		w.pass(time.Second)
		named = named || len(w.reliever.Problems(w.View)) > 0
		if free := w.Board.Node(4).Figures.Free; free < 100*mib {
			t.Fatalf("node 4 is down to %d MiB", free/mib)
		}
	}
	if !named || w.State.JobFor(metadata.KindRelief, ids.NoNode) == nil {
		t.Errorf("it was named: %v; the jobs are %+v", named, w.State.Jobs)
	}
}

func TestAJobThatIsHoursAwayHoldsUpNoRelief(t *testing.T) {
	for name, declare := range map[string]func(*world, metadata.Options){
		"a rebalance":           func(w *world, o metadata.Options) { w.declareRebalance(o, w.Rebalance(o).Moves) },
		"the node's own drain":  func(w *world, o metadata.Options) { w.drain(4, o) },
		"the drain of its peer": func(w *world, o metadata.Options) { w.drain(3, o) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, plain(5)...)
			w.nodes[4].capacity = 1000 * mib
			w.topic("orders", 70*mib, slices.Repeat([]metadata.Nodes{{4, 3}}, 10)...)
			declare(w, metadata.Options{At: w.Now.Add(8 * time.Hour)})
			w.writes = 100 << 10
			w.pass(5 * time.Minute)
			w.between("the MiB that are free", float64(w.Board.Node(4).Figures.Free/mib), 150, 1000)
		})
	}
}

func TestTheWritesOfANodeThatHasDiedAreForgotten(t *testing.T) {
	w := newWorld(t, plain(2)...)
	w.busy[w.topic("orders", mib, metadata.Nodes{2}).Partitions[0].ID] = 50 * mib
	w.pass(time.Minute)
	w.kill(2)
	w.pass(5 * time.Minute)
	w.between("the MiB that it is expected to grow", float64(w.disks()[2].growth/mib), 0, 20)
}

func TestAReliefMovesNoMoreThanItMust(t *testing.T) {
	w := filling(t)
	w.nodes[4].capacity = 450 * mib
	w.pass(time.Minute)
	w.between("the MiB copied", float64(w.copied/mib), 100, 100)
	if problems := w.reliever.Problems(w.View); len(problems) > 0 {
		t.Errorf("afterwards the problems are %+v", problems)
	}
}

func TestAReliefDoesNotWaitForAReceiverThatIsGone(t *testing.T) {
	w := newWorld(t, plain(3)...)
	w.nodes[2].capacity = 10_000 * mib
	w.topic("orders", 4500*mib, metadata.Nodes{1, 2}, metadata.Nodes{1, 2})
	w.pass(reliefAfter + 2*time.Second)
	if len(w.queue()) != 1 {
		t.Fatalf("the jobs are %+v", w.State.Jobs)
	}
	w.kill(3)
	w.pass(time.Minute)
	problems := w.reliever.Problems(w.View)
	if len(w.queue()) > 0 || len(problems) != 1 || !strings.HasPrefix(problems[0].Remedy, "add a node") {
		t.Errorf("the jobs are %+v, and the problems %+v", w.queue(), problems)
	}
}

func TestWithoutRoomElsewhereStatusSaysWhatToDo(t *testing.T) {
	w := filling(t)
	for _, n := range w.nodes {
		n.capacity = 450 * mib
	}
	w.pass(time.Minute)
	problems := w.reliever.Problems(w.View)
	if len(w.State.Jobs) > 0 || len(problems) != 4 || problems[0].Code != api.DiskFilling || !strings.HasPrefix(problems[0].Remedy, "add a node") {
		t.Errorf("the jobs are %+v, and the problems %+v", w.State.Jobs, problems)
	}
}
