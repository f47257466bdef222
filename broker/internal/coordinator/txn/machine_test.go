package txn

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

const (
	id      = "ledger"
	timeout = time.Minute

	commit, abort = true, false
	old, kip890   = false, true
)

var first, second = ids.Partition{Topic: ids.Topic{1}}, ids.Partition{Topic: ids.Topic{2}, Index: 3}

// world is one coordinator with its log and clock.
type world struct {
	t      *testing.T
	m      *Machine
	now    time.Time
	log    []record.Record
	epoch  ids.Epoch
	spare  int64
	ticket statemachine.Ticket
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.UnixMilli(1_700_000_000_000)}
	w.failOver()
	return w
}

func (w *world) Stamp() time.Time                { return w.now }
func (w *world) Reached(time.Duration) time.Time { return w.now }

func (w *world) store() {
	if w.m.Dirty() {
		w.log = append(w.log, w.m.Flush()...)
		w.m.Stored()
	}
}

// failOver starts a coordinator from what is stored.
func (w *world) failOver() {
	w.m = New(w)
	for _, r := range w.log {
		if err := w.m.Replay(r); err != nil {
			w.t.Fatal(err)
		}
	}
	w.epoch++
	w.m.Start(w.now, w.epoch)
}

// pass lets time go by, and ticks only when the machine asks for it.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for !w.m.Due().After(end) {
		w.now = slices.MaxFunc([]time.Time{w.now, w.m.Due()}, time.Time.Compare)
		w.m.Tick(w.now)
		w.store()
		if !w.m.Due().After(w.now) {
			w.t.Fatal("a tick left a timer that has run out")
		}
	}
	w.now = end
}

func (w *world) wait() Wait {
	w.ticket++
	return Wait{Ticket: w.ticket, Until: w.now.Add(10 * time.Second)}
}

func (w *world) init(as Producer) Result {
	defer w.store()
	w.spare++
	return w.m.Init(w.now, w.wait(), Init{ID: id, Producer: as, Timeout: timeout, Spare: w.spare})
}

func (w *world) admit(as Producer, add bool, partitions ...ids.Partition) Admission {
	defer w.store()
	return w.m.Admit(w.now, w.wait(), Admit{ID: id, Producer: as, Partitions: partitions, Add: add})
}

func (w *world) end(as Producer, outcome, raises bool) Result {
	defer w.store()
	w.spare++
	return w.m.End(w.now, w.wait(), End{ID: id, Producer: as, Commit: outcome, Raises: raises, Spare: w.spare})
}

// begin returns a producer that has added the first partition.
func (w *world) begin() Producer {
	w.t.Helper()
	p := w.ok(w.init(Nobody))
	w.ok(w.admit(p, true, first).Result)
	return p
}

// mark carries out the one order that there must be.
func (w *world) mark(by Producer, outcome bool, partitions ...ids.Partition) Order {
	w.t.Helper()
	orders := w.m.Orders()
	if len(orders) != 1 {
		w.t.Fatalf("the orders are %+v", orders)
	}
	o := orders[0]
	if (Producer{o.Marker.Producer, o.Marker.Epoch}) != by || o.Marker.Commit != outcome || !slices.Equal(o.Partitions, partitions) {
		w.t.Fatalf("the order is %+v, want one of %v with commit %v for %v", o, by, outcome, partitions)
	}
	w.m.Marked(w.now, o)
	return o
}

func (w *world) ok(r Result) Producer {
	w.t.Helper()
	if r.Held || r.Err != nil {
		w.t.Fatalf("got %+v", r)
	}
	return r.Producer
}

func (w *world) gives(r Result, want Producer) {
	w.t.Helper()
	if got := w.ok(r); got != want {
		w.t.Fatalf("got %v, want %v", got, want)
	}
}

func (w *world) refuses(r Result, want *kerr.Error) {
	w.t.Helper()
	if r.Err != want {
		w.t.Fatalf("got %+v, want %v", r, want)
	}
}

func (w *world) holds(r Result) {
	w.t.Helper()
	if !r.Held {
		w.t.Fatalf("got %+v, want it held", r)
	}
}

func (w *world) isIn(want kmsg.TransactionState) {
	w.t.Helper()
	if got, _, _ := w.m.Describe(id); got.State != want {
		w.t.Fatalf("it is %+v, want %v", got, want)
	}
}

