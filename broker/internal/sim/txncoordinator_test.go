package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// journals is how many partitions of the transactions topic are in use.
	journals = 2
	// forever is longer than any seed.
	forever = time.Hour
)

// coordinator stands in for one tenure of a shard.Shard, around the real txn.Machine.
type coordinator struct {
	host    *process
	journal *ledger
	tenure  *protocol.Tenure
	// machine is nil until it is loaded.
	machine *txn.Machine

	// A petition that is not finished is in exactly one of these four, as a shard's call is.
	held                 []*petition
	parked               map[statemachine.Ticket]*petition
	uncommitted, inWrite []*petition

	lastTicket       statemachine.Ticket
	writing, failing bool
	writeBegan       time.Duration
}

// petition is a request on its way through a coordinator.
type petition struct {
	try    func(*txn.Machine, time.Time, txn.Wait) txn.Admission
	answer func(reply)
	until  time.Time
	result txn.Admission
}

func refuseAll(petitions []*petition, err *kerr.Error) {
	for _, pe := range petitions {
		pe.answer(reply{err: err})
	}
}

func (pe *petition) grant() {
	if pe.result.Err != nil {
		pe.answer(reply{err: pe.result.Err})
		return
	}
	pe.answer(reply{producer: pe.result.Producer, serial: pe.result.Serial, missing: len(pe.result.Missing) > 0})
}

// These make a coordinator a txn.Env.

func (c *coordinator) Stamp() time.Time { return c.host.time.Stamp(c.host.uptime()) }

func (c *coordinator) Reached(age time.Duration) time.Time {
	return c.host.time.Reached(c.host.uptime(), age)
}

// coordinating returns the coordinator of a journal that the node leads, and otherwise nil. It starts one for each new tenure.
func (p *process) coordinating(journal *ledger) *coordinator {
	t, err := p.tenure(journal.id)
	if err != nil {
		return nil
	}
	c := p.coordinators[journal.id.Index]
	if c == nil || c.tenure != t {
		c = &coordinator{host: p, journal: journal, tenure: t, parked: map[statemachine.Ticket]*petition{}}
		p.coordinators[journal.id.Index] = c
		p.await(forever, c.mayLoad, c.load)
	}
	return c
}

// petition stands in for Coordinator.decide.
func (p *process) petition(journal *ledger, answer func(reply), try func(*txn.Machine, time.Time, txn.Wait) txn.Admission) {
	pe := &petition{try: try, answer: answer, until: p.monotonic().Add(answerWithin)}
	switch c := p.coordinating(journal); {
	case c == nil:
		answer(reply{err: kerr.NotCoordinator})
	case c.machine == nil:
		c.held = append(c.held, pe)
	default:
		c.apply(pe)
	}
}

func (c *coordinator) ended() bool { return await.IsClosed(c.tenure.Ended()) }

func (c *coordinator) mayLoad() bool {
	o, err := c.tenure.Offsets()
	return c.ended() || err == nil && o.Committed == o.End
}

func (c *coordinator) load() {
	p, w := c.host, c.host.w
	if c.ended() {
		c.resign()
		return
	}
	m := txn.New(c)
	for _, b := range p.disk.find(c.journal.id).batches {
		if w.writeOf(b).journalled {
			w.must(b.Each(m.Replay))
		}
	}
	w.tell("node %d coordinates %s in epoch %d", p.id, c.journal.name, c.tenure.FirstEpoch())
	m.Start(p.monotonic(), c.tenure.FirstEpoch())
	c.machine = m
	open := countOngoing(m)
	w.counts[inheritedOpen] += open
	w.counts[inheritedDecisions] += len(m.Summaries(true)) - open
	if w.calm {
		w.counts[calmHandovers] += open
	}
	held := c.held
	c.held = nil
	for _, pe := range held {
		c.apply(pe)
	}
	c.serve()
}

