package sim

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

// verdict is what has become of a transaction, or of one of its batches.
type verdict string

const (
	undecided    verdict = "undecided"
	wasCommitted verdict = "committed"
	wasAborted   verdict = "aborted"
)

func verdictOf(commit bool) verdict {
	if commit {
		return wasCommitted
	}
	return wasAborted
}

// transaction is one as its client means it.
type transaction struct {
	by       *transactor
	producer txn.Producer
	added    map[*ledger]bool
	parts    []part
	// mayCommit means that the client has asked for that before it was fenced.
	mayCommit bool
	// verdict is the first that a marker or an answer gave, and witness says which that was.
	verdict verdict
	witness string
}

type part struct {
	*write
	ledger *ledger
}

func (t *transaction) String() string {
	return fmt.Sprintf("a transaction of %s as %v", t.by.id(), t.producer)
}

// whole reports whether the partition has never lost records by a decision.
func (l *ledger) whole() bool { return l.era == 0 && !l.deleted }

// journalsWhole reports whether coordinators remember all that they have decided. If not, nothing is promised across partitions.
func (w *world) journalsWhole() bool {
	return !slices.ContainsFunc(w.journals, func(l *ledger) bool { return !l.whole() })
}

// acknowledge takes in the answer to EndTxn.
func (t *transaction) acknowledge(commit bool) {
	w := t.by.w
	t.decide(verdictOf(commit), "the answer to its client")
	switch {
	case !commit:
		w.counts[abortsAnswered]++
	case w.calm:
		w.counts[calmCommits]++
	case t.by.raises:
		w.counts[newCommits]++
	default:
		w.counts[oldCommits]++
	}
}

func (t *transaction) decide(v verdict, witness string) {
	w := t.by.w
	switch {
	case !w.journalsWhole():
	case v == wasAborted && w.calm:
		w.fail("planned work aborts no transaction", "%v is aborted by %s", t, witness)
	case v == wasCommitted && !t.mayCommit:
		w.fail("only what the holder of an id commits is committed", "%v is committed by %s", t, witness)
	case t.witness == "":
		t.verdict, t.witness = v, witness
	case v != t.verdict:
		w.fail("no transaction is torn", "%v is %s by %s, and %s by %s", t, t.verdict, t.witness, v, witness)
	}
}

// enterTransactional takes a batch or a marker into the ledger. It shares no code with what it is to judge.
func (l *ledger) enterTransactional(b record.Batch) {
	if !b.Control() {
		l.verdicts[b.BaseOffset()] = undecided
		l.pending = append(l.pending, b)
		return
	}
	v := verdictOf(b.Marker().Commit)
	ends := func(other record.Batch) bool { return other.ProducerID() == b.ProducerID() }
	for _, ended := range l.pending {
		if !ends(ended) {
			continue
		}
		l.verdicts[ended.BaseOffset()] = v
		if l.compacted && v == wasCommitted {
			l.noteKeys(ended)
		}
		if l.whole() {
			l.w.writeOf(ended).transaction.decide(v, fmt.Sprintf("the marker at %d of %s", b.BaseOffset(), l.name))
		}
	}
	l.pending = slices.DeleteFunc(l.pending, ends)
}

// counts reports whether a consumer at read_committed is to get the records of a batch in the ledger.
func (l *ledger) counts(b record.Batch) bool {
	return !b.Transactional() || l.verdicts[b.BaseOffset()] == wasCommitted
}

// readCommitted has a consumer fetch from some leader, from anywhere in its log.
func (w *world) readCommitted() {
	l := w.anyUsersLedger()
	w.atLeader(l, func(p *process, t *protocol.Tenure) {
		held := p.disk.find(l.id)
		o, _ := t.Offsets() // A high watermark that is low does a reader no harm.
		if o.Stable < o.Committed {
			w.counts[heldReaders]++
		}
		from := pick(w, held.anyBoundary(), o.Stable-ids.Offset(w.IntN(20)))
		held.fetch(max(from, o.Start, held.start), o.Stable)
	})
}

// checkReads reads all that a copy would serve at read_committed if it led.
func (l *ledger) checkReads(held *log) {
	if !l.w.transacting || held == nil {
		return
	}
	for at, stable := held.start, held.stable(); at < stable; {
		at = held.fetch(at, stable)
	}
}

