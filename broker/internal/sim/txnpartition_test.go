package sim

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

// This file stands in for what passes between a coordinator and the partitions, in packages transactions and records.

// produceAdmitted serves a Produce request with one batch of a transaction. The request is what its coordinator may be asked.
func (p *process) produceAdmitted(l *ledger, wr *write, journal *ledger, req txn.Admit, answer func(reply)) {
	if !p.mayBegin(l, wr.batch) {
		p.appendAdmitted(l, wr, record.Serial{}, answer)
		return
	}
	p.admit(journal, req, p.w.now+transactions.AdmitWithin, 1, func(r reply) {
		switch {
		case r.err != nil:
			answer(r)
		case r.missing:
			p.w.counts[refusedAdmissions]++
			answer(reply{err: kerr.TransactionAbortable})
		case wr.dawdles:
			p.w.after(p.w.upTo(time.Second), p, func() { p.appendAdmitted(l, wr, r.serial, answer) })
		default:
			p.appendAdmitted(l, wr, r.serial, answer)
		}
	})
}

// mayBegin is false only for a batch that is known to need no admission.
func (p *process) mayBegin(l *ledger, b record.Batch) bool {
	t, err := p.tenure(l.id)
	if err != nil {
		return true
	}
	_, err = t.Confirm(p.monotonic())
	if err != nil {
		return true
	}
	_, err = p.disk.find(l.id).producers.Check(b, record.Serial{})
	return errors.Is(err, logstate.ErrNotAdmitted)
}

// admit stands in for Coordinator.Admit.
func (p *process) admit(journal *ledger, req txn.Admit, deadline time.Duration, tries int, then func(reply)) {
	if p.w.now >= deadline {
		then(reply{err: kerr.NotEnoughReplicas})
		return
	}
	p.callLeader(journal.id, deadline-p.w.now, serveAdmit(journal, req), func(r reply) {
		if passing(r.err) {
			p.backOff(tries, func() { p.admit(journal, req, deadline, tries+1, then) })
		} else {
			then(r)
		}
	})
}

func serveAdmit(journal *ledger, req txn.Admit) handler {
	return func(p *process, answer func(reply)) {
		p.petition(journal, answer, func(m *txn.Machine, now time.Time, wait txn.Wait) txn.Admission { return m.Admit(now, wait, req) })
	}
}

func (p *process) appendAdmitted(l *ledger, wr *write, admitted record.Serial, answer func(reply)) {
	p.withWriter(l, func(t *protocol.Tenure) {
		if t == nil {
			answer(reply{err: protocol.ErrNotLeader})
			return
		}
		p.commitWrite(l, t, wr, admitted, answerWithin, func(o outcome) {
			if errors.Is(o.err, logstate.ErrTransactionState) {
				p.w.counts[lateBatches]++
			}
			// A coordinator that has lost records gives an epoch out again, whose batches then pass for duplicates.
			if o.err == nil && wr.committed != o.span && l.whole() && p.w.journalsWhole() {
				p.w.fail("an acknowledged write is committed", "node %d acknowledges %v of %s, and it is at %v", p.id, o.span, l.name, wr.committed)
			}
			answer(reply{err: o.err})
		})
	})
}

// carryOut tries until every partition has the marker. If the tenure ends first, the next one begins again.
func (c txnOffice) carryOut(order txn.Order) {
	p, left := c.host, len(order.Partitions)
	p.w.tell("node %d orders %+v for %s", p.id, order.Marker, order.ID)
	for _, id := range order.Partitions {
		c.sendMarker(id, order.Marker, 1, func() {
			left--
			if left == 0 && !c.ended() {
				c.machine.Marked(p.monotonic(), order)
				c.collect()
			}
		})
	}
}

func (c txnOffice) sendMarker(id ids.Partition, marker record.Marker, tries int, done func()) {
	p := c.host
	if c.ended() {
		return
	}
	serve := func(leader *process, answer func(reply)) { leader.mark(p.w.ledger(id), marker, answer) }
	p.callLeader(id, answerWithin, serve, func(r reply) {
		// A partition that has seen a later epoch of the producer has nothing open of this one.
		if r.err == nil || errors.Is(r.err, logstate.ErrStaleProducer) {
			done()
			return
		}
		p.backOff(tries, func() {
			p.unlessDeleted(id, done, func() { c.sendMarker(id, marker, tries+1, done) })
		})
	})
}

// unlessDeleted takes a partition for deleted only by metadata that is up to date.
func (p *process) unlessDeleted(id ids.Partition, deleted, otherwise func()) {
	known := func() bool {
		_, part := p.core.State().Partition(id)
		return part != nil
	}
	if known() {
		otherwise()
		return
	}
	p.read(func(o quorum.Outcome) {
		if o.Err != nil || known() {
			otherwise()
			return
		}
		p.w.counts[deletedUnderTransaction]++
		deleted()
	})
}

// mark writes a marker to a partition that the node leads, and answers once that is committed.
func (p *process) mark(l *ledger, marker record.Marker, answer func(reply)) {
	p.withWriter(l, func(t *protocol.Tenure) {
		if t == nil {
			answer(reply{err: protocol.ErrNotLeader})
			return
		}
		p.commitWrite(l, t, p.w.writeOwn(l, marker.Batch), record.Serial{}, answerWithin, func(o outcome) { answer(reply{err: o.err}) })
	})
}
