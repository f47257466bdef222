package drain

import (
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

var flatOut = metadata.Options{Rate: units.Unlimited}

func TestOneJobCopiesAtATimeAndNoneThatWaitsHoldsTheQueue(t *testing.T) {
	w := newWorld(t, plain(6)...)
	for n := range ids.Node(3) {
		w.topic(string('a'+rune(n)), 1000*mib, metadata.Nodes{4 + n, 1})
	}
	options := metadata.Options{Rate: mib, Exclude: metadata.Nodes{3}}
	w.drain(4, options)
	w.drain(5, metadata.Options{Rate: 2 * mib, Exclude: metadata.Nodes{2}})
	w.drain(6, metadata.Options{Rate: 4 * mib, Exclude: metadata.Nodes{2}, At: w.Now.Add(time.Hour)})
	rate := func(want float64) {
		t.Helper()
		w.pass(4 * time.Second)
		w.between("the rate", w.pass(time.Second)/mib, want*0.95, want*1.05)
	}
	rate(1)
	w.expect(w.status(5), api.JobQueued, api.Queued, "drain of node 4")
	w.expect(w.status(6), api.JobScheduled, "", "")

	w.drain(4, metadata.Options{Paused: true})
	rate(2)
	w.drain(4, options)
	rate(1)
	w.nodes[2].silent = true
	rate(2)
	w.expect(w.status(4), api.JobBlocked, api.ReceiverStalled, "node 2, does not answer")
	w.nodes[2].silent = false
	rate(1)

	// What restores redundancy goes first.
	w.kill(6)
	w.drain(6, metadata.Options{Rate: 4 * mib})
	rate(4)
}

func TestTheThinnestGoFirstAndAreHandedOverOneByOne(t *testing.T) {
	w := fourNodes(t, 80*mib)
	w.topic("pair", mib, metadata.Nodes{4, 1})
	w.topic("lone", mib, metadata.Nodes{4})
	w.drain(4, metadata.Options{Rate: mib})
	for _, name := range []string{"lone", "pair"} {
		if next := w.status(4).Moves[0].Topic; next != name {
			t.Errorf("%s goes before %s", next, name)
		}
		w.pass(1400 * time.Millisecond)
		if p := w.State.Topic(name).Partitions[0]; p.Replicas.Has(4) {
			t.Errorf("%s is still on %v", name, p.Replicas)
		}
	}
}

func TestACopyTriesOtherSourcesAndSaysWhenAllFail(t *testing.T) {
	w := fourNodes(t, 80*mib)
	w.nodes[3].broken = metadata.Nodes{1, 2, 4}
	w.drain(4, flatOut)
	w.pass(5 * time.Second)
	w.expect(w.status(4), api.JobBlocked, api.ReceiverStalled, "node 3: no route")
	w.nodes[3].broken = metadata.Nodes{2, 4}
	w.finish()
	if events := w.status(4).Receipt.Events; len(events) < 2 || events[len(events)-1].What != "unblocked" {
		t.Errorf("the receipt has %v", events)
	}
}

func TestAReceiverThatIsDownGetsTheTimeOfARestart(t *testing.T) {
	w := newWorld(t, plain(3)...)
	w.topic("orders", 100*mib, metadata.Nodes{3})
	w.topic("ballast", 100*mib, metadata.Nodes{1})
	w.drain(3, metadata.Options{Rate: 10 * mib})
	w.pass(time.Second)
	w.kill(2)
	w.pass(w.State.Settings.SessionTimeout - time.Second)
	w.expect(w.status(3), api.JobBlocked, api.ReceiverStalled, "node 2, is down")
	w.between("the rest", w.finish(), 10, 13)
}

func TestAnExcludedReceiverGetsNothingEvenIfNoOtherCan(t *testing.T) {
	w := fourNodes(t, 80*mib)
	w.drain(4, metadata.Options{Rate: mib})
	w.pass(time.Second)
	w.drain(4, metadata.Options{Rate: mib, Exclude: metadata.Nodes{3}})
	w.tick()
	w.between("the rate", w.pass(time.Second), 0, 0)
	w.expect(w.status(4), api.JobBlocked, api.NoReceiver, "only node 3")
}

func TestADrainTakesOverFromAPausedRebalance(t *testing.T) {
	w := fourNodes(t, 80*mib)
	order := metadata.JobSpec{Kind: metadata.KindRebalance, Node: ids.NoNode, Options: metadata.Options{Paused: true}, Moves: w.Rebalance(metadata.Options{})}
	w.apply(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{order}}})
	w.drain(4, flatOut)
	w.pass(2 * time.Second)
	if job := w.status(4); !job.SafeToStop {
		t.Errorf("the drain is %+v", job)
	}
}

func TestTheOldCopyStaysUntilThoseThatStayHaveBeenHeardFrom(t *testing.T) {
	w := fourNodes(t, 80*mib)
	w.nodes[2].silent = true // and so still in every in-sync set
	w.drain(4, flatOut)
	w.pass(5 * time.Second)
	job := w.status(4)
	if w.expect(job, api.JobBlocked, api.ReplicaDown, "node 2, which keeps a copy"); job.ReplicasLeft != 8 {
		t.Errorf("%d of 8 old copies are left", job.ReplicasLeft)
	}
	w.nodes[2].silent = false
	w.finish()
}

func TestTheVerdict(t *testing.T) {
	w := newWorld(t, plain(5)...)
	w.topic("held", mib, metadata.Nodes{4, 1, 2})
	w.topic("other", mib, metadata.Nodes{5, 1})
	verdict := func(when string, node ids.Node, want bool, named ...string) {
		t.Helper()
		safe, problems := w.SafeToStop(node)
		if safe != want || len(named) > 0 && (len(problems) != 1 || !slices.Equal(problems[0].Partitions, named)) {
			t.Errorf("%s: safe is %v with %+v", when, safe, problems)
		}
	}
	verdict("empty, and not declared", 3, false)
	w.drain(4, metadata.Options{Exclude: metadata.Nodes{5}})
	verdict("declared", 4, false)
	w.finish()
	verdict("done", 4, true)
	w.kill(5)
	verdict("a partition that it never held is short", 4, true)
	w.nodes[3].silent = true
	w.pass(4 * time.Second)
	verdict("a copy is unknown", 4, false, "held/0")
	w.nodes[3].silent = false
	w.tick()
	verdict("it is known again", 4, true)
	w.apply(metadata.Command{Cancel: &metadata.Cancel{Kind: metadata.KindDrain, Node: 4}})
	verdict("cancelled", 4, false)

	w = newWorld(t, plain(2)...)
	w.drain(1, flatOut)
	w.pass(5 * time.Second)
	verdict("it still votes", 1, false)
	w.expect(w.status(1), api.JobBlocked, api.NoQuorum, "keeps its vote")
}
