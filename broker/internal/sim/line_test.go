package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// holdWithin is how long a batch waits for its partition, and answerWithin how long it waits for its outcome.
	holdWithin   = time.Second
	answerWithin = 2 * time.Second
)

// line is a stale client's connection, for one partition. It stands in for the line of package records.
type line struct {
	host    *process
	ledger  *ledger
	waiting []*write
	// busy is true while the first batches are being appended or forwarded.
	busy bool
	// sentAway means that a batch was refused or is in doubt, so that those behind it are refused.
	sentAway bool

	// These are the client's. committed is the number of the latest batch in the ledger.
	sent, unanswered, committed int
	failed                      bool
}

func (l *line) join(batches []*write) {
	l.waiting = append(l.waiting, batches...)
	if !l.busy {
		l.serve()
	}
}

// serve takes the line's next step.
func (l *line) serve() {
	if l.sentAway {
		for _, wr := range l.waiting {
			l.answer(wr, outcome{err: protocol.ErrNotLeader})
		}
		l.waiting = nil
	}
	l.busy = len(l.waiting) > 0
	if l.busy {
		l.newJourney().goOn()
	}
}

// relay gives the oldest batches their outcomes from another node.
func (l *line) relay(outcomes []outcome) {
	for i, o := range outcomes {
		l.waiting[i].fate.forwarded = true
		l.answer(l.waiting[i], o)
	}
	l.waiting = l.waiting[len(outcomes):]
	l.serve()
}

// serveHere appends batches on the client's own node. The line does not wait for their commit.
func (l *line) serveHere(batches []*write) {
	p := l.host
	p.take(l.ledger, batches, func(taken []appended) {
		l.waiting = l.waiting[len(taken):]
		p.awaitCommits(taken, func(outcomes []outcome) {
			for i, o := range outcomes {
				l.answer(batches[i], o)
			}
		})
		l.sentAway = len(taken) < len(batches) && !p.wouldForward(l.ledger.id)
		l.serve()
	})
}

// appended is a batch that a leader has appended, or has refused for another reason than the leadership.
type appended struct {
	outcome
	tenure *protocol.Tenure
}

// intake is some batches at a node that may lead their partition.
type intake struct {
	host    *process
	ledger  *ledger
	batches []*write
	taken   []appended
	arrived time.Time
	// asked is the tenure whose confirmation has been asked for, and confirmed the one that has it.
	asked, confirmed *protocol.Tenure
}

// take appends batches in their order, waits out a handover, and stops where this node does not lead.
func (p *process) take(l *ledger, batches []*write, then func([]appended)) {
	in := &intake{host: p, ledger: l, batches: batches, arrived: p.monotonic()}
	p.await(holdWithin, in.proceed, func() { then(in.taken) })
}

// proceed reports whether there is nothing more to wait for.
func (in *intake) proceed() bool {
	for _, wr := range in.batches[len(in.taken):] {
		span, err := in.append(wr)
		switch {
		case errors.Is(err, protocol.ErrHeld):
			return false
		case errors.Is(err, protocol.ErrNotLeader):
			return true
		}
		in.taken = append(in.taken, appended{outcome{span, err}, in.confirmed})
	}
	return true
}

func (in *intake) append(wr *write) (protocol.Span, error) {
	p, l := in.host, in.ledger
	t, err := in.confirmedTenure()
	if err != nil {
		return protocol.Span{}, err
	}
	if o, _ := t.Offsets(); o.Epoch < l.firstEpoch && wr.era == l.era {
		return protocol.Span{}, protocol.ErrNotLeader // A client that began after a decision has the metadata from after it.
	}
	span, err := t.Append(protocol.Produced{Batch: wr.batch, AcksAll: true})
	if err == nil {
		p.checkAppend(wr, span)
		l.noteAppend(t, span)
	}
	return span, err
}

// confirmedTenure returns ErrHeld until the confirmation has come.
func (in *intake) confirmedTenure() (*protocol.Tenure, error) {
	t, err := in.host.tenure(in.ledger.id)
	if err != nil {
		return nil, err
	}
	if t != in.asked {
		in.asked = t
		in.host.confirm(t, in.arrived, func() { in.confirmed = t })
	}
	if t != in.confirmed {
		return nil, protocol.ErrHeld
	}
	return t, nil
}

func (p *process) tenure(id ids.Partition) (*protocol.Tenure, error) {
	r := p.set.Replica(id)
	if r == nil {
		return nil, protocol.ErrNotLeader
	}
	return r.Lead(ids.NoEpoch)
}

// awaitCommits leaves in doubt what is not committed in time.
func (p *process) awaitCommits(taken []appended, then func([]outcome)) {
	settled := func() bool {
		return !slices.ContainsFunc(taken, func(a appended) bool {
			_, final := a.result()
			return !final
		})
	}
	p.await(answerWithin, settled, func() {
		var outcomes []outcome
		for _, a := range taken {
			o, _ := a.result()
			outcomes = append(outcomes, o)
		}
		then(outcomes)
	})
}

func (a appended) result() (o outcome, final bool) {
	if a.err != nil {
		return a.outcome, true
	}
	done, err := a.tenure.Outcome(a.span, true)
	if !done || err != nil {
		return outcome{err: errInDoubt}, done
	}
	return a.outcome, true
}

// sleeper is a goroutine of the shell that waits.
type sleeper struct {
	until time.Duration
	ready func() bool
	then  func()
}

// await calls then once ready is true or the time is over. It looks after each event of the process.
func (p *process) await(within time.Duration, ready func() bool, then func()) {
	p.sleepers = append(p.sleepers, sleeper{until: p.w.now + within, ready: ready, then: then})
}

// wakeSleepers also looks at those that fall asleep meanwhile.
func (p *process) wakeSleepers() {
	var left []sleeper
	for len(p.sleepers) > 0 {
		s := p.sleepers[0]
		p.sleepers = p.sleepers[1:]
		if s.ready() || p.w.now > s.until {
			s.then()
		} else {
			left = append(left, s)
		}
	}
	p.sleepers = left
}
