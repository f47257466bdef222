package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/release"
)

const (
	// transactionalIDs is above journals, so that some share a coordinator.
	transactionalIDs = 6
	// firstSpare is above the ids of the idempotent producers.
	firstSpare = 1 << 20
	// askAgainAfter is how long a client waits for an answer.
	askAgainAfter = 700 * ms
	// deliverWithin is how long it tries a batch during the faults, before it aborts.
	deliverWithin = 2 * time.Second
)

// transactor is one life of a producer that has a transactional id. It has one request open at a time.
type transactor struct {
	w     *world
	index int // of its id
	// raises means the protocol of KIP-890.
	raises    bool
	timeout   time.Duration
	producer  txn.Producer
	sequences map[*ledger]int32
	favourite *ledger
	// current is its latest transaction. step names the open request, and rises when that has ended.
	current *transaction
	step    int

	// predecessor is the one that this takes the id from. That one is replaced at once, and fenced when this has its epoch.
	predecessor      *transactor
	replaced, fenced bool
}

func (w *world) addTransactors() {
	for index := range transactionalIDs {
		w.startTransactor(index, nil)
	}
	w.repeat(w.writePause, w.readCommitted)
}

func (w *world) startTransactor(index int, predecessor *transactor) {
	c := &transactor{w: w, index: index, raises: w.oneIn(2), producer: txn.Nobody, predecessor: predecessor}
	c.timeout = pick(w, 700*ms, 3000*ms, 10_000*ms)
	if w.calm {
		c.timeout = 10 * time.Second // It is the shortest default of any client: that of Kafka Streams.
	}
	w.transactors++
	c.findCoordinator()
}

func (c *transactor) id() string { return fmt.Sprint("id-", c.index) }

func (c *transactor) String() string { return fmt.Sprintf("%s as %v", c.id(), c.producer) }

// journal returns nil while there is no transactions topic.
func (c *transactor) journal() *ledger {
	t := c.w.truth.Topic(metadata.TransactionsTopic)
	if t == nil {
		return nil
	}
	return c.w.ledger(t.Partitions[c.index%journals].ID)
}

// findCoordinator waits for the level, and has the transactions topic created.
func (c *transactor) findCoordinator() {
	w := c.w
	switch {
	case w.healing:
		w.transactors--
		return
	case c.journal() != nil:
		c.init()
		return
	case c.index == 0 && w.truth.Level.Has(release.Transactions):
		w.create(metadata.TransactionsTopic, 0)
	}
	w.after(300*ms, nil, c.findCoordinator)
}

// insist makes a request of a partition's leader until the answer is final, the partition is gone, or its patience is over.
func (c *transactor) insist(l *ledger, patience time.Duration, serve handler, then func(reply)) {
	w, step, deadline := c.w, c.step, c.w.now+patience
	finish := func(r reply) {
		c.step++
		c.checkReply(l, r)
		then(r)
	}
	tries := 0
	var try func()
	tryAfter := func(pause time.Duration) {
		latest := tries
		w.after(pause, nil, func() {
			if c.step == step && tries == latest {
				try()
			}
		})
	}
	hear := func(r reply) {
		switch {
		case c.step != step:
		case passing(r.err):
			tryAfter(w.upTo(100 * ms))
		default:
			finish(r)
		}
	}
	try = func() {
		if l == nil || l.deleted || w.now > deadline && !w.calm {
			finish(reply{err: errNoAnswer})
			return
		}
		tries++
		p := w.anyLeader(l)
		if p == nil {
			tryAfter(w.upTo(200 * ms))
			return
		}
		w.travel(p, func() {
			serve(p, func(r reply) { w.travel(nil, func() { hear(r) }) })
		})
		tryAfter(askAgainAfter)
	}
	try()
}

// anyLeader returns the process that some node names as a partition's leader, or nil.
func (w *world) anyLeader(l *ledger) *process {
	state := w.truth
	if asked := pick(w, w.machines...).process; asked != nil && asked.shown != nil {
		state = asked.shown
	}
	return w.serving(leaderIn(state, l.id))
}

