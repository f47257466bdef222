package sim

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

// ledger is a partition's committed log: all that any replica's high watermark has ever passed.
//
// It only grows, until a decision gives records up. It is then open, and
// promises nothing until a leader that came after the decision commits a record.
// That leader's log is the ledger from then on.
type ledger struct {
	w    *world
	id   ids.Partition
	name string
	// An epoch has one leader, so the epochs and the end tell which records there are.
	epochs logstate.Epochs
	end    ids.Offset
	keys   map[string]keyHistory
	// verdicts has each batch of a transaction, by its offset, and pending those that have no marker yet.
	verdicts map[ids.Offset]verdict
	pending  []record.Batch

	open bool
	// era counts the decisions that have given records up, and firstEpoch is the first after the latest.
	era        int
	firstEpoch ids.Epoch
	// lossEpoch is the first after the latest --accept-loss. Older records may be destroyed where they have forked.
	lossEpoch ids.Epoch
	// doomed means that a fault may have taken every complete copy.
	doomed bool

	// trimmed is the highest log start that was rightly asked for, and uploaded how far the shared store has ever gone.
	trimmed, uploaded ids.Offset
	// objects are the partition's folder in the shared store. missing means that its leader reports a gap in them.
	objects []*object
	missing bool
	// shown is the latest offset that a client was told, and servedIn the latest epoch in which one was answered.
	shown    ids.Offset
	servedIn ids.Epoch

	producer             *producer // nil if nobody writes to it
	compacted, isJournal bool
	// deleted means that the metadata has no such partition, and condemned that an operator asked for that.
	deleted, condemned bool
	suspect            bool
	// arrivals say when each leader's append took place, in the order of their appends.
	arrivals []trueArrival
	// growth has each rise of the end since records were last given up.
	growth []growth
}

type trueArrival struct {
	epoch ids.Epoch
	span  protocol.Span
	at    time.Duration
}

func (w *world) ledger(id ids.Partition) *ledger {
	if w.ledgers[id] == nil {
		w.ledgers[id] = &ledger{w: w, id: id, name: w.truth.Name(id), keys: map[string]keyHistory{}, verdicts: map[ids.Offset]verdict{}}
	}
	return w.ledgers[id]
}

func (l *ledger) noteAppend(t *protocol.Tenure, span protocol.Span) {
	if l.w.expiring {
		l.arrivals = append(l.arrivals, trueArrival{epoch: t.Log().Epochs().Last(), span: span, at: l.w.now})
	}
}

func (l *ledger) recheck() {
	if !l.suspect {
		l.suspect, l.w.suspect = true, append(l.w.suspect, l)
	}
}

// has reports whether the ledger has the record that an epoch wrote at an offset.
func (l *ledger) has(epoch ids.Epoch, offset ids.Offset) bool {
	return offset < l.end && l.epochs.At(offset) == epoch
}

// commit compares what a log's high watermark is about to pass with the ledger, and enters what is new.
func (l *ledger) commit(from *log, hw ids.Offset) {
	for _, b := range from.from(from.committed) {
		wr, span := l.w.writeOf(b), protocol.Span{Base: b.BaseOffset(), Next: b.NextOffset()}
		if span.Next > hw {
			return
		}
		if b.Epoch() < l.firstEpoch {
			continue // The decision has settled these, one way or the other.
		}
		if l.open {
			l.close(from, span.Base)
		}
		known := l.has(b.Epoch(), span.Base) && (wr.committed == span || wr.era < l.era)
		if !known {
			l.enter(from, b, span)
		}
	}
}

func (l *ledger) enter(from *log, b record.Batch, span protocol.Span) {
	w, wr := l.w, l.w.writeOf(b)
	switch {
	case span.Base != l.end, span.Base > 0 && from.epochs.At(span.Base-1) != l.epochs.Last():
		w.fail("logs agree below the high watermark", "%v commits another record at %d", from, span.Base)
	case wr.era < l.era: // A loss has broken its producer's sequence.
	case wr.committed != protocol.Span{}:
		w.fail("no write is repeated", "%v commits at %d what is at %d", from, span.Base, wr.committed.Base)
	case wr.producer != nil && wr.sequence != wr.producer.due:
		w.fail("a producer's writes keep their order", "%v commits sequence %d where %d is due", from, wr.sequence, wr.producer.due)
	case wr.producer != nil:
		wr.producer.due += b.Count()
	}
	l.checkOrder(wr)
	wr.committed, l.end, l.epochs = span, span.Next, from.epochs.Below(span.Next)
	l.growth = append(l.growth, growth{at: w.now, end: l.end})
	switch {
	case b.Transactional():
		l.enterTransactional(b)
	case l.compacted:
		l.noteKeys(b)
	}
	l.recheck()
}

// giveUp takes in a decision that names the partition, and lets it go back.
func (l *ledger) giveUp(firstEpoch ids.Epoch) {
	if l.producer == nil {
		return
	}
	l.w.tell("  the records of %s from before epoch %d are given up", l.name, firstEpoch)
	l.open, l.firstEpoch, l.shown = true, firstEpoch, 0
	l.era++
	clear(l.keys)
	clear(l.verdicts)
	l.pending = nil
	l.growth = nil
	l.w.addProducer(l)
}

// close goes on from a log that is about to commit the first record after a decision.
func (l *ledger) close(from *log, at ids.Offset) {
	if l.end > at || l.end > 0 && from.epochs.At(l.end-1) != l.epochs.Last() {
		l.w.tell("  %s has gone back: it ended at %d in epoch %d, and goes on from %v", l.name, l.end, l.epochs.Last(), from)
		l.w.counts[setbacks]++
	}
	l.open, l.end, l.epochs = false, at, from.epochs.Below(at)
}

// droppable is the offset below which a replica need hold nothing.
func (l *ledger) droppable() ids.Offset { return max(l.trimmed, l.uploaded) }

func (l *ledger) isIn(im *image) bool {
	return l.end == 0 || im.end >= l.end && im.epochs.At(l.end-1) == l.epochs.Last() && im.start <= l.droppable()
}

// isOn reports whether a node has all of the ledger, in memory and on its disk.
func (l *ledger) isOn(n ids.Node) bool {
	held := l.w.machine(n).disk.find(l.id)
	return l.end == 0 || held != nil && l.isIn(&held.image) && l.isIn(&held.stored)
}

// checkDestruction is called before a log is wiped or cut, with the offset up to which it vouches for its records.
//
// The root invariant covers records of which the metadata knows. These are the
// others: those from before a recovery, and those on the far side of a fork.
func (l *ledger) checkDestruction(doomed *log, upTo ids.Offset) {
	if upTo <= max(doomed.start, l.droppable()) || doomed.rotten || l.condemned || doomed.discarded {
		return
	}
	epoch := doomed.epochs.At(upTo - 1)
	forked := !l.open && !l.has(epoch, upTo-1)
	if epoch < l.lossEpoch || !forked && doomed.inherited == 0 {
		return
	}
	for _, m := range l.w.machines {
		other := m.disk.find(l.id)
		if other != nil && other != doomed && other.end >= upTo && other.epochs.At(upTo-1) == epoch {
			return
		}
	}
	l.w.fail("nothing acknowledged disappears without a decision that names it", "%v drops the last copy of offset %d", doomed, upTo-1)
}