func TestMarkersAreOrderedOnlyOnceTheDecisionIsStored(t *testing.T) {
	w := newWorld(t)
	p := w.begin()
	w.m.End(w.now, w.wait(), End{ID: id, Producer: p, Commit: true})
	w.m.Flush()
	if orders := w.m.Orders(); len(orders) > 0 {
		t.Fatalf("the orders are %+v", orders)
	}
	w.m.Stored()
	w.mark(p, commit, first)
}

// This is Redpanda's 3616.
func TestACommitSucceedsAgainAfterTheCoordinatorHasDiedInPrepare(t *testing.T) {
	for _, protocol := range []bool{old, kip890} {
		w := newWorld(t)
		p := w.begin()
		next := w.ok(w.end(p, commit, protocol))
		lost := w.m.Orders()[0]
		w.failOver()
		w.gives(w.end(p, commit, protocol), next)
		w.refuses(w.end(p, abort, protocol), kerr.InvalidTxnState)
		w.m.Marked(w.now, lost)
		w.isIn(prepareCommit)
		if again := w.mark(next, commit, first); !again.Marker.Serial.After(lost.Marker.Serial) {
			t.Errorf("%+v follows %+v", again, lost)
		}
		w.pass(time.Second)
		w.failOver()
		w.isIn(completeCommit)
		w.gives(w.end(p, commit, protocol), next)
	}
}

// This is Redpanda's 6019.
func TestBothPartitionsCommitIfTheCoordinatorMovesBetweenTwoAdds(t *testing.T) {
	w := newWorld(t)
	p := w.begin()
	w.failOver()
	w.ok(w.admit(p, true, second, second).Result)
	w.ok(w.end(p, commit, old))
	w.mark(p, commit, first, second)
}

// This is KAFKA-17754.
func TestALateEndIsFencedInTheNextTransaction(t *testing.T) {
	w := newWorld(t)
	p := w.begin()
	next := w.ok(w.end(p, commit, kip890))
	w.mark(next, commit, first)
	w.ok(w.admit(next, true, first).Result)
	w.refuses(w.end(p, commit, kip890), kerr.ProducerFenced)
	w.isIn(ongoing)
}

// This is KAFKA-18575.
func TestABatchOfTheNextEpochIsHeldUntilTheMarkersAreWritten(t *testing.T) {
	w := newWorld(t)
	next := w.ok(w.end(w.begin(), commit, kip890))
	w.holds(w.admit(next, true, first).Result)
	order := w.mark(next, commit, first)
	if got := w.m.Answers(); len(got) != 1 || got[0].Ticket != w.ticket {
		t.Fatalf("it gives back %+v", got)
	}
	if a := w.admit(next, true, first); !a.Serial.After(order.Marker.Serial) {
		t.Errorf("%+v follows %+v", a, order)
	}
}

func TestAHoldEndsInConcurrentTransactions(t *testing.T) {
	w := newWorld(t)
	p := w.begin()
	w.ok(w.end(p, commit, old))
	wait, req := w.wait(), Admit{ID: id, Producer: p, Partitions: []ids.Partition{first}, Add: true}
	w.holds(w.m.Admit(w.now, wait, req).Result)
	w.pass(10 * time.Second)
	if got := w.m.Answers(); len(got) != 1 {
		t.Fatalf("it gives back %+v", got)
	}
	w.refuses(w.m.Admit(w.now, wait, req).Result, kerr.ConcurrentTransactions)
}

func TestOnlyWhatWasAddedIsAdmitted(t *testing.T) {
	w := newWorld(t)
	p := w.begin()
	if a := w.admit(p, false, first, second); a.Serial.Number == 0 || !slices.Equal(a.Missing, []ids.Partition{second}) {
		t.Errorf("got %+v", a)
	}
	w.ok(w.end(p, abort, old))
	if a := w.admit(p, false, first); len(a.Missing) != 1 {
		t.Errorf("after the end: %+v", a)
	}
}

func TestInitAbortsAndFencesAndAZombieCannotFenceBack(t *testing.T) {
	w := newWorld(t)
	zombie := w.begin()
	w.holds(w.init(Nobody))
	w.mark(zombie.raised(), abort, first)
	heir := w.ok(w.init(Nobody))
	w.refuses(w.init(zombie), kerr.ProducerFenced)
	w.refuses(w.end(zombie, abort, kip890), kerr.ProducerFenced)
	w.refuses(w.admit(zombie, true, first).Result, kerr.ProducerFenced)
	w.refuses(w.end(Producer{ID: 999}, abort, old), kerr.InvalidProducerIDMapping)
	w.gives(w.init(heir), heir.raised())
	w.failOver()
	w.gives(w.init(heir), heir.raised())
}

