package sim

import (
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// forwarder stands in for forward.Forwarder.
type forwarder struct {
	sleepers []sleeper
	// sending and serving count the forwarded requests that are open at either end.
	sending, serving int
	// history is the checks' own account of the tenures, as of the state in noted.
	history map[ids.Partition]pastTenure
	noted   *metadata.State
}

// journey is one request on its way from a former leader.
type journey struct {
	*line
	trip    forward.Trip
	batches []*write
	// seekUntil is when it stops looking for a leader that takes it.
	seekUntil time.Duration
	// epochs are those in which it has been sent.
	epochs []ids.Epoch
}

func (l *line) newJourney() *journey {
	trip := forward.Trip{Self: l.host.id, Partition: l.ledger.id}
	return &journey{line: l, trip: trip, batches: slices.Clone(l.waiting), seekUntil: l.host.w.now + holdWithin}
}

func (p *process) wouldForward(id ids.Partition) bool {
	_, handedOver := p.set.HandedOver(id)
	trip := forward.Trip{Self: p.id, Partition: id}
	step, _ := trip.Next(p.core.State(), handedOver)
	return step == forward.Send
}

// goOn is one turn of the loop in Forwarder.Send.
func (j *journey) goOn() {
	p, w := j.host, j.host.w
	state := p.core.State()
	_, handedOver := p.set.HandedOver(j.ledger.id)
	step, leader := j.trip.Next(state, handedOver)
	switch step {
	case forward.Stay:
		if handedOver && !state.Level.Has(release.Forwarding) {
			w.counts[withheldForwards]++
		}
		j.serveHere(j.batches)
	case forward.Over:
		w.counts[doubtfulForwards]++
		j.sentAway = true
		j.relay(inDoubt(j.batches))
	case forward.Wait:
		changed := func() bool { return p.core.State() != state }
		p.await(j.seekUntil-w.now, changed, j.seekOn)
	case forward.Send:
		j.checkHop(state, leader)
		j.call(w.machine(leader))
	}
}

func (j *journey) seekOn() {
	if j.host.w.now > j.seekUntil {
		j.sentAway = true
		j.serve()
		return
	}
	j.goOn()
}

// call sends the request at most once.
func (j *journey) call(to *machine) {
	p, w, leader := j.host, j.host.w, to.process
	if leader == nil || leader.set == nil || to.blockedUntil > w.now || !w.connected(p.machine, to) {
		j.trip.TurnedAway() // The dial has failed.
		j.goOn()
		return
	}
	w.tell("node %d forwards %d batches for %s to node %d", p.id, len(j.batches), j.ledger.name, to.id)
	w.counts[forwards]++
	w.ambushForward(p.machine, to)

	var outcomes []outcome
	answered := false
	arrive := func() {
		leader.serveForwarded(j.ledger, j.batches, func(answer []outcome) {
			w.send(to, p, func() { outcomes, answered = answer, true })
		})
	}
	if w.mishap() {
		w.after(2*w.spell(), leader, arrive)
	} else {
		w.send(p.machine, leader, arrive)
	}
	p.sending++
	ended := func() bool { return answered || leader.dead && to.refuses }
	p.await(answerWithin, ended, func() {
		p.sending--
		switch {
		case len(outcomes) > 0:
			j.relay(outcomes)
		case answered:
			j.trip.TurnedAway()
			j.goOn()
		default:
			j.goOn()
		}
	})
}

// serveForwarded answers for the batches that it has taken. An answer for none turns the request away.
func (p *process) serveForwarded(l *ledger, batches []*write, answer func([]outcome)) {
	p.serving++
	p.take(l, batches, func(taken []appended) {
		p.awaitCommits(taken, func(outcomes []outcome) {
			p.serving--
			answer(outcomes)
		})
	})
}

// checkHop is called before each send. Rising epochs bound the hops, since a leader never passes a request on.
func (j *journey) checkHop(state *metadata.State, to ids.Node) {
	p, w, name := j.host, j.host.w, j.ledger.name
	_, part := state.Partition(j.ledger.id)
	p.noteTenures()
	past := p.history[j.ledger.id]
	switch {
	case !state.Level.Has(release.Forwarding):
		w.fail("nothing is forwarded below its level", "node %d forwards for %s at level %d", p.id, name, state.Level)
	case !past.planned:
		w.fail("only a handover is followed by forwarding", "node %d forwards for %s", p.id, name)
	case to == p.id || to != part.Leader:
		w.fail("a request goes to the leader", "node %d forwards to node %d, and %s", p.id, to, w.describe(part))
	case len(j.epochs) > 0 && part.Epoch <= slices.Max(j.epochs):
		w.fail("each hop is in a later epoch", "node %d forwards for %s in epoch %d, after %v", p.id, name, part.Epoch, j.epochs)
	}
	j.epochs = append(j.epochs, part.Epoch)
	if len(j.epochs) > 1 {
		w.counts[secondHops]++
	}
	if past.inherited {
		w.counts[recalledForwards]++
	}
}

// ambushForward sometimes strikes at a request that is on its way. Faults at random times seldom hit so short a window.
func (w *world) ambushForward(from, to *machine) {
	if !w.mayStrike() || !w.oneIn(20) {
		return
	}
	one, other := from, to
	if w.oneIn(2) {
		one, other = to, from
	}
	w.after(w.upTo(2*w.latency+w.syncTime), nil, func() {
		switch {
		case !w.mayStrike():
		case w.oneIn(3):
			w.cutRoute(one, other)
		default:
			w.crash(one)
		}
	})
}

// countCutForwards is called when the process ends.
func (p *process) countCutForwards() {
	if p.sending > 0 && !p.stopping {
		p.w.counts[senderCrashes]++
	}
	if p.serving > 0 && !p.stopping {
		p.w.counts[serverCrashes]++
	}
}
