package drain

import (
	"fmt"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

func TestTheDurationIsBytesOverRateWhateverProducersWrite(t *testing.T) {
	for _, partitions := range []int64{1, 8, 100} {
		for _, times := range []int64{0, 2, 20} {
			t.Run(fmt.Sprintf("%d partitions, writes at %d times the rate", partitions, times), func(t *testing.T) {
				w := newWorld(t, plain(2)...)
				assignment := make([]metadata.Nodes, partitions)
				for i := range assignment {
					assignment[i] = metadata.Nodes{2}
				}
				w.topic("orders", 100*mib/partitions, assignment...)
				w.writes = times * 5 * mib / partitions
				options := metadata.Options{Rate: 5 * mib}
				w.between("the plan", *w.plan(options, 2)[0].ETASeconds, 19.99, 20.01)
				w.drain(2, options)
				w.between("the duration", w.finish(), 19.9, 21.5)
			})
		}
	}
}

func TestTheRateHoldsFromTheFirstSecondToTheLast(t *testing.T) {
	w := fourNodes(t, 400*mib)
	w.drain(4, metadata.Options{Rate: 20 * mib})
	for range 20 {
		w.between("the rate", w.pass(time.Second)/mib, 18, 21)
	}
}

func TestASlowReceiverIsToldAndEarnsASecondOfCreditAtMost(t *testing.T) {
	w := fourNodes(t, 400*mib)
	w.bandwidth = 2 * mib
	w.drain(4, metadata.Options{Rate: 10 * mib})
	w.pass(10 * time.Second)
	job := w.status(4)
	w.expect(job, api.JobRunning, api.TooSlow, "of the 10 MiB/s asked for")
	w.between("the ETA", *job.ETASeconds, 185, 195)
	if since, err := time.Parse(time.RFC3339, job.Blockers[0].Since); err != nil || w.Now.Sub(since) < 8*time.Second {
		t.Errorf("it is slow since %v: %v", since, err)
	}
	w.bandwidth = 1 << 40
	w.between("the second of catching up", w.pass(time.Second)/mib, 15, 21)
	w.between("the next", w.pass(time.Second)/mib, 9.5, 10.5)
	w.expect(w.status(4), api.JobRunning, "", "")
}

func TestACopyIsNotCalledSlowBeforeItsRateIsMeasured(t *testing.T) {
	w := fourNodes(t, 400*mib)
	w.drain(4, metadata.Options{Rate: 10 * mib})
	w.pass(3 * time.Second)
	w.bandwidth, w.writes = 0, mib
	w.drain(4, metadata.Options{Rate: 1024})
	w.pass(meterWindow / 2)
	job := w.status(4)
	if w.expect(job, api.JobRunning, "", ""); job.ETASeconds == nil {
		t.Error("there is no ETA")
	}
	w.pass(meterWindow)
	w.expect(w.status(4), api.JobRunning, api.TooSlow, "of the 1 KiB/s asked for")
}

func TestOneWriteInFlightDoesNotMakeACopySlow(t *testing.T) {
	w := fourNodes(t, 400*mib)
	w.drain(4, metadata.Options{Rate: 1024})
	w.pass(3 * meterWindow)
	bandwidth := w.bandwidth
	w.bandwidth, w.writes = 0, mib
	w.tick()
	w.bandwidth, w.writes = bandwidth, 0
	for range meterWindow / tick {
		w.expect(w.status(4), api.JobRunning, "", "")
		w.tick()
	}
}

func TestANewRateHoldsAtOnce(t *testing.T) {
	w := fourNodes(t, 2000*mib)
	w.bandwidth = 100 * mib
	for _, rate := range []int64{10, units.Unlimited, 1, 400, 2, 40} {
		options, want := metadata.Options{Rate: rate * mib}, float64(min(rate, 100))
		if rate == units.Unlimited {
			options.Rate, want = rate, 100
		}
		w.drain(4, options)
		w.pass(2 * tick)
		w.between(fmt.Sprint("the rate at ", rate), w.pass(2*time.Second)/mib, want*0.9, want*1.05)
	}
	w.finish()
	w.between("what was copied", float64(w.copied)/mib, 2000, 2000)
}

func TestAPauseKeepsCopiesAndEarnsNoCredit(t *testing.T) {
	w := fourNodes(t, 100*mib)
	w.drain(4, metadata.Options{Rate: 10 * mib})
	w.pass(3 * time.Second)
	w.drain(4, metadata.Options{Rate: 10 * mib, Paused: true})
	w.tick()
	w.between("the rate in a pause", w.pass(time.Minute), 0, 0)
	w.drain(4, metadata.Options{Rate: 10 * mib})
	w.between("the rest", w.finish(), 6.9, 7.5)
}

func TestWithinMakesUpForAPause(t *testing.T) {
	w := fourNodes(t, 600*mib)
	w.writes = mib
	w.drain(4, metadata.Options{Within: time.Minute})
	w.pass(10 * time.Second)
	w.drain(4, metadata.Options{Within: time.Minute, Paused: true})
	w.pass(20 * time.Second)
	w.drain(4, metadata.Options{Within: time.Minute})
	w.between("the rest", w.finish(), 28, 30)
}

func TestSeveralNodesShareOneDeadline(t *testing.T) {
	w := newWorld(t, plain(3)...)
	w.topic("small", 100*mib, metadata.Nodes{2})
	w.topic("large", 300*mib, metadata.Nodes{3})
	declare := func(within time.Duration) error {
		options := metadata.Options{Within: within}
		d := w.declaration(options, 2, 3)
		err := w.shareDeadline(d.Jobs, w.plan(options, 2, 3))
		if err == nil {
			w.apply(metadata.Command{Declare: &d})
		}
		return err
	}
	for range 2 { // the second time only attaches
		if err := declare(40 * time.Second); err != nil {
			t.Fatal(err)
		}
		w.between("the rate", w.pass(4*time.Second)/mib, 9.5, 10.5)
	}
	if declare(10*time.Second) == nil {
		t.Error("a deadline that has passed is accepted")
	}
	w.between("the rest", w.finish(), 30, 32)
	for _, n := range []ids.Node{2, 3} {
		if events := w.status(n).Receipt.Events; len(events) > 0 {
			t.Errorf("attaching has changed the drain: %v", events)
		}
	}
}

func TestALatencyLimitSlowsTheCopyToATenthAndLetsGo(t *testing.T) {
	for _, rate := range []int64{10 * mib, units.Unlimited} {
		w := fourNodes(t, 1000*mib)
		w.bandwidth = 10 * mib
		w.drain(4, metadata.Options{Rate: rate, MaxLatency: 50 * time.Millisecond})
		w.pass(3 * time.Second)
		w.p99 = 80 * time.Millisecond
		w.pass(4 * time.Second)
		w.between("the slowed rate", w.pass(2*time.Second)/mib, 0.9, 1.1)
		w.expect(w.status(4), api.JobRunning, api.LatencyLimit, "p99 is 80ms")
		w.p99 = 10 * time.Millisecond
		w.pass(6 * time.Second)
		w.between("the rate afterwards", w.pass(2*time.Second)/mib, 9.5, 10.5)
	}
}

func TestALatencyLimitYieldsToTheDeadline(t *testing.T) {
	w := fourNodes(t, 600*mib)
	w.p99 = time.Second
	w.drain(4, metadata.Options{Within: time.Minute, MaxLatency: time.Millisecond})
	w.between("the slowed rate", w.pass(20*time.Second)/mib, 1, 2.5)
	w.between("the rest", w.finish(), 38, 40)
}

func TestSteeringLetsNoFurtherBatchesThrough(t *testing.T) {
	w := fourNodes(t, 32*mib)
	w.batch = mib
	for i := range int64(8) {
		w.drain(4, metadata.Options{Rate: 1000 + i, Paused: i%3 == 2})
		w.pass(5 * tick)
	}
	w.between("the batches copied", float64(w.copied)/mib, 1, 1)
}

func TestATrickleOfWritesLetsNoLargeBatchesThrough(t *testing.T) {
	w := fourNodes(t, 400*mib)
	w.batch, w.writes = mib, 1000
	w.drain(4, metadata.Options{Rate: mib})
	w.between("the rate", w.pass(time.Minute)/mib, 0.95, 1.15)
}