func TestAnAbortWithNothingOpenRaisesTheEpochOnlyInTheNewProtocol(t *testing.T) {
	w := newWorld(t)
	p := w.ok(w.init(Nobody))
	w.refuses(w.end(p, abort, old), kerr.InvalidTxnState)
	w.refuses(w.end(p, commit, kip890), kerr.InvalidTxnState)
	w.gives(w.end(p, abort, kip890), p.raised())
	w.gives(w.end(p, abort, kip890), p.raised())
}

func TestATimeoutCountsFromTheFirstAddAndFences(t *testing.T) {
	w := newWorld(t)
	p := w.begin()
	w.pass(timeout - time.Second)
	w.ok(w.admit(p, true, second).Result)
	w.pass(time.Second)
	w.mark(p.raised(), abort, first, second)
	w.refuses(w.admit(p, true, first).Result, kerr.ProducerFenced)
	w.refuses(w.end(p, commit, old), kerr.ProducerFenced)
	w.refuses(w.end(p, commit, kip890), kerr.InvalidTxnState)
	w.refuses(w.m.Init(w.now, w.wait(), Init{ID: id, Producer: Nobody, Timeout: MaxTimeout + 1}), kerr.InvalidTransactionTimeout)
}

func TestASuccessorGivesADeadlineSomeGrace(t *testing.T) {
	w := newWorld(t)
	w.begin()
	w.now = w.now.Add(timeout)
	w.failOver()
	w.pass(grace - time.Second)
	w.isIn(ongoing)
	w.pass(time.Second)
	w.isIn(prepareAbort)
}

// These are KAFKA-20090 and KAFKA-20357.
func TestTheLastEpochLeadsToANewIDAndARetryGetsTheSame(t *testing.T) {
	for name, ask := range map[string]func(*world, Producer) Result{
		"an end":  func(w *world, p Producer) Result { return w.end(p, abort, kip890) },
		"an init": (*world).init,
	} {
		for _, timesOut := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, after a timeout: %v", name, timesOut), func(t *testing.T) {
				w := newWorld(t)
				p := Producer{ID: w.begin().ID, Epoch: LastEpoch}
				w.m.byID[id].producer = p
				if timesOut {
					w.pass(timeout)
				}
				ask(w, p)
				w.mark(p.raised(), abort, first)
				next := w.ok(ask(w, p))
				if next.ID == p.ID || next.Epoch != 0 {
					t.Fatalf("%v follows %v", next, p)
				}
				w.pass(time.Second)
				w.failOver()
				w.gives(ask(w, p), next)
				w.refuses(w.admit(p, true, first).Result, kerr.ProducerFenced)
			})
		}
	}
}

func TestOnlyIdleIDsAreForgotten(t *testing.T) {
	w := newWorld(t)
	w.ok(w.end(w.begin(), commit, old))
	for i := range maxIDs + 1 {
		w.ok(w.m.Init(w.now, w.wait(), Init{ID: fmt.Sprint(i), Producer: Nobody, Timeout: timeout, Spare: int64(100 + i)}))
	}
	if known := len(w.m.Summaries(false)); known > maxIDs {
		t.Errorf("it knows %d ids", known)
	}
	w.now = w.now.Add(idleExpiry)
	w.pass(0)
	w.failOver()
	if left := w.m.Summaries(false); len(left) != 1 || left[0].State != prepareCommit {
		t.Errorf("%d ids are left", len(left))
	}
}

func TestAnOrderSaysWhyAnAbortWasImposed(t *testing.T) {
	for want, end := range map[Cause]func(*world, Producer){
		"":       func(w *world, p Producer) { w.end(p, abort, kip890) },
		timedOut: func(w *world, _ Producer) { w.pass(timeout) },
		fenced:   func(w *world, _ Producer) { w.init(Nobody) },
	} {
		w := newWorld(t)
		p := w.begin()
		end(w, p)
		if got := w.mark(p.raised(), abort, first).Imposed; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPartitionsAndHeldRequestsAreBounded(t *testing.T) {
	w := newWorld(t)
	p := w.begin()
	w.m.partitions = maxPartitions
	if a := w.admit(p, true, second); !errors.Is(a.Err, kerr.PolicyViolation) {
		t.Fatalf("a partition too many gets %+v", a)
	}
	w.ok(w.end(p, commit, old))
	for i := range maxHeld + 1 {
		if a := w.admit(p, true, first); a.Held != (i < maxHeld) {
			t.Fatalf("request %d gets %+v", i, a)
		}
	}
}
