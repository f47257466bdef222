package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// blockPort lets nobody dial a node, which can still dial the others.
func (w *world) blockPort(m *machine) { w.block(m, w.now+2*w.spell()) }

func (w *world) block(m *machine, until time.Duration) {
	w.fault(m, "nobody can dial it until "+until.String())
	w.counts[blockedPorts]++
	m.blockedUntil = until
	if p := m.process; p != nil {
		for _, c := range p.conns {
			if c.leader == p {
				w.sever(c, time.Second)
			}
		}
	}
}

// call is send over a connection that the sender has dialled.
func (w *world) call(from *machine, to *process, arrive func()) bool {
	blocked := to != nil && to.machine != from && to.blockedUntil > w.now
	return !blocked && w.send(from, to, arrive)
}

// dialled is what a process has found when it pinged a node.
type dialled struct {
	incarnation ids.Incarnation
	answered    bool
	since       time.Duration
}

// findings stands in for the pings of package control.
func (p *process) findings(state *metadata.State) (reached, unreached metadata.Nodes) {
	w, self := p.w, state.Node(p.id)
	for _, n := range state.Nodes {
		d := &p.dialled[n.ID]
		failing := d.incarnation == n.Incarnation && w.now-d.since > heartbeat.Quiet
		if n.Removed || n == self || !failing && !state.Votes(self) && !p.set.Follows(n.ID) {
			*d = dialled{}
			continue
		}
		if d.incarnation != n.Incarnation {
			*d = dialled{incarnation: n.Incarnation, since: w.now}
		}
		m := w.machine(n.ID)
		if m.process != nil && !m.process.paused && m.blockedUntil <= w.now && w.connected(p.machine, m) {
			d.answered, d.since = true, w.now
		}
		if w.now-d.since > heartbeat.Quiet {
			unreached = append(unreached, n.ID)
		} else if d.answered {
			reached = append(reached, n.ID)
		}
	}
	return reached, unreached
}

// outlast keeps one port blocked after all other faults have ended, until every write is answered or its wait is named.
func (w *world) outlast() {
	m := w.victim()
	w.block(m, w.now+2*healWithin)
	for _, pr := range w.producers {
		if l := pr.ledger; l.producer == pr && !l.deleted && len(pr.window) == 0 {
			pr.window = append(pr.window, w.newWrite(l, pr))
			pr.wake()
		}
	}
	w.runUntil("each write is answered, or the status says why not", w.unnamedWait)
	m.blockedUntil = 0
}

func (w *world) unnamedWait() string {
	controller := w.controller()
	if controller == nil {
		return "" // Each node says that there is no quorum.
	}
	if controller.brain.State == nil || controller.brain.State.Index < w.truth.Index {
		return "the controller is behind"
	}
	status := controller.brain.Status(controller.id)
	for _, pr := range w.producers {
		unanswered := slices.ContainsFunc(pr.window, func(wr *write) bool { return !wr.answered })
		if unanswered && (status.Healthy || !named(status, pr.ledger.name) && !w.blamesLeader(status, pr.ledger)) {
			return fmt.Sprintf("a write to %s waits, and the problems are %+v", pr.ledger.name, status.Problems)
		}
	}
	return ""
}

// blamesLeader reports whether the status says of a partition's leader that it cannot be reached.
func (w *world) blamesLeader(status api.Status, l *ledger) bool {
	_, p := w.truth.Partition(l.id)
	return p != nil && slices.ContainsFunc(status.Problems, func(problem api.Problem) bool {
		return problem.Code == api.Unreachable && strings.HasPrefix(problem.Message, fmt.Sprintf("node %d ", p.Leader))
	})
}

// controller returns the process that leads in the latest term, or nil.
func (w *world) controller() (latest *process) {
	for _, m := range w.machines {
		if p := m.process; p != nil && p.set != nil && p.term != 0 && (latest == nil || p.term > latest.term) {
			latest = p
		}
	}
	return latest
}
