package drain

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*world)
		options metadata.Options
		nodes   metadata.Nodes
		code    api.ProblemCode
		words   string
	}{
		"too few nodes": {nodes: metadata.Nodes{3, 4}, code: api.NoReceiver, words: "has a copy already"},
		"every node":    {nodes: metadata.Nodes{1, 2, 3, 4}, code: api.NoReceiver, words: "no node would stay"},
		"excluded":      {options: metadata.Options{Exclude: metadata.Nodes{3}}, code: api.NoReceiver, words: "excluded: node 3"},
		"down":          {arrange: func(w *world) { w.kill(3) }, code: api.NoReceiver, words: "excluded: node 3"},
		"no headroom":   {arrange: func(w *world) { w.nodes[3].capacity = 80 * mib }, code: api.NoSpace, words: "node 3 is 12 MiB short"},
		"no quorum":     {arrange: func(w *world) { w.kill(2); w.kill(3) }, code: api.NoQuorum, words: "without node 4"},
		"another starves": {
			arrange: func(w *world) { w.drain(4, metadata.Options{}) },
			nodes:   metadata.Nodes{3}, code: api.NoReceiver, words: "the drain of node 4 could not finish",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := fourNodes(t, 80*mib)
			if c.arrange != nil {
				c.arrange(w)
				w.report()
			}
			if c.nodes == nil {
				c.nodes = metadata.Nodes{4}
			}
			plans := w.plan(c.options, c.nodes...)
			w.expect(plans[len(plans)-1], api.JobRefused, c.code, c.words)
			if plans[0].State != api.JobRefused {
				t.Errorf("the first is %s", plans[0].State)
			}
		})
	}
}

func TestAPlanShowsDiskUseAndWhatItWouldWaitFor(t *testing.T) {
	w := fourNodes(t, 80*mib)
	w.nodes[3].capacity = 100 * mib
	w.kill(2)
	w.report()
	plan := w.plan(metadata.Options{}, 4)[0]
	w.expect(plan, api.JobPlanned, api.ReplicaDown, "node 2")
	if want := []api.Receiver{{Node: 3, Replicas: 8, BytesLeft: 80 * mib, DiskUseAfter: 0.8}}; !slices.Equal(plan.Receivers, want) || len(plan.Thin) != 8 {
		t.Errorf("receivers %+v, thin %v", plan.Receivers, plan.Thin)
	}
}

// spread returns how far the nodes that stay differ, in bytes as a share of the mean, and in leaderships.
func (w *world) spread() (float64, int) {
	var bytes []int64
	var leaders []int
	var total int64
	for i, l := range w.newPlacer().cluster(w.unforced(flatOut)).Loads() {
		if w.State.Nodes[i].Staying() {
			bytes, leaders, total = append(bytes, l.Bytes), append(leaders, l.Leaders), total+l.Bytes
		}
	}
	return float64(slices.Max(bytes)-slices.Min(bytes)) * float64(len(bytes)) / float64(total), slices.Max(leaders) - slices.Min(leaders)
}

func TestReceiversEvenOutBytesAndLeaderships(t *testing.T) {
	w := newWorld(t, plain(5)...)
	w.topic("ballast", 10*mib, slices.Repeat([]metadata.Nodes{{1}}, 10)...)
	for i := range 30 {
		w.topic(fmt.Sprint("orders", i), 10*mib, metadata.Nodes{5})
	}
	w.drain(5, flatOut)
	w.finish()
	if bytes, leaders := w.spread(); bytes != 0 || leaders != 0 {
		t.Errorf("the nodes differ by %.2f of their bytes and %d leaderships", bytes, leaders)
	}
}

func TestRacksComeBeforeBytes(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "a", "c")
	w.topic("ballast", 1000*mib, metadata.Nodes{5})
	w.topic("orders", mib, metadata.Nodes{3, 1, 2})
	if to := w.plan(metadata.Options{}, 3)[0].Moves[0].To; to != 5 {
		t.Errorf("node %d receives", to)
	}
	options := metadata.Options{Exclude: metadata.Nodes{5}}
	w.expect(w.plan(options, 3)[0], api.JobRefused, api.Rack, "fewer racks")
	options.AcceptFewerRacks = true
	w.expect(w.plan(options, 3)[0], api.JobPlanned, "", "")
}

func TestResizeKeepsCurrentCopiesAndRacks(t *testing.T) {
	w := newWorld(t, "a", "a", "b", "c")
	topic := w.topic("orders", mib, metadata.Nodes{1, 2, 3})
	resized := func(factor int, want ...ids.Node) {
		t.Helper()
		if moves, lacking := w.Resize(factor, w.State.TopicByID(topic.ID)); len(lacking) > 0 || !slices.Equal(moves[0].To, want) {
			t.Errorf("%d replicas: %+v, %+v, want %v", factor, moves, lacking, want)
		}
	}
	resized(4, 1, 2, 3, 4)
	resized(2, 1, 3)
	w.kill(3)
	resized(2, 1, 2)
	if _, lacking := w.Resize(5, topic); len(lacking) != 1 {
		t.Errorf("five replicas on four nodes: %+v", lacking)
	}
}

func (w *world) rebalance() {
	spec := metadata.JobSpec{Kind: metadata.KindRebalance, Node: ids.NoNode, Options: flatOut, Moves: w.Rebalance(flatOut).Moves}
	w.apply(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{spec}}})
	w.finish()
}

func TestOneRebalanceEvensOutAndASecondMovesNothing(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			nodes := 4 + random.IntN(6)
			w := newWorld(t, plain(nodes)...)
			var total int64
			for _, p := range w.topic("orders", 0, slices.Repeat([]metadata.Nodes{{1, 2, 3}}, 90)...).Partitions {
				w.sizes[p.ID] = random.Int64N(100 * mib)
				total += 3 * w.sizes[p.ID]
			}
			w.report()
			w.rebalance()
			bytes, leaders := w.spread()
			w.between("the spread of bytes", bytes, 0, 0.11)
			w.between("the spread of leaderships", float64(leaders), 0, 2)
			w.between("what was moved over the new nodes' share", float64(w.copied)/float64(total)*float64(nodes)/float64(nodes-3), 0.85, 1.1)
			if again := w.Rebalance(flatOut).Moves; len(again) > 0 {
				t.Errorf("a second moves %+v", again)
			}
		})
	}
}

func TestARebalanceKeepsRacksApartAndHeedsExclude(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "a", "b")
	w.topic("orders", mib, slices.Repeat([]metadata.Nodes{{1, 2, 3}}, 20)...)
	moved := 0
	for _, m := range w.Rebalance(metadata.Options{Exclude: metadata.Nodes{5}}).Moves {
		if moved += metadata.FalseFirst(m.To.Has(4)); m.To.Has(5) || !m.To.HasAll(metadata.Nodes{2, 3}) {
			t.Errorf("a partition goes to %v", m.To)
		}
	}
	w.between("the replicas that node 4 gets", float64(moved), 9, 10)
}

func TestAPlanDrainsANodeThatAJobBehindItCopiesTo(t *testing.T) {
	w := newWorld(t, plain(3)...)
	p := w.topic("orders", mib, metadata.Nodes{1}).Partitions[0]
	moves := []metadata.Retarget{{Partition: p.ID, Was: p.Replicas, To: metadata.Nodes{3}}}
	w.apply(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{{Kind: metadata.KindRebalance, Node: ids.NoNode, Moves: moves}}}})
	w.expect(w.plan(metadata.Options{}, 3)[0], api.JobPlanned, "", "")
}