func countOngoing(m *txn.Machine) (n int) {
	for _, s := range m.Summaries(true) {
		if s.State == kmsg.TransactionStateOngoing {
			n++
		}
	}
	return n
}

// serve is one turn of the loop that runs the timers and starts the writes.
func (c *coordinator) serve() {
	p, m := c.host, c.machine
	if c.ended() {
		c.resign()
		return
	}
	due := func() bool { return !p.monotonic().Before(m.Due()) }
	if due() {
		c.tick()
	}
	c.collect()
	mustWrite := func() bool { return !c.writing && m.Dirty() }
	if mustWrite() {
		c.writing, c.writeBegan = true, p.w.now
		c.inWrite, c.uncommitted = c.uncommitted, nil
		c.write(m.Flush())
	}
	p.await(forever, func() bool { return c.ended() || mustWrite() || due() }, c.serve)
}

func (c *coordinator) stalled() bool { return c.writing && c.host.w.now-c.writeBegan >= shard.Stall }

func (c *coordinator) tick() {
	p, m := c.host, c.machine
	if c.stalled() && !c.failing {
		m.RestartTimers(p.monotonic())
	}
	before := countOngoing(m)
	m.Tick(p.monotonic())
	p.w.counts[timeouts] += before - countOngoing(m)
}

func (c *coordinator) apply(pe *petition) {
	if c.failing {
		pe.answer(reply{err: kerr.CoordinatorNotAvailable})
		return
	}
	c.lastTicket++
	pe.result = pe.try(c.machine, c.host.monotonic(), txn.Wait{Ticket: c.lastTicket, Until: pe.until})
	if pe.result.Held {
		c.host.w.counts[heldRequests]++
		c.parked[c.lastTicket] = pe
	} else {
		c.uncommitted = append(c.uncommitted, pe)
	}
	c.collect()
}

// collect takes the machine's answers and orders, and gives out the answers that wait if the journal is up to date.
func (c *coordinator) collect() {
	for _, a := range c.machine.Answers() {
		pe := c.parked[a.Ticket]
		delete(c.parked, a.Ticket)
		c.apply(pe)
	}
	for _, order := range c.machine.Orders() {
		c.carryOut(order)
	}
	if c.writing || c.machine.Dirty() {
		return
	}
	for _, pe := range c.uncommitted {
		c.host.confirm(c.tenure, c.host.monotonic(), pe.grant)
	}
	c.uncommitted = nil
}

// write repeats some records until they are committed or the tenure ends.
func (c *coordinator) write(records []record.Record) {
	p, w := c.host, c.host.w
	wr := w.writeOwn(c.journal, func(timestamp int64) record.Batch {
		for i := range records {
			records[i].Timestamp = timestamp
		}
		return record.Build(records)
	})
	wr.journalled = true
	p.commitWrite(c.journal, c.tenure, wr, record.Serial{}, forever, func(o outcome) {
		switch {
		case c.ended():
		case o.err == nil:
			c.written()
		default:
			c.giveUp()
			w.after(shard.RetryDelay, p, func() { c.write(records) })
		}
	})
}

func (c *coordinator) giveUp() {
	if !c.failing {
		refuseAll(slices.Concat(c.inWrite, c.uncommitted), kerr.CoordinatorNotAvailable)
		c.inWrite, c.uncommitted, c.failing = nil, nil, true
		c.machine.RestartTimers(c.host.monotonic())
	}
}

func (c *coordinator) written() {
	for _, pe := range c.inWrite {
		pe.grant()
	}
	if c.stalled() {
		c.machine.RestartTimers(c.host.monotonic())
	}
	c.inWrite, c.writing, c.failing = nil, false, false
	c.machine.Stored()
	c.collect()
}

func (c *coordinator) resign() {
	refuseAll(slices.Concat(c.held, c.inWrite, c.uncommitted), kerr.NotCoordinator)
	for _, ticket := range slices.Sorted(maps.Keys(c.parked)) {
		c.parked[ticket].answer(reply{err: kerr.NotCoordinator})
	}
}
