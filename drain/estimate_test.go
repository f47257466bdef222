package drain

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// shape is so many large partitions of 100 MiB, and so many others of some size.
type shape struct {
	large, others int
	each          int64
}

// shaped has such partitions on node 2, which must hand them to node 1 at 200 MiB/s at most.
func shaped(t *testing.T, s shape) *world {
	w := newWorld(t, plain(2)...)
	w.bandwidth = 200 * mib
	if s.large > 0 {
		w.topic("large", 100*mib, slices.Repeat([]metadata.Nodes{{2}}, s.large)...)
	}
	if s.others > 0 {
		w.topic("others", s.each, slices.Repeat([]metadata.Nodes{{2}}, s.others)...)
	}
	return w
}

// near is stricter than the promise of a tenth and a second, since made-up nodes have no bad days.
func (w *world) near(what string, predicted *float64, actual float64) {
	w.tb.Helper()
	if predicted == nil {
		w.tb.Fatalf("%s is missing", what)
	}
	w.between(what, *predicted, actual*0.95-0.5, actual*1.05+0.5)
}

func TestTheEstimateHoldsAtEveryShape(t *testing.T) {
	for name, s := range map[string]shape{
		"large":           {large: 12},
		"empty":           {others: 3000},
		"tiny":            {others: 3000, each: 100},
		"middling":        {others: 1500, each: 256 << 10},
		"large and empty": {large: 3, others: 2500},
		"large and tiny":  {large: 3, others: 2500, each: 100},
	} {
		for _, rate := range []int64{100 * mib, units.Unlimited} {
			t.Run(fmt.Sprint(name, " at ", units.Rate(rate)), func(t *testing.T) {
				w, options := shaped(t, s), metadata.Options{Rate: rate}
				plan := w.plan(options, 2)[0]
				w.drain(2, options)
				w.pass(1200 * time.Millisecond)
				halfway := w.status(2)
				w.expect(halfway, api.JobRunning, "", "")
				rest := w.finish()
				receipt := w.status(2).Receipt
				w.near("the ETA", halfway.ETASeconds, rest)
				w.near("the receipt's prediction", receipt.PredictedSeconds, receipt.ActualSeconds)
				w.between("the receipt's duration", receipt.ActualSeconds, rest+1.1, rest+1.2)
				if unmeasured := rate == units.Unlimited && plan.BytesTotal > 100*mib; !unmeasured {
					w.near("the dry run", plan.ETASeconds, receipt.ActualSeconds)
				} else if plan.ETASeconds != nil {
					t.Errorf("the dry run guesses %.1f s at hardware that nothing has measured", *plan.ETASeconds)
				}
			})
		}
	}
}

func TestAnUnlimitedDrainIsPredictedByTheLastOne(t *testing.T) {
	w := shaped(t, shape{large: 12})
	w.drain(2, flatOut)
	w.finish()
	w.apply(metadata.Command{Cancel: &metadata.Cancel{Kind: metadata.KindDrain, Node: 2, At: w.Now}})
	w.topic("more", 100*mib, slices.Repeat([]metadata.Nodes{{2}}, 6)...)
	w.mover = Mover{}
	w.tick()
	plan := w.plan(flatOut, 2)[0]
	w.drain(2, flatOut) // This replaces the receipt that the dry run went by.
	w.tick()
	w.near("the first ETA", w.status(2).ETASeconds, 3)
	w.finish()
	receipt := w.status(2).Receipt
	w.near("the dry run", plan.ETASeconds, receipt.ActualSeconds)
	w.between("the receipt's prediction", *receipt.PredictedSeconds, *plan.ETASeconds, *plan.ETASeconds)
}

func TestADrainThatWasPausedDoesNotPredictTheNext(t *testing.T) {
	w := shaped(t, shape{large: 12})
	w.drain(2, flatOut)
	w.pass(5 * tick)
	w.drain(2, metadata.Options{Rate: units.Unlimited, Paused: true})
	w.pass(time.Minute)
	w.drain(2, flatOut)
	w.finish()
	w.between("the duration, from its first turn", w.status(2).Receipt.ActualSeconds, 66, 66.5)
	if top := w.topSpeed(); top.bytes != 0 {
		t.Errorf("the top speed is taken to be %s", units.Rate(top.bytes))
	}
}

func TestTheETAFollowsAReceiverThatIsSlowAtSmallCopies(t *testing.T) {
	w := shaped(t, shape{others: 3000, each: 100})
	w.bandwidth = 400 * 100
	w.drain(2, metadata.Options{Rate: 100 * mib})
	w.pass(3 * time.Second)
	job := w.status(2)
	w.expect(job, api.JobRunning, "", "")
	w.near("the ETA", job.ETASeconds, w.finish())
}