// checkReply is called with the final answer to each request.
func (c *transactor) checkReply(from *ledger, r reply) {
	w := c.w
	if r.err == nil {
		return
	}
	w.tell("%v is refused: %v", c, r.err)
	switch {
	case w.calm:
		w.fail("planned work gives no transaction an error", "%v gets %v", c, r.err)
	case errors.Is(r.err, logstate.ErrOutOfOrder) && from.whole() && w.journalsWhole():
		w.fail("a producer's next batch is in order", "%v in %s: %v", c, from.name, r.err)
	case c.fenced && !passing(r.err):
		w.counts[fencedZombies]++
	}
}

// init takes the id, or after an error goes to the next epoch (KIP-360).
func (c *transactor) init() {
	w, journal := c.w, c.journal()
	req := txn.Init{ID: c.id(), Producer: c.producer, Timeout: c.timeout}
	serve := func(p *process, answer func(reply)) {
		p.petition(journal, answer, func(m *txn.Machine, now time.Time, wait txn.Wait) txn.Admission {
			req.Spare = w.spare()
			return txn.Admission{Result: m.Init(now, wait, req)}
		})
	}
	c.insist(journal, forever, serve, func(r reply) {
		if r.err != nil {
			c.quit(w.upTo(200 * ms))
			return
		}
		c.become(r.producer)
		if c.predecessor != nil {
			c.predecessor.fenced = true
		}
		c.rest()
	})
}

func (w *world) spare() int64 { return firstSpare + int64(w.unique()) }

func (c *transactor) become(p txn.Producer) {
	if p != c.producer {
		c.producer, c.sequences = p, map[*ledger]int32{}
	}
}

// quit ends this life without a word to the coordinator. The next begins after a while.
func (c *transactor) quit(pause time.Duration) {
	c.w.transactors--
	c.replace(pause)
}

func (c *transactor) replace(pause time.Duration) {
	if !c.replaced {
		c.replaced = true
		c.w.after(pause, nil, func() { c.w.startTransactor(c.index, c) })
	}
}

// sometimes is true of one in so many chances to do what no client does in calm weather.
func (c *transactor) sometimes(odds int) bool { return !c.w.calm && c.w.oneIn(odds) }

func (c *transactor) rest() { c.w.after(c.w.upTo(pick(c.w, ms, 2*c.w.writePause)), nil, c.begin) }

func (c *transactor) begin() {
	w := c.w
	if w.healing {
		w.transactors--
		return
	}
	c.current = &transaction{by: c, producer: c.producer, added: map[*ledger]bool{}}
	w.transactions = append(w.transactions, c.current)
	if c.sometimes(25) {
		c.replace(w.upTo(300 * ms)) // This one goes on as a zombie.
	}
	c.writeSome(1 + w.IntN(3))
}

// writeSome writes so many batches more, and then ends the transaction.
func (c *transactor) writeSome(left int) {
	if left == 0 {
		c.conclude()
		return
	}
	// It often stays with a partition, so that what comes late meets its next transaction.
	if c.favourite == nil || c.favourite.deleted || c.w.oneIn(2) {
		c.favourite = c.w.anyUsersLedger()
	}
	l := c.favourite
	c.add(l, func() {
		c.produce(l, func() { c.writeSome(left - 1) })
	})
}

func (w *world) anyUsersLedger() *ledger {
	for {
		if t := pick(w, w.truth.Topics...); !t.Internal() {
			return w.ledger(pick(w, t.Partitions...).ID)
		}
	}
}

func (c *transactor) admission(l *ledger, add bool) txn.Admit {
	return txn.Admit{ID: c.id(), Producer: c.producer, Partitions: []ids.Partition{l.id}, Add: add}
}

// add is AddPartitionsToTxn, which only the old protocol has.
func (c *transactor) add(l *ledger, then func()) {
	if c.raises || c.current.added[l] {
		then()
		return
	}
	c.current.added[l] = true
	c.insist(c.journal(), forever, serveAdmit(c.journal(), c.admission(l, true)), func(r reply) {
		if r.err != nil {
			c.init()
		} else {
			then()
		}
	})
}

