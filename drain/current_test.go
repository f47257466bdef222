package drain

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// onePartition has 100 MiB on nodes 1, 2 and 4, led by node 1, which node 4 must hand to node 3.
func onePartition(t *testing.T) (*world, ids.Partition) {
	w := newWorld(t, plain(4)...)
	return w, w.topic("orders", 100*mib, metadata.Nodes{1, 2, 4}).Partitions[0].ID
}

func (w *world) dropFromSync(id ids.Partition, n ids.Node) {
	_, p := w.State.Partition(id)
	w.apply(metadata.Command{Alter: []metadata.Alter{{Partition: id, Version: p.Version, Drop: metadata.Nodes{n}}}})
}

func isDamaged(id ids.Partition) func(*heartbeat.Report) {
	return func(r *heartbeat.Report) { r.Unsound = []ids.Partition{id} }
}

func hasForked(id ids.Partition) func(*heartbeat.Report) {
	return func(r *heartbeat.Report) { r.Unsound, r.Forked = []ids.Partition{id}, []ids.Partition{id} }
}

// grows has a node's only copy grow by so many bytes a tick.
func grows(bytes int64) func(*heartbeat.Report) {
	var holds int64
	return func(r *heartbeat.Report) {
		holds += bytes
		r.Sizes[0].Bytes = holds
	}
}

func TestADrainSaysWhyACopyThatStaysIsNotCurrent(t *testing.T) {
	_, id := onePartition(t)
	for name, c := range map[string]struct {
		amend  func(*heartbeat.Report)
		writes int64
		code   api.ProblemCode
		words  string
	}{
		"gaining":   {amend: grows(1000), code: api.ReplicaDown, words: "still catching up"},
		"outrun":    {amend: grows(1000), writes: mib, code: api.ReplicaDown, words: "no faster than producers write"},
		"stuck":     {amend: grows(0), code: api.ReplicaDown, words: "makes no progress"},
		"forked":    {amend: hasForked(id), code: api.Forked, words: "node 2 has committed records"},
		"damaged":   {amend: isDamaged(id), code: api.ReplicaDown, words: "on node 2 is damaged"},
		"full":      {amend: func(r *heartbeat.Report) { r.Full = true }, code: api.NoSpace, words: "node 2 is full"},
		"unreached": {amend: func(r *heartbeat.Report) { r.Unreached = metadata.Nodes{1} }, code: api.Unreachable, words: "cannot dial"},
		"one slow batch": {
			amend: func(r *heartbeat.Report) { r.Notices = []problem.Notice{{Cause: problem.SlowLink(2, 1)}} },
			code:  api.TooSlow, words: "one batch takes seconds",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, id := onePartition(t)
			w.dropFromSync(id, 2)
			w.nodes[2].amend, w.writes = c.amend, c.writes
			w.drain(4, flatOut)
			for range 10 * time.Second / tick {
				w.tick()
				for _, b := range w.status(4).Blockers {
					if strings.Contains(b.Message, "catching up") && name != "gaining" {
						t.Fatalf("the drain says %q", b.Message)
					}
				}
			}
			w.expect(w.status(4), api.JobBlocked, c.code, c.words)
		})
	}
}

func TestAnUnsoundCopyIsNeitherVerifiedNorCountedAsSafe(t *testing.T) {
	for _, n := range []ids.Node{1, 2, 3} { // the leader, a follower, the receiver
		w, id := onePartition(t)
		w.nodes[n].amend = isDamaged(id)
		w.drain(4, flatOut)
		w.pass(5 * time.Second)
		w.expect(w.status(4), api.JobBlocked, api.ReplicaDown, "is damaged")
		if copies := w.State.JobFor(metadata.KindDrain, 4).Copies; copies != 0 {
			t.Errorf("with node %d damaged, %d copies are verified", n, copies)
		}
		w.nodes[n].amend = nil
		w.finish()
		w.nodes[n].amend = isDamaged(id)
		w.tick()
		if w.status(4).SafeToStop {
			t.Errorf("with node %d damaged, node 4 is safe to stop", n)
		}
	}
}

func TestADrainDoesNotDropAForkedCopy(t *testing.T) {
	w, id := onePartition(t)
	w.dropFromSync(id, 4)
	w.nodes[4].amend = hasForked(id)
	w.drain(4, flatOut)
	w.pass(5 * time.Second)
	w.expect(w.status(4), api.JobBlocked, api.Forked, "node 4 has committed records")
}

func TestADamagedSourceIsPassedOver(t *testing.T) {
	w, id := onePartition(t)
	w.nodes[4].amend = isDamaged(id)
	w.drain(4, metadata.Options{Rate: mib})
	w.pass(time.Second)
	if orders := w.nodes[3].orders; len(orders) != 1 || orders[0].Source != 2 {
		t.Errorf("the orders are %+v", orders)
	}
}

func TestANodeThatSpeaksButDoesNotHear(t *testing.T) {
	for n, words := range map[ids.Node]string{2: "node 2, which keeps a copy, does not get the latest", 3: "do not reach the receiver"} {
		w, _ := onePartition(t)
		w.nodes[n].deaf = true
		w.drain(4, flatOut)
		w.pass(5 * time.Second)
		if job := w.status(4); job.State != api.JobBlocked || !strings.Contains(job.Blockers[0].Message, words) {
			t.Errorf("with node %d deaf the job is %s with %+v", n, job.State, job.Blockers)
		}
		w.nodes[n].deaf = false
		w.finish()
	}
	w, _ := onePartition(t)
	w.nodes[4].deaf = true
	w.drain(4, flatOut)
	w.finish() // nothing rests on the node that leaves
}

func TestAChunkOnItsWayCountsAsProgress(t *testing.T) {
	w, _ := onePartition(t)
	w.bandwidth = 0
	w.drain(4, flatOut)
	w.pass(time.Second)
	for arriving, left := range map[int64]int64{30 * mib: 70 * mib, 101 * mib: 1} {
		w.nodes[3].amend = func(r *heartbeat.Report) { r.Copies[0].Arriving = arriving }
		w.tick()
		if got := w.status(4).BytesLeft; got != left {
			t.Errorf("with %d bytes here, %d are left", arriving, got)
		}
	}
}

func TestAReceiptNeverChanges(t *testing.T) {
	w, _ := onePartition(t)
	cancel := func() *api.Receipt {
		w.pass(time.Second)
		w.apply(metadata.Command{Cancel: &metadata.Cancel{Kind: metadata.KindDrain, Node: 4, At: w.Now}})
		return w.status(4).Receipt
	}
	w.drain(4, metadata.Options{Rate: mib})
	halfway := cancel()
	if again := cancel(); halfway.Finished || !reflect.DeepEqual(halfway, again) {
		t.Errorf("cancelled halfway, the receipt is %+v, and then %+v", halfway, again)
	}
	w.drain(4, flatOut)
	w.finish()
	done := w.status(4).Receipt
	if after := cancel(); !done.Finished || !reflect.DeepEqual(done, after) {
		t.Errorf("finished, the receipt is %+v, and then %+v", done, after)
	}
}
