package sim

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
)

// journals is how many partitions of the transactions topic are in use.
const journals = 2

// txnOffice is the office of a coordinator of transactions.
type txnOffice struct{ *coordinator[*txn.Machine] }

func (p *process) coordinating(journal *ledger) *coordinator[*txn.Machine] {
	kind := func(c *coordinator[*txn.Machine]) office[*txn.Machine] { return txnOffice{c} }
	return takeSeat(p, journal, &p.coordinators[journal.id.Index], kind)
}

// petition stands in for Coordinator.decide.
func (p *process) petition(journal *ledger, answer func(reply), decide func(*txn.Machine, time.Time, txn.Wait) txn.Admission) {
	until := p.monotonic().Add(answerWithin)
	var result txn.Admission
	try := func(m *txn.Machine, now time.Time, ticket statemachine.Ticket) progress {
		result = decide(m, now, txn.Wait{Ticket: ticket, Until: until})
		if result.Held {
			p.w.counts[heldRequests]++
			return awaitsMachine
		}
		return awaitsCommit
	}
	grant := func() {
		if result.Err != nil {
			answer(reply{err: result.Err})
			return
		}
		answer(reply{producer: result.Producer, serial: result.Serial, missing: len(result.Missing) > 0})
	}
	p.coordinating(journal).submit(&petition[*txn.Machine]{try: try, grant: grant, answer: answer})
}

func (c txnOffice) newMachine() *txn.Machine { return txn.New(c) }

func (c txnOffice) tookOver() {
	w, open := c.host.w, c.countOngoing()
	w.counts[inheritedOpen] += open
	w.counts[inheritedDecisions] += len(c.machine.Summaries(true)) - open
	if w.calm {
		w.counts[calmHandovers] += open
	}
}

func (c txnOffice) tick() {
	before := c.countOngoing()
	c.machine.Tick(c.host.monotonic())
	c.host.w.counts[timeouts] += before - c.countOngoing()
}

func (c txnOffice) dispatch() {
	for _, order := range c.machine.Orders() {
		c.carryOut(order)
	}
}

func (c txnOffice) countOngoing() (n int) {
	for _, s := range c.machine.Summaries(true) {
		if s.State == kmsg.TransactionStateOngoing {
			n++
		}
	}
	return n
}
