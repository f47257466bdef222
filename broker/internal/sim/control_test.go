package sim

import (
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	busyPeriod, calmPeriod = 80 * ms, 250 * ms
	ordersHold             = 2 * time.Second
	capacity               = 1 << 30
)

// controlPlane stands in for controller.Controller and transfer.Copier.
type controlPlane struct {
	board        heartbeat.Board
	reporter     *protocol.Reporter
	brain        *controller.Core
	beats, steps loop
	deciding     bool
	ordered      [maxMachines + 1]bool
	// questions have had their linearizable read, and wait for a step.
	questions []func(*controller.Core)

	dialled    [maxMachines + 1]dialled
	lastReport heartbeat.Report
	tasks      []*task
	orderedAt  time.Duration
}

// loop calls do again after the time that it returns, if any, or sooner when hurried.
type loop struct {
	p   *process
	do  func() time.Duration
	due time.Duration // 0 while it rests
}

func (l *loop) hurry() { l.within(l.p.w.upTo(20 * ms)) }

func (l *loop) within(delay time.Duration) {
	due := l.p.w.now + delay
	if delay == 0 || l.due != 0 && l.due <= due {
		return
	}
	l.due = due
	l.p.w.after(delay, l.p, func() {
		if l.due == due {
			l.due = 0
			l.within(l.do())
		}
	})
}

func (p *process) startControl() {
	p.brain = controller.NewCore(&p.board)
	p.beats, p.steps = loop{p: p, do: p.beat}, loop{p: p, do: p.decide}
}

// beat is also when the replicas see new metadata, so they lag the quorum and skip states.
func (p *process) beat() time.Duration {
	w, state := p.w, p.shown
	p.set.Apply(state)
	report := p.reporter.Whole(p.reporter.Report(p.clock()))
	report.Figures, report.Full = metadata.Figures{Free: capacity, Capacity: capacity}, p.fullUntil > w.now
	if p.crampedUntil > w.now {
		report.Figures = metadata.Figures{Bytes: capacity / 10 * 9, Free: capacity / 10, Capacity: capacity}
	}
	if w.now-p.orderedAt > ordersHold {
		p.tasks = nil
	}
	for _, t := range p.tasks {
		progress := t.progress
		if t.pulling != 0 && t.arrivingSince != 0 {
			progress.Arriving = int64(max(w.now-t.arrivingSince, 0) / ms)
		}
		report.Copies = append(report.Copies, progress)
	}
	report.Reached, report.Unreached = p.findings(state)
	p.set.SetUnreached(report.Unreached)
	report.Mark, p.lastReport = p.custody.Mark(), report
	p.hear(report)
	for _, n := range state.Nodes {
		if n.ID == p.id || !state.Votes(n) && n.Member != p.leader {
			continue
		}
		if to := w.machine(n.ID).process; to != nil && to.set != nil {
			w.call(p.machine, to, func() { to.hear(report) })
		} else if n.Member == p.leader && p.findsGone(n) {
			p.core.Suspect(n.Member)
			p.stirred = true
		}
	}
	if len(p.tasks) > 0 {
		return busyPeriod
	}
	return calmPeriod
}

func (p *process) findsGone(n *metadata.Node) bool {
	m := p.w.machine(n.ID)
	return m.process == nil && m.refuses && m.blockedUntil <= p.w.now && p.w.connected(p.machine, m)
}

func (p *process) hear(report heartbeat.Report) {
	if p.term != 0 && (p.board.Node(report.Node).Index != report.Index || len(report.Logs) > 0) {
		p.steps.within(busyPeriod)
	}
	p.board.Hear(p.clock(), report)
}

func (p *process) decide() time.Duration {
	if p.term == 0 {
		p.questions = nil
		return 0
	}
	if p.deciding {
		return 0
	}
	for _, n := range p.shown.Nodes {
		if n.Up && p.findsGone(n) {
			p.board.Node(n.ID).Gone = n.Incarnation
		}
	}
	caughtUp := p.core.CaughtUp()
	d := p.brain.Step(p.clock(), p.understood(p.shown), controller.Seat{
		Node: p.id, Term: p.term, CaughtUp: func(m ids.Member) bool { return slices.Contains(caughtUp, m) },
	})
	if d.Orders != nil {
		p.dispatch(d.Orders)
		p.checkVerdicts()
		for _, question := range p.questions {
			question(p.brain)
		}
		p.questions = nil
	}
	if len(d.Commands) > 0 || d.Transfer != 0 {
		p.deciding = true
		p.carryOut(p.term, d)
	}
	if d.Pacing || len(d.Orders) > 0 {
		return busyPeriod
	}
	return calmPeriod
}

func (p *process) checkVerdicts() {
	for _, n := range p.shown.Nodes {
		if safe, _ := p.brain.SafeToStop(n.ID); safe && !n.Removed {
			p.w.checkSafe(p.shown, n.ID)
		}
	}
}