func (c *transactor) produce(l *ledger, then func()) {
	w, journal, req := c.w, c.journal(), c.admission(l, c.raises)
	if journal == nil {
		c.init()
		return
	}
	wr := c.newWrite(l)
	serve := func(p *process, answer func(reply)) { p.produceAdmitted(l, wr, journal, req, answer) }
	if c.sometimes(10) {
		wr.dawdles = true
		// The application aborts while its batch is on its way.
		if p := w.anyLeader(l); p != nil {
			w.travel(p, func() { serve(p, func(reply) {}) })
		}
		w.after(w.upTo(4*w.latency+w.syncTime), nil, c.abortInDoubt)
		return
	}
	c.insist(l, deliverWithin, serve, func(r reply) {
		if r.err != nil {
			c.abortInDoubt()
		} else {
			then()
		}
	})
}

func (c *transactor) newWrite(l *ledger) *write {
	wr := c.w.writeOwn(l, func(timestamp int64) record.Batch {
		from := record.Producer{ID: c.producer.ID, Epoch: c.producer.Epoch, Sequence: c.sequences[l]}
		return record.BuildInTransaction(from, l.anyRecords(timestamp))
	})
	wr.transaction = c.current
	c.sequences[l] += wr.batch.Count()
	c.current.parts = append(c.current.parts, part{wr, l})
	return wr
}

// conclude follows the answer to the last batch.
func (c *transactor) conclude() {
	w := c.w
	switch {
	case c.sometimes(40):
		w.tell("%v abandons its transaction", c)
		c.quit(w.upTo(2 * min(c.timeout, 3*time.Second)))
	case c.sometimes(30):
		w.after(w.upTo(2*min(c.timeout, 3*time.Second)), nil, func() { c.end(true, c.rest) })
	default:
		c.end(!c.sometimes(4), c.rest)
	}
}

// abortInDoubt leaves a batch behind that may yet be written. In the old protocol only a new epoch keeps it out of the next transaction.
func (c *transactor) abortInDoubt() {
	if c.raises {
		c.end(false, c.rest)
	} else {
		c.end(false, c.init)
	}
}

func (c *transactor) end(commit bool, then func()) {
	w, journal, t := c.w, c.journal(), c.current
	req := txn.End{ID: c.id(), Producer: c.producer, Commit: commit, Raises: c.raises, Spare: w.spare()}
	t.mayCommit = t.mayCommit || commit && !c.fenced
	w.tell("%v asks to end, with commit %t", c, commit)
	// A producer that does not insist on its decision leaves it to the coordinator to remember that.
	patience := forever
	if commit && c.sometimes(4) {
		patience = askAgainAfter / 2
	}
	serve := func(p *process, answer func(reply)) {
		if patience != forever {
			w.ambushCoordinator(p.machine)
		}
		p.petition(journal, answer, func(m *txn.Machine, now time.Time, wait txn.Wait) txn.Admission {
			// In the old protocol nothing tells this request from that of the next transaction, which it would end.
			if !c.raises && c.current != t {
				return txn.Admission{Result: txn.Result{Err: kerr.NotCoordinator}}
			}
			return txn.Admission{Result: m.End(now, wait, req)}
		})
	}
	c.insist(journal, patience, serve, func(r reply) {
		switch {
		case r.err == nil:
			t.acknowledge(commit)
			c.become(r.producer)
			then()
		case commit && c.raises && errors.Is(r.err, errNoAnswer):
			c.end(false, then) // The epoch names the transaction, so this succeeds only if the commit has not.
		default:
			c.init()
		}
	})
}

// ambushCoordinator sometimes keeps a decision from the followers while calls still get through, and then has the coordinator crash.
func (w *world) ambushCoordinator(m *machine) {
	if !w.mayStrike() || !w.oneIn(min(w.ambushOdds, 10)) {
		return
	}
	for _, to := range w.machines {
		w.routes[m.id][to.id].rate, w.routes[m.id][to.id].thinUntil = 1000, w.now+200*ms
	}
	w.after(w.upTo(4*w.latency+2*w.syncTime), nil, func() {
		if w.mayStrike() {
			w.crash(m)
		}
	})
}
