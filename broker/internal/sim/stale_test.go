package sim

import (
	"errors"
	"slices"

	"github.com/ebb/ebb/replication/protocol"
)

const (
	staleClients = 2
	// staleWindow is how many batches such a client sends without an answer.
	staleWindow = 5
	// recentTenures is how far back its metadata may be.
	recentTenures = 10
)

// errInDoubt is the one error after which a batch may be in the log.
var errInDoubt = errors.New("the outcome is unknown")

// staleClient writes to a node that once led a partition, and stays until it gets an error. It asks for acks=all,
// has no producer id and sends nothing twice, so no log would catch a batch that forwarding repeats or reorders.
type staleClient struct {
	w    *world
	line *line // nil between connections
}

// post is a partition at a node that has led it.
type post struct {
	machine *machine
	ledger  *ledger
}

// fate is what has become of a stale client's batch.
type fate struct {
	line *line
	// number is its place among the batches of its connection, from 1.
	number            int
	appended, refused bool
	forwarded         bool
}

// outcome is the answer to a batch.
type outcome struct {
	span protocol.Span
	err  error
}

func (w *world) addStaleClients() {
	for range staleClients {
		c := &staleClient{w: w}
		w.repeat(2*w.writePause, c.turn)
	}
}

func (c *staleClient) turn() {
	w := c.w
	if c.line == nil || c.line.over() || c.line.unanswered == 0 && w.oneIn(20) {
		c.line = w.connectStale()
	}
	l := c.line
	if l == nil {
		return
	}
	var burst []*write
	for range min(1+w.IntN(3), staleWindow-l.unanswered) {
		l.sent++
		l.unanswered++
		wr := w.newWrite(l.ledger, nil)
		wr.fate = &fate{line: l, number: l.sent}
		burst = append(burst, wr)
	}
	if len(burst) > 0 {
		// A paused process keeps its events in order, as a connection does.
		w.after(0, l.host, func() { l.join(burst) })
	}
}

// connectStale favours nodes that hand over, or have done so. It returns nil if the node that it has tried does not serve.
func (w *world) connectStale() *line {
	if len(w.posts) == 0 {
		return nil
	}
	recent := w.posts[max(len(w.posts)-recentTenures, 0):]
	planned := slices.DeleteFunc(slices.Clone(recent), func(at post) bool {
		return at.machine.process == nil || !at.machine.process.history[at.ledger.id].planned
	})
	if len(planned) > 0 && !w.oneIn(3) {
		recent = planned
	}
	at := pick(w, recent...)
	p := at.machine.process
	if p == nil || p.set == nil || at.ledger.deleted || at.ledger.producer == nil || at.ledger.isJournal {
		return nil
	}
	return &line{host: p, ledger: at.ledger}
}

// answer tells the client of one batch.
func (l *line) answer(wr *write, o outcome) {
	w := l.host.w
	l.unanswered--
	l.failed = l.failed || o.err != nil
	switch {
	case errors.Is(o.err, errInDoubt):
	case o.err != nil:
		wr.fate.refused = true
		w.checkRefusal(wr)
	case wr.committed != o.span && wr.era == l.ledger.era:
		w.fail("an acknowledged batch is in the log at its offset", "node %d acknowledges %v of %s, and it is at %v",
			l.host.id, o.span, l.ledger.name, wr.committed)
	case wr.fate.forwarded:
		w.counts[forwardedWrites]++
	}
}

// over reports whether the client is done with the connection.
func (l *line) over() bool { return l.failed || l.host.dead || l.ledger.deleted }

func (w *world) checkRefusal(wr *write) {
	if f := wr.fate; f.refused && f.appended {
		w.fail("a refused batch is in no log", "node %d refuses batch %d for %s", f.line.host.id, f.number, f.line.ledger.name)
	}
}

// checkAppend is stricter than the ledger, which would see a repeat only if both were committed.
func (p *process) checkAppend(wr *write, span protocol.Span) {
	if wr.fate.appended {
		p.w.fail("no batch is written twice", "node %d appends it again, at %v of %s", p.id, span, wr.fate.line.ledger.name)
	}
	wr.fate.appended = true
	p.w.checkRefusal(wr)
}

// checkOrder is called when the ledger enters a write. It holds for batches in doubt too.
func (l *ledger) checkOrder(wr *write) {
	f := wr.fate
	if f == nil || wr.era < l.era {
		return
	}
	if f.number < f.line.committed {
		l.w.fail("a connection's batches keep their order", "%s commits batch %d after batch %d", l.name, f.number, f.line.committed)
	}
	f.line.committed = f.number
}

// inDoubt is the outcome of batches that have had no answer.
func inDoubt(batches []*write) []outcome {
	return slices.Repeat([]outcome{{err: errInDoubt}}, len(batches))
}
