package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

const (
	ms = time.Millisecond
	// maxMachines bounds the nodes that a seed ever has, removed ones included.
	maxMachines = 16
	// healWithin is how long a cluster may take to converge once the faults have ended.
	healWithin = 2 * time.Minute
	// transactEvery says how rare the seeds with transactions are, which take longer.
	transactEvery = 4
)

// world is one cluster with all that surrounds it.
type world struct {
	*rand.Rand
	climate
	now    time.Duration
	queue  eventQueue
	serial uint64
	// trail is a hash of all that has happened.
	trail  uint64
	counts map[counter]int
	fired  int

	machines []*machine // node n is at n-1
	routes   [maxMachines + 1][maxMachines + 1]route
	// stormy is true from when the cluster is set up until the faults end.
	stormy, healing bool
	// torn are the logs that have lost synced records unawares, and are still excused for it.
	torn []tear
	// underWay is true during a disaster, and generation counts the recoveries from one.
	underWay       bool
	generation     uint64
	storeDownUntil time.Duration
	upgradeProgress

	// truth is the latest metadata that any node has applied.
	truth   *metadata.State
	ledgers map[ids.Partition]*ledger
	suspect []*ledger // to be checked after this event
	// held is what each drain's node held when the drain was first seen.
	held      map[metadata.JobID][]ids.Partition
	terms     map[uint64]ids.Member
	producers []*producer
	writes    []*write
	// posts has an entry for each tenure, oldest first.
	posts []post

	journals     []*ledger
	transactions []*transaction
	// transactors counts those that have not finished.
	transactors int

	// groupLedger is set once the members of the group have started.
	groupLedger *ledger
	members     [groupSeats]*member
}

// climate is what a seed draws once. Seeds differ in kind, since a fault that
// is always there hides the bugs that need its absence.
type climate struct {
	// sturdy clusters commit on two copies at least, and so can bear a loss at
	// any moment. The others have single copies too, and keep their disks.
	sturdy               bool
	shared               bool // one topic uses the shared store
	compacting, expiring bool // some topics are compacted, or have a retention
	// reckless faults take the last complete copy too, and the operator gives records up at the first offer.
	reckless bool
	// disasters is how often the quorum is lost.
	disasters                          int
	wrongClock                         ids.Node
	nodes, racks                       int
	faultEvery, chorePause, writePause time.Duration
	latency, syncTime                  time.Duration
	// One message in so many meets with a fault, and one proposal with an ambush.
	mishapOdds, ambushOdds int
	faults, chores         []func()
	// upgrading clusters are founded by the older release. One in wayBackOdds of their operator's steps is a step back.
	// A hesitant operator finishes only when a remedy needs it, so that losses and disasters meet the lower level too.
	upgrading, hesitant bool
	upgradePause        time.Duration
	wayBackOdds         int
	// transacting clusters have transactional producers, of whose messages one in detourOdds is late, lost or repeated.
	// Those that are calm too see no fault, but only planned work.
	// grouping clusters have a consumer group instead.
	transacting, grouping, calm bool
	detourOdds                  int
}

func newWorld(seed uint64) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(seed, 0)), counts: map[counter]int{},
		ledgers: map[ids.Partition]*ledger{}, held: map[metadata.JobID][]ids.Partition{}, terms: map[uint64]ids.Member{},
	}
	w.climate = climate{
		sturdy: !w.oneIn(3), shared: w.oneIn(4), nodes: 3 + w.IntN(3), racks: pick(w, 1, 1, 2, 3),
		faultEvery: pick(w, 400*ms, 1000*ms, 2500*ms), chorePause: pick(w, 700*ms, 2000*ms), writePause: pick(w, 40*ms, 120*ms, 400*ms),
		latency: pick(w, ms, 5*ms, 20*ms), syncTime: pick(w, ms, 10*ms, 40*ms),
		mishapOdds: pick(w, 30, 300, 3000), ambushOdds: pick(w, 3, 10, 100),
		faults: w.most(w.allFaults()), chores: w.most(w.allChores()),
	}
	w.compacting, w.expiring, w.wrongClock = w.oneIn(2), w.oneIn(4), ids.Node(1+w.IntN(w.nodes))
	switch w.IntN(5) {
	case 0:
		w.reckless = true
	case 1:
		w.disasters = pick(w, 1, 1, 2)
	}
	w.upgrading = seed%3 == 0
	if w.upgrading {
		w.upgradePause, w.wayBackOdds = pick(w, 300*ms, 700*ms, 2000*ms), pick(w, 4, 10)
		w.hesitant = w.oneIn(2) && (w.reckless || w.disasters > 0 || w.oneIn(3))
		w.raises, w.levels = map[quorum.RequestID]bool{}, map[entryID]release.Level{}
	}
	w.transacting, w.grouping = seed%transactEvery == 1, seed%transactEvery == 3
	w.calm = seed%(6*transactEvery) == 5 || seed%(6*transactEvery) == 7
	if w.transacting || w.grouping {
		w.detourOdds = pick(w, 8, 20, 100)
		w.compacting = w.compacting || w.oneIn(2)
	}
	if w.calm {
		w.sturdy, w.reckless, w.disasters, w.chores = true, false, 0, w.plannedChores()
	}
	return w
}