func (p *process) carryOut(term uint64, d controller.Decision) {
	if len(d.Commands) == 0 {
		if d.Transfer != 0 {
			p.core.Transfer(d.Transfer)
			p.stirred = true
		}
		p.deciding = false
		p.steps.within(busyPeriod)
		return
	}
	command := d.Commands[0]
	d.Commands = d.Commands[1:]
	p.w.after(p.w.ambush(p.machine, command), p, func() {
		p.core.Decide(p.request(5*time.Second, func(quorum.Outcome) { p.carryOut(term, d) }), term, command)
	})
}

func (p *process) dispatch(all map[ids.Node][]heartbeat.Order) {
	for _, m := range p.w.machines {
		orders, to := all[m.id], m.process
		if (len(orders) > 0 || p.ordered[m.id]) && to != nil && to.set != nil {
			p.w.send(p.machine, to, func() {
				if to.leader == p.member {
					to.obey(orders)
				}
			})
		}
		p.ordered[m.id] = len(orders) > 0
	}
}

// ask puts a question to a node that takes itself for the controller. It may go unanswered.
func (w *world) ask(question func(*process, *controller.Core)) {
	for _, m := range w.machines {
		if p := m.process; p != nil && p.set != nil && p.term != 0 {
			w.after(0, p, func() {
				p.read(func(o quorum.Outcome) {
					if o.Err == nil {
						p.questions = append(p.questions, func(c *controller.Core) { question(p, c) })
						p.steps.hurry()
					}
				})
			})
		}
	}
}

// task is an order to copy.
type task struct {
	heartbeat.Order
	progress heartbeat.Copy
	pulling  uint64 // names the pull that is under way
	// arrivingSince is when its answer began to come over a thin link, or 0.
	arrivingSince time.Duration
}

func (p *process) obey(orders []heartbeat.Order) {
	old := p.tasks
	p.tasks, p.orderedAt = nil, p.w.now
	for _, o := range orders {
		t := &task{progress: heartbeat.Copy{Partition: o.Partition, Left: -1}}
		if i := slices.IndexFunc(old, func(t *task) bool { return t.Partition == o.Partition }); i >= 0 {
			t = old[i]
		}
		t.Order, p.tasks = o, append(p.tasks, t)
		p.pull(t)
	}
}

func (p *process) pull(t *task) {
	w, r := p.w, p.set.Replica(t.Partition)
	if r == nil || t.pulling != 0 {
		return
	}
	pull, filling := r.Pull(t.Leave, t.Grain)
	if !filling {
		t.progress.Left, t.progress.Trouble = 0, ""
		return
	}
	id, source := w.unique(), w.machine(t.Source).process
	t.pulling, t.arrivingSince = id, 0
	giveUp := func() {
		if t.pulling == id {
			t.pulling, t.progress.Trouble = 0, "nothing comes"
		}
	}
	w.after(time.Second, p, func() {
		if t.arrivingSince == 0 {
			giveUp()
		}
	})
	take := func(pull protocol.Message, frame []byte) {
		answer := w.decode(frame)
		more, err := r.Fill(source.id, pull, answer)
		if t.pulling != id || err != nil {
			return
		}
		t.progress.Left, t.progress.Trouble = answer.Left, ""
		if more && answer.More {
			return
		}
		if t.pulling = 0; more && slices.Contains(p.tasks, t) {
			p.pull(t)
		}
	}
	// The answers of a stream may here overtake each other, and go on for a moment after the receiver has given up.
	var serve func(pull protocol.Message)
	serve = func(pull protocol.Message) {
		answer, err := source.servePull(pull)
		if err != nil {
			return
		}
		frame := encode(answer)
		wanted := t.pulling == id && t.Leave <= pull.Left+t.Grain && slices.Contains(p.tasks, t)
		send := func() {
			w.send(source.machine, p, func() { take(pull, frame) })
			if answer.More && wanted {
				w.counts[streamedAnswers]++
				w.after(pick(w, 0, time.Millisecond, 10*time.Millisecond), source, func() { serve(pull.After(&answer)) })
			}
		}
		takes := w.routes[source.id][p.id].transferTime(w, len(frame))
		if takes == 0 {
			send()
			return
		}
		if t.pulling == id {
			t.arrivingSince = w.now
		}
		w.after(takes, source, send)
		began := t.arrivingSince
		w.after(takes+time.Second, p, func() {
			if t.arrivingSince == began {
				giveUp()
			}
		})
	}
	w.call(p.machine, source, func() { serve(w.decode(encode(pull))) })
}

func (p *process) servePull(pull protocol.Message) (protocol.Message, error) {
	if p.set == nil || p.set.Replica(pull.Partition) == nil {
		return protocol.Message{}, protocol.ErrNoSource
	}
	return p.set.Replica(pull.Partition).Serve(pull)
}