func TestWithinAllowsForTheNumberOfCopies(t *testing.T) {
	w, options := shaped(t, shape{large: 3, others: 2500, each: 100}), metadata.Options{Within: 6 * time.Second}
	w.between("the dry run", *w.plan(options, 2)[0].ETASeconds, 5.5, 6)
	w.between("the dry run for too short a time", *w.plan(metadata.Options{Within: 4500 * time.Millisecond}, 2)[0].ETASeconds, 4, 4.5)
	w.drain(2, options)
	w.between("the duration", w.finish(), 5.5, 6.2)
}

func TestWritesToCopiesInLineComeOnTop(t *testing.T) {
	w := shaped(t, shape{others: 1000, each: 100 << 10})
	w.writes = 40 << 10
	w.drain(2, metadata.Options{Rate: 20 * mib})
	w.finish()
	receipt := w.status(2).Receipt
	w.near("the prediction", receipt.PredictedSeconds, receipt.ActualSeconds)
}

func TestAStepLooksOnlyAtTheCopiesWhoseTurnIsNear(t *testing.T) {
	w := shaped(t, shape{others: 3000})
	w.drain(2, flatOut)
	w.pass(time.Second)
	j := w.State.JobFor(metadata.KindDrain, 2)
	w.between("the partitions that a step looks at", float64(len(w.mover.memories[j.ID].concerned)), lookAhead/2, 2*lookAhead)
	job, left := w.status(2), len(w.concerned(j))
	if job.ReplicasLeft != left || len(job.Moves) != maxListed || job.Receivers[0].Replicas < left-lookAhead {
		t.Errorf("of %d replicas the status has %d, %d moves and %+v", left, job.ReplicasLeft, len(job.Moves), job.Receivers)
	}
}

func TestCopiesInLineGetAnotherReceiverTogether(t *testing.T) {
	w := newWorld(t, plain(3)...)
	w.topic("orders", 100, slices.Repeat([]metadata.Nodes{{2}}, 2000)...)
	w.drain(2, flatOut)
	w.pass(3 * tick)
	w.nodes[3].amends = append(w.nodes[3].amends, func(r *heartbeat.Report) { r.Full = true })
	w.pass(2 * tick)
	if receivers := w.status(2).Receivers; len(receivers) != 1 || receivers[0].Node != 1 {
		t.Errorf("the receivers are %+v", receivers)
	}
	w.finish()
}

func TestAJobWithCopiesInLineIsBlockedByAllOfThem(t *testing.T) {
	w := shaped(t, shape{others: 3000, each: mib})
	w.drain(2, metadata.Options{Rate: 1024})
	w.pass(3 * tick)
	w.nodes[1].silent = true
	w.pass(heartbeat.Quiet + 3*tick)
	w.expect(w.status(2), api.JobBlocked, api.ReceiverStalled, "3000 partitions")
}

func TestTheModelIsNotAskedForAJobThatCannotGoOn(t *testing.T) {
	w := fourNodes(t, 800*mib)
	w.topic("everywhere", mib, metadata.Nodes{1, 2, 3, 4})
	w.drain(4, metadata.Options{Rate: 1000 * mib})
	w.drain(3, metadata.Options{Paused: true})
	w.pass(2*time.Second + 5*tick)
	blocked, paused := w.mover.memories[w.State.JobFor(metadata.KindDrain, 4).ID], w.mover.memories[w.State.JobFor(metadata.KindDrain, 3).ID]
	w.expect(w.status(4), api.JobBlocked, api.NoReceiver, "")
	asked := blocked.choices.at
	w.apply(metadata.Command{ReserveProducerIDs: &metadata.ReserveProducerIDs{Count: 1}})
	w.tick()
	if asked.IsZero() || blocked.choices.at != asked || !paused.choices.at.IsZero() {
		t.Errorf("it was asked at %v and %v for the blocked job, and at %v for the paused one", asked, blocked.choices.at, paused.choices.at)
	}
}

func TestASharedDeadlineAllowsForTheNumberOfCopies(t *testing.T) {
	w := newWorld(t, plain(3)...)
	w.topic("empty", 0, slices.Repeat([]metadata.Nodes{{2}}, 2100)...)
	w.topic("large", 300*mib, metadata.Nodes{3})
	options := metadata.Options{Within: 10 * time.Second}
	d := w.declaration(options, 2, 3)
	if err := w.shareDeadline(d.Jobs, w.plan(options, 2, 3)); err != nil {
		t.Fatal(err)
	}
	w.between("the share of the large partition", d.Jobs[1].Options.Within.Seconds(), 7.9, 8)
}