func (w *world) run() {
	defer func() { w.counts[events] = w.fired }()
	w.found()
	w.runUntil("the cluster is set up", w.unready)
	if w.oneIn(6) {
		w.awaitRelief()
	}
	w.stormy = true
	w.repeat(w.faultEvery, func() {
		if w.mayStrike() {
			pick(w, w.faults...)()
		}
	})
	w.repeat(w.chorePause, func() { pick(w, w.chores...)() })
	w.addStaleClients()
	w.repeat(100*ms, w.readNearby)
	if w.upgrading {
		w.repeat(w.upgradePause, w.tendUpgrade)
	}
	for range w.disasters {
		w.after(w.upTo(20*time.Second), nil, w.disaster)
	}
	length := *minEvents
	if w.transacting {
		w.addTransactors()
		length += length / 2 // The transactions would otherwise leave these seeds less time for faults.
	}
	if w.grouping {
		w.addMembers()
	}
	for w.fired < length {
		w.step()
	}
	w.heal()
	if w.oneIn(4) && !w.calm {
		w.outlast()
	}
	w.runUntil("all converges once the faults end", w.unsettled)
	w.checkEnd()
}

// runUntil goes on until obstacle finds none.
func (w *world) runUntil(goal string, obstacle func() string) {
	for deadline := w.now + healWithin; ; {
		for next := w.now + 250*ms; w.now < next; {
			w.step()
		}
		switch why := obstacle(); {
		case why == "":
			return
		case w.now > deadline:
			w.fail(goal, "%s", why)
		}
	}
}

func (w *world) step() {
	e := w.queue.pop()
	w.now = e.at
	switch p := e.on; {
	case p == nil:
		e.do()
	case p.dead:
		return
	case p.paused:
		p.backlog = append(p.backlog, e.do)
		return
	default:
		e.do()
		p.settle()
	}
	w.fired++
	w.trail = (w.trail ^ uint64(e.at) ^ e.serial<<40) * 0x100000001b3
	w.checkSuspects()
}

// after schedules an event. One that is on a process waits while that is paused, and dies with it.
func (w *world) after(delay time.Duration, on *process, do func()) {
	w.queue.push(event{at: w.now + delay, serial: w.unique(), on: on, do: do})
}

// repeat calls do at random intervals until the faults end.
func (w *world) repeat(mean time.Duration, do func()) {
	w.after(w.upTo(2*mean), nil, func() {
		if w.stormy {
			do()
			w.repeat(mean, do)
		}
	})
}

func (w *world) unique() uint64 {
	w.serial++
	return w.serial
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration { return 1 + time.Duration(w.Int64N(int64(d))) }

// spell is how long a fault lasts: shorter or longer than any of the cluster's timeouts.
func (w *world) spell() time.Duration { return w.upTo(pick(w, 100*ms, 1000*ms, 3000*ms, 8000*ms)) }

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }

// most keeps the first of some actions, and about three in four of the others.
func (w *world) most(all []func()) []func() {
	kept := all[:1]
	for _, action := range all[1:] {
		if !w.oneIn(4) {
			kept = append(kept, action)
		}
	}
	return kept
}

func (w *world) tell(format string, args ...any) {
	if *story {
		fmt.Printf("%9.4f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) fail(check, format string, args ...any) {
	panic(violation(fmt.Sprintf("not true that %s: %s", check, fmt.Sprintf(format, args...))))
}

type event struct {
	at     time.Duration
	serial uint64
	on     *process
	do     func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

// eventQueue is a binary heap. container/heap would allocate for every event.
type eventQueue []event

func (q *eventQueue) push(e event) {
	*q = append(*q, e)
	h, i := *q, len(*q)-1
	for ; i > 0 && e.before(&h[(i-1)/2]); i = (i - 1) / 2 {
		h[i] = h[(i-1)/2]
	}
	h[i] = e
}

func (q *eventQueue) pop() event {
	h, n := *q, len(*q)-1
	first, last, i := h[0], h[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && h[child+1].before(&h[child]) {
			child++
		}
		if !h[child].before(&last) {
			break
		}
		h[i] = h[child]
	}
	h[i], *q = last, h[:n]
	return first
}
