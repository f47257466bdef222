package sim

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
)

// heal ends the faults.
func (w *world) heal() {
	w.tell("THE FAULTS END")
	w.stormy, w.healing, w.storeDownUntil = false, true, 0
	w.determined = true
	for _, m := range w.machines {
		m.stalledUntil, m.fullUntil, m.blockedUntil, m.skew, m.away = 0, 0, 0, 0, false
		m.crampedUntil = 0
		for to := range w.routes[m.id] {
			r := &w.routes[m.id][to]
			r.cutUntil, r.slowUntil, r.thinUntil = 0, 0, 0
		}
		m.start()
	}
}

// makeFeasible does what only an operator can: it resumes jobs, and provides enough nodes.
func (w *world) makeFeasible() {
	usable := 0
	for _, m := range w.machines {
		if n := w.truth.Node(m.id); !m.gone && (n == nil || n.Staying()) {
			usable++
		}
	}
	needed := w.truth.DefaultFactor()
	for _, p := range w.truth.Partitions() {
		needed = max(needed, len(p.Target()))
	}
	if usable < needed {
		w.addMachine().start()
	}
	for _, j := range w.truth.Jobs {
		if j.Active() && (j.Paused || !j.AcceptFewerRacks || j.To != nil) {
			w.steerJob(j, api.JobOptions{Paused: new(false), AcceptFewerRacks: true, To: []int32{}, Rate: "30KiB/s"})
		}
	}
}

// unsettled names something that has not converged, if there is anything.
func (w *world) unsettled() string {
	w.makeFeasible()
	w.followRemedies()
	for _, obstacle := range []func() string{
		w.unsettledLevel, w.unsettledNodes, w.unsettledJobs, w.unsettledPartitions, w.unsettledWrites, w.unsettledStore,
		w.unsettledTransactions, w.unsettledGroup, w.unsettledStrays,
	} {
		if why := obstacle(); why != "" {
			return why
		}
	}
	return ""
}

func (w *world) unsettledNodes() string {
	state := w.truth
	for _, m := range w.machines {
		switch p, n := m.process, state.Node(m.id); {
		case m.gone && n != nil && (n.Up || state.Votes(n)):
			return fmt.Sprintf("node %d is gone, but is up or votes", m.id)
		case m.gone:
		case p == nil || p.set == nil || p.stopping || !state.IsLatest(p.run) || !n.Serving():
			return fmt.Sprintf("node %d does not serve", m.id)
		case p.set.Applied() != state.Index:
			return fmt.Sprintf("node %d has applied %d of %d", m.id, p.set.Applied(), state.Index)
		}
	}
	if len(state.Voters) != state.Seats() || slices.ContainsFunc(state.Voters, func(m ids.Member) bool { return state.NodeOf(m) == nil }) {
		return fmt.Sprintf("the voters are %v, for %d seats", state.Voters, state.Seats())
	}
	return ""
}

func (w *world) unsettledJobs() string {
	controller := w.controller()
	if controller == nil || controller.brain.State == nil {
		return "there is no controller"
	}
	brain := controller.brain
	for _, j := range w.truth.Jobs {
		if brain.State.Job(j.ID) == nil {
			return "the controller is behind"
		}
		if j.Active() || j.Standing() && !w.truth.Node(j.Node).Removed && !brain.Describe(j.Kind, j.Node).SafeToStop {
			job := brain.Describe(j.Kind, j.Node)
			return fmt.Sprintf("job %d, the %s of node %d, is %s: %+v", j.ID, j.Kind, j.Node, job.State, job.Blockers)
		}
	}
	return ""
}

func (w *world) unsettledPartitions() string {
	for _, p := range w.truth.Partitions() {
		if next, _ := w.truth.Successor(p); p.Move != nil || p.Short() || len(p.Restarted) > 0 || next != ids.NoNode {
			return w.describe(p)
		}
		l, start := w.ledger(p.ID), ids.Offset(0)
		for _, n := range (metadata.Nodes{p.Leader}).With(p.Replicas...) {
			held := w.machine(n).disk.find(p.ID)
			if held == nil || held.rotten || held.end != l.end || held.committed != l.end || held.durable != l.end || held.start < start {
				return fmt.Sprintf("%s, and %d is committed; %v", w.describe(p), l.end, held)
			}
			if n == p.Leader && p.Remote == nil {
				start = held.start
			}
		}
	}
	return ""
}

func (w *world) unsettledWrites() string {
	for _, pr := range w.producers {
		if len(pr.window) > 0 || pr.ledger.open && !pr.ledger.deleted {
			return fmt.Sprintf("a write to %s is not answered", pr.ledger.name)
		}
	}
	for _, m := range w.machines {
		if m.process != nil && len(m.process.waiters) > 0 {
			return fmt.Sprintf("node %d has left a write to %s waiting", m.id, m.process.waiters[0].ledger.name)
		}
	}
	return ""
}

// unsettledStrays comes last, so that a stray log is discarded only when no partition has a use for it.
func (w *world) unsettledStrays() string {
	for _, m := range w.machines {
		if m.process != nil && len(m.process.set.Strays()) > 0 {
			w.discardStrays()
			return fmt.Sprintf("node %d keeps stray logs", m.id)
		}
	}
	return ""
}

// checkEnd reads everything once more, trusting none of the checks along the way.
func (w *world) checkEnd() {
	w.checkCommits()
	want := w.truth.Encode()
	for _, m := range w.machines {
		if m.gone {
			continue
		}
		if got := m.process.core.State().Encode(); !bytes.Equal(got, want) {
			w.fail("the metadata converges", "node %d has\n%s\nand not\n%s", m.id, got, want)
		}
		for _, id := range m.disk.Partitions() {
			l := m.disk.find(id)
			if _, p := w.truth.Partition(id); p == nil || !p.Replicas.Has(m.id) {
				w.fail("old copies are deleted", "%v", l)
			}
			l.ledger.checkCopy(l)
		}
	}
}

func (l *ledger) checkCopy(held *log) {
	at := held.start
	for _, b := range held.batches {
		wr, span := l.w.writeOf(b), protocol.Span{Base: b.BaseOffset(), Next: b.NextOffset()}
		moved := wr.era == l.era && wr.committed != span
		if moved || !l.has(b.Epoch(), span.Base) || span.Base != at && !l.compacted {
			l.w.fail("a record once read never changes", "%v at %d", held, at)
		}
		at = span.Next
	}
	if at != l.end && !l.compacted || !l.isIn(&held.image) {
		l.w.fail("nothing committed is lost", "%v holds up to %d of %d", held, at, l.end)
	}
	l.checkKeys(held)
	l.checkReads(held)
}