// fetch checks one answer to a consumer, and returns where the next begins.
func (l *log) fetch(from, stable ids.Offset) (next ids.Offset) {
	batches := l.from(from)
	batches = batches[:max(len(batches)-len(l.from(stable)), 0)]
	if len(batches) == 0 {
		return stable
	}
	batches = batches[:min(len(batches), pick(l.ledger.w, 1, 5, 50))]
	next = batches[len(batches)-1].NextOffset()
	l.consume(batches, l.abortsIn(from, next))
	return next
}

// consume does with an answer what Kafka's consumer does.
func (l *log) consume(batches []record.Batch, aborts []logstate.Abort) {
	hidden := map[int64]bool{}
	for _, b := range batches {
		for len(aborts) > 0 && aborts[0].First < b.NextOffset() {
			hidden[aborts[0].Producer] = true
			aborts = aborts[1:]
		}
		switch {
		case b.Control() && !b.Marker().Commit:
			delete(hidden, b.ProducerID())
		case holdsTransaction(b) && b.Count() > 0:
			l.checkRead(b, !hidden[b.ProducerID()])
		}
	}
}

func (l *log) checkRead(b record.Batch, shown bool) {
	w := l.ledger.w
	v, entered := l.ledger.verdicts[b.BaseOffset()]
	switch {
	case !entered || !l.ledger.has(b.Epoch(), b.BaseOffset()):
		// It is from before a decision that gave records up.
	case v == undecided, shown && v == wasAborted:
		w.fail("only committed records are read at read_committed", "%v serves the batch at %d, which is %s", l, b.BaseOffset(), v)
	case !shown && v == wasCommitted:
		w.fail("no committed record is hidden", "%v lists the batch at %d as aborted", l, b.BaseOffset())
	case shown:
		w.counts[shownBatches]++
	default:
		w.counts[hiddenBatches]++
	}
}

// unsettledTransactions names a transaction that has not ended everywhere.
func (w *world) unsettledTransactions() string {
	if w.transactors > 0 {
		return "a transactional producer has no answer"
	}
	for _, journal := range w.journals {
		if why := w.unfinishedIn(journal); why != "" {
			return why
		}
	}
	for _, p := range w.truth.Partitions() {
		if why := w.hangingIn(p); why != "" {
			return why
		}
	}
	return ""
}

func (w *world) unfinishedIn(journal *ledger) string {
	if journal.deleted {
		return ""
	}
	c := w.machine(leaderIn(w.truth, journal.id)).process.coordinators[journal.id.Index]
	switch {
	case c == nil || c.ended() || !c.loaded:
		return journal.name + " has no coordinator"
	case len(c.machine.Summaries(true)) > 0:
		return "a transaction hangs in the coordinator of " + journal.name
	}
	return ""
}

// hangingIn comes when no coordinator has anything left to do. Only after a loss does the operator help, with `ebb txn abort`.
func (w *world) hangingIn(p *metadata.Partition) string {
	l, leader := w.ledger(p.ID), w.machine(p.Leader).process
	excused := !l.whole() || !w.journalsWhole()
	for _, n := range p.Replicas {
		held := w.machine(n).disk.find(p.ID)
		if held.stable() == held.committed || excused && n != p.Leader {
			continue
		}
		open := held.transactions.Open()
		if excused {
			w.after(0, leader, func() { leader.abortAll(l, open) })
		}
		return fmt.Sprintf("a transaction hangs: %v is stable up to %d, with %+v open", held, held.stable(), open)
	}
	return ""
}

func (p *process) abortAll(l *ledger, open []logstate.Open) {
	for _, o := range open {
		p.w.tell("operator: abort the transaction of producer %d in %s", o.Producer, l.name)
		p.w.counts[operatorAborts]++
		p.mark(l, record.Marker{Producer: o.Producer, Epoch: o.Epoch}, func(reply) {})
	}
}

// checkCommits holds each transaction that is committed anywhere against the ledgers. checkCopy holds those against the logs.
func (w *world) checkCommits() {
	for _, t := range w.transactions {
		if t.verdict != wasCommitted || !w.journalsWhole() {
			continue
		}
		for _, p := range t.parts {
			present := p.committed != protocol.Span{} && p.ledger.verdicts[p.committed.Base] == wasCommitted
			if !present && p.ledger.whole() {
				w.fail("no committed transaction is lost", "%v is committed by %s, and not at %v of %s", t, t.witness, p.committed, p.ledger.name)
			}
		}
	}
}
