package sim

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

var errNoAnswer = errors.New("no answer has come")

// reply answers any request about a transaction or a group, from a client or from a node.
type reply struct {
	err      error
	producer txn.Producer
	serial   record.Serial
	missing  bool
	beat     *kmsg.ConsumerGroupHeartbeatResponse
	commit   *kmsg.OffsetCommitResponse
}

// handler serves a request on the process that it has reached. It answers at most once.
type handler func(p *process, answer func(reply))

// passing reports whether an error is one after which the same request is made again.
func passing(err error) bool {
	if code, coded := errors.AsType[*kerr.Error](err); coded {
		return code.Retriable || code == kerr.ConcurrentTransactions
	}
	for _, final := range []error{nil, logstate.ErrStaleProducer, logstate.ErrTransactionState, logstate.ErrOutOfOrder} {
		if errors.Is(err, final) {
			return false
		}
	}
	return true
}

// detour is a mishap of a message about a transaction or a group. It has odds of its own, since the races need several at once.
func (w *world) detour() (delay time.Duration, happens bool) {
	if !w.mayStrike() || !w.oneIn(w.detourOdds) {
		return 0, false
	}
	w.counts[messageFaults]++
	return w.upTo(pick(w, 100*ms, 1000*ms, 3000*ms)), true
}

// travel takes a message to a process. It may be late, lost or repeated.
func (w *world) travel(to *process, arrive func()) {
	delay, detoured := w.detour()
	if detoured && !w.oneIn(4) {
		w.after(delay, to, arrive)
	}
	if !detoured || w.oneIn(2) {
		w.after(w.upTo(w.latency), to, arrive)
	}
}

func leaderIn(state *metadata.State, id ids.Partition) ids.Node {
	if _, part := state.Partition(id); part != nil {
		return part.Leader
	}
	return ids.NoNode
}

// serving returns the process of a node if it takes requests, and otherwise nil.
func (w *world) serving(n ids.Node) *process {
	if n == ids.NoNode {
		return nil
	}
	if p := w.machine(n).process; p != nil && p.set != nil {
		return p
	}
	return nil
}

// callLeader sends a request to the node that this one takes for a partition's leader. It calls then once.
func (p *process) callLeader(id ids.Partition, within time.Duration, serve handler, then func(reply)) {
	w, to := p.w, p.w.serving(leaderIn(p.core.State(), id))
	if to == nil || to != p && (to.blockedUntil > w.now || !w.connected(p.machine, to.machine)) {
		then(reply{err: errNoAnswer})
		return
	}
	result, answered := reply{err: errNoAnswer}, false
	w.travel(to, func() {
		serve(to, func(r reply) {
			if w.open(to.machine, p.machine) {
				w.travel(p, func() { result, answered = r, true })
			}
		})
	})
	ended := func() bool { return answered || to.dead && to.refuses }
	p.await(within, ended, func() { then(result) })
}

// backOff stands in for the pause between two tries to reach a leader.
func (p *process) backOff(tries int, then func()) {
	p.w.after(p.w.upTo(min(time.Duration(tries)*40*ms, 500*ms)), p, then)
}

// withWriter stands in for replication.Manager.Writer. The tenure is nil if this node does not lead.
func (p *process) withWriter(l *ledger, then func(*protocol.Tenure)) {
	in := &intake{host: p, ledger: l, arrived: p.monotonic()}
	var t *protocol.Tenure
	known := func() bool {
		var err error
		t, err = in.confirmedTenure()
		return !errors.Is(err, protocol.ErrHeld)
	}
	p.await(holdWithin, known, func() { then(t) })
}

// commitWrite stands in for Writer.Produce, and the wait for that write.
func (p *process) commitWrite(l *ledger, t *protocol.Tenure, wr *write, admitted record.Serial, within time.Duration, then func(outcome)) {
	a := appended{tenure: t}
	taken := func() bool {
		end := t.Log().Bounds().End
		a.span, a.err = t.Append(protocol.Produced{Batch: wr.batch, AcksAll: true, Admitted: admitted})
		if a.err != nil || a.span.Base != end {
			return !errors.Is(a.err, protocol.ErrHeld)
		}
		l.noteAppend(t, a.span)
		if t.Log().Epochs().Last() < l.firstEpoch {
			wr.era = l.era - 1 // This leader has yet to hear that its records are given up.
		}
		return true
	}
	settled := func() bool {
		_, final := a.result()
		return final
	}
	p.await(within, taken, func() {
		p.await(within, settled, func() {
			o, _ := a.result()
			then(o)
		})
	})
}

// writeOwn makes a write of a batch that a node builds, with the timestamp by which it is known.
func (w *world) writeOwn(to *ledger, build func(timestamp int64) record.Batch) *write {
	wr := &write{batch: build(int64(len(w.writes))), era: to.era}
	w.writes = append(w.writes, wr)
	return wr
}
