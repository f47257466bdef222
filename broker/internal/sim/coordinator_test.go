package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

// forever is longer than any seed.
const forever = time.Hour

// coordinator stands in for one tenure of a shard.Shard, around a real machine.
type coordinator[M statemachine.Machine] struct {
	host    *process
	journal *ledger
	tenure  *protocol.Tenure
	office  office[M]
	// machine is set once it is loaded.
	machine M
	loaded  bool

	// A petition that is not finished is in exactly one of these four, as a shard's call is.
	held                 []*petition[M]
	parked               map[statemachine.Ticket]*petition[M]
	uncommitted, inWrite []*petition[M]

	lastTicket       statemachine.Ticket
	writing, failing bool
	writeBegan       time.Duration
}

// office is what differs between the kinds of coordinator.
type office[M statemachine.Machine] interface {
	newMachine() M
	// tookOver follows the load.
	tookOver()
	tick()
	// dispatch follows every change.
	dispatch()
}

// progress is how far the machine has taken a petition.
type progress int

const (
	awaitsCommit progress = iota
	awaitsMachine
	awaitsNothing
)

// petition is a request on its way through a coordinator.
type petition[M statemachine.Machine] struct {
	try func(M, time.Time, statemachine.Ticket) progress
	// grant gives out what try has found.
	grant  func()
	answer func(reply)
	// light says that it is tried even while the journal takes no writes.
	light bool
}

func refuseAll[M statemachine.Machine](petitions []*petition[M], err *kerr.Error) {
	for _, pe := range petitions {
		pe.answer(reply{err: err})
	}
}

// These give a machine its clock.

func (c *coordinator[M]) Stamp() time.Time { return c.host.time.Stamp(c.host.uptime()) }

func (c *coordinator[M]) Reached(age time.Duration) time.Time {
	return c.host.time.Reached(c.host.uptime(), age)
}

// takeSeat returns the coordinator of a journal that the node leads, and otherwise nil. It seats a new one for each tenure.
func takeSeat[M statemachine.Machine](p *process, journal *ledger, seat **coordinator[M], kind func(*coordinator[M]) office[M]) *coordinator[M] {
	t, err := p.tenure(journal.id)
	if err != nil {
		return nil
	}
	if *seat == nil || (*seat).tenure != t {
		c := &coordinator[M]{host: p, journal: journal, tenure: t, parked: map[statemachine.Ticket]*petition[M]{}}
		c.office = kind(c)
		*seat = c
		p.await(forever, c.mayLoad, c.load)
	}
	return *seat
}

// submit refuses a petition if there is no coordinator.
func (c *coordinator[M]) submit(pe *petition[M]) {
	switch {
	case c == nil:
		pe.answer(reply{err: kerr.NotCoordinator})
	case !c.loaded:
		c.held = append(c.held, pe)
	default:
		c.apply(pe)
	}
}

func (c *coordinator[M]) ended() bool { return await.IsClosed(c.tenure.Ended()) }

func (c *coordinator[M]) mayLoad() bool {
	o, err := c.tenure.Offsets()
	return c.ended() || err == nil && o.Committed == o.End
}

func (c *coordinator[M]) load() {
	p, w := c.host, c.host.w
	if c.ended() {
		c.resign()
		return
	}
	m := c.office.newMachine()
	for _, b := range p.disk.find(c.journal.id).batches {
		if w.writeOf(b).journalled {
			w.must(b.Each(m.Replay))
		}
	}
	w.tell("node %d coordinates %s in epoch %d", p.id, c.journal.name, c.tenure.FirstEpoch())
	m.Start(p.monotonic(), c.tenure.FirstEpoch())
	c.machine, c.loaded = m, true
	c.office.tookOver()
	held := c.held
	c.held = nil
	for _, pe := range held {
		c.apply(pe)
	}
	c.serve()
}

// serve is one turn of the loop that runs the timers and starts the writes.
func (c *coordinator[M]) serve() {
	p, m := c.host, c.machine
	if c.ended() {
		c.resign()
		return
	}
	due := func() bool { return !p.monotonic().Before(m.Due()) }
	if due() && c.stalled() && !c.failing {
		m.RestartTimers(p.monotonic())
	}
	if due() {
		c.office.tick()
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

func (c *coordinator[M]) stalled() bool { return c.writing && c.host.w.now-c.writeBegan >= shard.Stall }

func (c *coordinator[M]) apply(pe *petition[M]) {
	if c.failing && !pe.light {
		pe.answer(reply{err: kerr.CoordinatorNotAvailable})
		return
	}
	c.lastTicket++
	switch progress := pe.try(c.machine, c.host.monotonic(), c.lastTicket); {
	case progress == awaitsNothing:
		c.host.confirm(c.tenure, c.host.monotonic(), pe.grant)
	case progress == awaitsMachine:
		c.parked[c.lastTicket] = pe
	case c.failing:
		pe.answer(reply{err: kerr.CoordinatorNotAvailable})
	default:
		c.uncommitted = append(c.uncommitted, pe)
	}
	c.collect()
}

// collect takes what the machine has to say, and gives out the answers that wait if the journal is up to date.
func (c *coordinator[M]) collect() {
	for _, a := range c.machine.Answers() {
		pe := c.parked[a.Ticket]
		delete(c.parked, a.Ticket)
		c.apply(pe)
	}
	c.office.dispatch()
	if c.writing || c.machine.Dirty() {
		return
	}
	for _, pe := range c.uncommitted {
		c.host.confirm(c.tenure, c.host.monotonic(), pe.grant)
	}
	c.uncommitted = nil
}

// write repeats some records until they are committed or the tenure ends. It often cuts them into batches, as a large write is.
func (c *coordinator[M]) write(records []record.Record) {
	p, w := c.host, c.host.w
	first := records
	if w.oneIn(2) {
		first = records[:1+w.IntN(len(records))]
	}
	wr := w.writeOwn(c.journal, func(timestamp int64) record.Batch {
		for i := range first {
			first[i].Timestamp = timestamp
		}
		return record.Build(first)
	})
	wr.journalled = true
	p.commitWrite(c.journal, c.tenure, wr, record.Serial{}, forever, func(o outcome) {
		switch {
		case c.ended():
		case o.err != nil:
			c.giveUp()
			w.after(shard.RetryDelay, p, func() { c.write(records) })
		case len(first) < len(records):
			c.write(records[len(first):])
		default:
			c.written()
		}
	})
}

func (c *coordinator[M]) giveUp() {
	if !c.failing {
		refuseAll(slices.Concat(c.inWrite, c.uncommitted), kerr.CoordinatorNotAvailable)
		c.inWrite, c.uncommitted, c.failing = nil, nil, true
		c.machine.RestartTimers(c.host.monotonic())
	}
}

func (c *coordinator[M]) written() {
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

func (c *coordinator[M]) resign() {
	refuseAll(slices.Concat(c.held, c.inWrite, c.uncommitted), kerr.NotCoordinator)
	for _, ticket := range slices.Sorted(maps.Keys(c.parked)) {
		c.parked[ticket].answer(reply{err: kerr.NotCoordinator})
	}
}
