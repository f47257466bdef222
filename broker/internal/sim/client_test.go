package sim

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

// inFlight is how many batches a producer sends without an answer.
const inFlight = 3

// write is one batch. Its timestamp is its index in world.writes, by which it is known in any log.
// So it is stamped in 1970, and only its arrival keeps retention off it.
type write struct {
	batch    record.Batch
	producer *producer // nil for a batch that is sent once: with acks=1, or by a stale client
	fate     *fate     // nil unless a stale client has sent it
	sequence int32
	// transaction is nil unless the batch holds records of one. journalled means that a coordinator has written it.
	transaction *transaction
	journalled  bool
	// dawdles means that it waits between its admission and its append, as it would for a slow disk.
	dawdles bool
	// committed is where the ledger has it, or zero.
	committed protocol.Span
	answered  bool
	// era is the ledger's when the write was made.
	era int
}

func (w *world) writeOf(b record.Batch) *write { return w.writes[b.MaxTimestamp()] }

func (l *ledger) anyRecords(timestamp int64) []record.Record {
	records := make([]record.Record, 1+l.w.IntN(2))
	for i := range records {
		if l.compacted {
			records[i] = l.anyKeyed()
		}
		records[i].Timestamp = timestamp
	}
	return records
}

func (w *world) newWrite(to *ledger, by *producer) *write {
	records := to.anyRecords(int64(len(w.writes)))
	wr := &write{producer: by, era: to.era}
	if by == nil {
		wr.batch = record.Build(records)
	} else {
		wr.batch, wr.sequence = record.BuildFrom(record.Producer{ID: by.id, Sequence: by.sequence}, records), by.sequence
		by.sequence += int32(len(records))
	}
	w.writes = append(w.writes, wr)
	return wr
}

// producer is idempotent, asks for acks=all, and gives up only when records are given up.
type producer struct {
	ledger   *ledger
	id       int64
	sequence int32
	// due is the sequence that must be committed next.
	due    int32
	window []*write
	awake  bool // it has a turn to come
}

func (w *world) addProducer(l *ledger) {
	pr := &producer{ledger: l, id: int64(len(w.producers))}
	w.producers, l.producer = append(w.producers, pr), pr
	pr.wake()
}

func (pr *producer) wake() {
	if !pr.awake {
		pr.awake = true
		pr.ledger.w.after(0, nil, pr.turn)
	}
}

// firstUnanswered is the offset of the first write that may be sent again. Compaction comes too late to touch such a one.
func (pr *producer) firstUnanswered() ids.Offset {
	if pr == nil || len(pr.window) == 0 || pr.window[0].committed == (protocol.Span{}) {
		return math.MaxInt64
	}
	return pr.window[0].committed.Base
}

// turn sends what is unanswered again, with something new if there is room.
func (pr *producer) turn() {
	l, w := pr.ledger, pr.ledger.w
	for len(pr.window) > 0 && pr.window[0].answered {
		pr.window = pr.window[1:]
	}
	if l.deleted || l.producer != pr {
		pr.window = nil
		return
	}
	// A journal is its coordinator's. It gets other writes only where the checks need one, and a load passes over those.
	wantsMore := !w.healing && !l.isJournal || l.open
	if !wantsMore && len(pr.window) == 0 {
		pr.awake = false
		return
	}
	w.after(w.upTo(2*w.writePause), nil, pr.turn)
	if len(pr.window) < inFlight && wantsMore {
		pr.window = append(pr.window, w.newWrite(l, pr))
	}
	writes := slices.Clone(pr.window)
	if w.stormy && w.oneIn(4) {
		writes = append(writes, w.newWrite(l, nil))
	}
	w.atLeader(l, func(p *process, t *protocol.Tenure) { p.produce(l, t, writes) })
}

// atLeader takes a request to the leader that some node names, which may be a deposed one.
// It is served if that node can confirm its leadership.
func (w *world) atLeader(l *ledger, serve func(*process, *protocol.Tenure)) {
	asked := pick(w, w.machines...).process
	state := w.truth
	if asked != nil && asked.shown != nil {
		state = asked.shown
	}
	_, part := state.Partition(l.id)
	if part == nil || part.Leader == ids.NoNode {
		return
	}
	p, delay := w.machine(part.Leader).process, w.upTo(w.latency)
	if p == nil || p.set == nil {
		return
	}
	if w.mishap() {
		delay = w.upTo(3 * time.Second)
	}
	w.after(delay, p, func() {
		r := p.set.Replica(l.id)
		if r == nil {
			return
		}
		t, err := r.Lead(ids.NoEpoch)
		if err != nil {
			return
		}
		before := l.asOfNow()
		p.confirm(t, p.monotonic(), func() {
			l.checkAnswer(t, before)
			serve(p, t)
		})
	})
}

// waiter is a write that a leader has yet to answer. It is looked at only when woken, as a real one is.
type waiter struct {
	*write
	ledger  *ledger
	replica *protocol.Replica
	tenure  *protocol.Tenure
	span    protocol.Span
	woken   await.Signal
	// appended is when it was, and before is what clients had been told by then.
	appended time.Time
	before   asOf
}

func (p *process) produce(l *ledger, t *protocol.Tenure, writes []*write) {
	// A batch may be lost ahead of the others. A log that has records takes any
	// sequence from a producer that it does not know, so there it must have begun.
	if len(writes) > 1 && (writes[0].producer.due > 0 || t.Log().Bounds().End == 0) && p.w.mishap() {
		writes = writes[1:]
	}
	if o, _ := t.Offsets(); o.Epoch < l.firstEpoch && writes[0].era == l.era {
		return // A producer that began after a decision has the metadata from after it.
	}
	refused := false
	for _, wr := range writes {
		acksAll := wr.producer != nil
		waiting := slices.ContainsFunc(p.waiters, func(other waiter) bool { return other.write == wr && other.tenure == t })
		if acksAll && refused || waiting {
			continue
		}
		end := t.Log().Bounds().End
		span, err := t.Append(protocol.Produced{Batch: wr.batch, AcksAll: acksAll})
		if refused = err != nil; refused {
			continue
		}
		if span.Base == end {
			l.noteAppend(t, span)
		}
		wait, events := waiter{wr, l, p.set.Replica(l.id), t, span, await.NewSignal(), p.monotonic(), l.asOfNow()}, protocol.Durable
		if acksAll {
			events = protocol.Committed
		}
		wait.woken.Wake()
		wait.replica.Watch(events, wait.woken)
		p.waiters = append(p.waiters, wait)
	}
}

func (p *process) answerWaiters() {
	p.waiters = slices.DeleteFunc(p.waiters, func(wait waiter) bool {
		if len(wait.woken) == 0 {
			return false
		}
		<-wait.woken
		done, err := wait.tenure.Outcome(wait.span, wait.producer != nil)
		if !done {
			return false
		}
		wait.replica.Unwatch(wait.woken)
		switch {
		case errors.Is(err, protocol.ErrUnknownOutcome):
		case wait.producer != nil:
			p.checkAcknowledged(wait)
			wait.answered = wait.answered || !p.w.mishap()
		default:
			p.confirm(wait.tenure, wait.appended, func() {
				wait.ledger.checkAnswer(wait.tenure, wait.before)
				p.checkAcknowledged(wait)
			})
		}
		return true
	})
}
