package sim

import (
	"errors"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// quorumLate is how long the quorum may take before the witnesses are asked too.
	quorumLate = 100 * ms
	// confirmWithin is how long a request waits for a confirmation.
	confirmWithin = 2 * time.Second
)

// lease stands in for the part of replication.Manager that confirms leaderships.
type lease struct {
	renewing bool
	// silentSince is when the oldest read began that has had no answer, or 0.
	silentSince, heardAt time.Duration
	// asking names the question that is open with each witness.
	asking      [maxMachines + 1]question
	unconfirmed []unconfirmed
	// news means that the unconfirmed requests should look again.
	news bool
}

type question struct {
	id    uint64
	until time.Duration
}

// unconfirmed is a request that waits for its tenure to be confirmed.
type unconfirmed struct {
	tenure   *protocol.Tenure
	since    time.Time
	deadline time.Duration
	then     func()
}

// confirm calls then once a tenure may answer a request that came at a moment, if it ever may.
func (p *process) confirm(t *protocol.Tenure, since time.Time, then func()) {
	u := unconfirmed{tenure: t, since: since, deadline: p.w.now + confirmWithin, then: then}
	if !p.pursue(u) {
		p.unconfirmed = append(p.unconfirmed, u)
	}
}

// pursue reports whether a request has ended, and otherwise asks for what it lacks.
func (p *process) pursue(u unconfirmed) (ended bool) {
	witnesses, err := u.tenure.Confirm(u.since)
	switch {
	case err == nil:
		u.then()
		return true
	case p.w.now > u.deadline:
		return true
	case errors.Is(err, protocol.ErrTakingOver):
		return false
	case !errors.Is(err, protocol.ErrUnconfirmed):
		return true
	}
	p.renew()
	if p.w.now-p.silentSince > quorumLate {
		for _, n := range witnesses {
			p.question(n)
		}
	}
	return false
}

func (p *process) pursueAll() {
	waiting := p.unconfirmed
	p.unconfirmed, p.news = nil, false
	for _, u := range waiting {
		if !p.pursue(u) {
			p.unconfirmed = append(p.unconfirmed, u)
		}
	}
}

func (p *process) renew() {
	if p.renewing {
		return
	}
	p.renewing = true
	if p.silentSince == 0 {
		p.silentSince = p.w.now
	}
	asked := p.monotonic()
	p.read(func(o quorum.Outcome) {
		p.renewing, p.news = false, true
		if o.Err == nil {
			p.set.Apply(p.core.State())
			p.set.Vouch(asked)
			p.set.SetQuorum(true)
			p.silentSince, p.heardAt = 0, p.w.now
		}
	})
}

func (p *process) question(n ids.Node) {
	w, witness := p.w, p.w.machine(n).process
	if p.asking[n].until > w.now {
		return
	}
	open := question{id: w.unique(), until: w.now + time.Second}
	p.asking[n] = open
	asked, q := p.monotonic(), p.set.Question(n)
	w.call(p.machine, witness, func() {
		if witness.set == nil {
			return
		}
		answer := witness.set.Testify(q)
		w.send(witness.machine, p, func() {
			if p.asking[n] == open {
				w.counts[testimonies]++
				p.set.Witnessed(n, asked, answer)
				p.asking[n].until, p.news = w.now+50*ms, true
			}
		})
	})
}

func (p *process) tickLease() {
	if p.set.WantsQuorum() {
		p.renew()
	}
	late := p.silentSince != 0 && p.w.now-p.silentSince > quorumLate
	p.set.SetQuorum(p.w.now-p.heardAt < protocol.LeaseFor && !late)
	p.news = true
}

// asOf is what clients had been told when a request came.
type asOf struct {
	shown ids.Offset
	epoch ids.Epoch
}

func (l *ledger) asOfNow() asOf { return asOf{shown: l.shown, epoch: l.servedIn} }

// checkAnswer is called when a tenure answers a request. No earlier answer may be ahead of this one.
func (l *ledger) checkAnswer(t *protocol.Tenure, before asOf) {
	const check = "no answer goes back in time"
	o, err := t.Offsets()
	switch {
	case errors.Is(err, protocol.ErrNotLeader), o.Epoch < l.firstEpoch:
		return
	case o.Epoch < before.epoch:
		l.w.fail(check, "a leader of %s answers in epoch %d, after another has in epoch %d", l.name, o.Epoch, before.epoch)
	}
	l.servedIn = max(l.servedIn, o.Epoch)
	switch {
	case err != nil, l.open:
	case o.Committed < before.shown:
		l.w.fail(check, "%s shows the latest offset as %d, after %d", l.name, o.Committed, before.shown)
	default:
		l.shown = max(l.shown, o.Committed)
	}
}
