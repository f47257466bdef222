package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func (w *world) allFaults() []func() {
	var all []func()
	for _, strike := range []func(*machine){
		w.crash, w.crash, w.pause, w.isolate, w.isolate, w.cut, w.cut, w.slowDown, w.stallDisk, w.fillDisk,
		w.wipe, w.rot, w.kill, w.powerCut, w.tear, w.restore, w.restore, w.throttle, w.jumpClock, w.blockPort, w.storeOutage,
	} {
		all = append(all, func() { strike(w.victim()) })
	}
	return all
}

// mayStrike holds faults off while a log is torn. No one can know what it lacks, so
// ebb promises to recover from that only if the other copies are there to be compared.
func (w *world) mayStrike() bool { return w.stormy && !w.calm && len(w.torn) == 0 }

// victim favours leaders, whose faults have the most consequences.
func (w *world) victim() *machine {
	if p := w.anyPartition(); p != nil && p.Leader != ids.NoNode && w.oneIn(2) {
		return w.machine(p.Leader)
	}
	return w.machine(pick(w, w.truth.Members()...).ID)
}

func (w *world) fault(m *machine, what string) {
	w.tell("FAULT node %d: %s", m.id, what)
	w.counts[faults]++
}

func (w *world) crash(m *machine) {
	if m.process != nil {
		w.fault(m, "crash")
		w.counts[crashes]++
		m.crash(w.oneIn(2), w.spell())
	}
}

func (w *world) powerCut(m *machine) {
	if w.oneIn(2) {
		w.fault(m, "power cut, with all others")
		w.counts[powerCuts]++
		for _, m := range w.machines {
			m.crash(false, w.upTo(pick(w, 300*ms, 300*ms, 4000*ms)))
		}
	}
}

func (w *world) pause(m *machine) {
	p := m.process
	if p == nil || p.paused {
		return
	}
	w.fault(m, "pause")
	p.paused = true
	w.after(w.spell(), nil, func() {
		w.tell("node %d resumes", m.id)
		for _, do := range p.backlog {
			w.queue.push(event{at: w.now, serial: w.unique(), on: p, do: do})
		}
		p.paused, p.backlog = false, nil
	})
}

// isolate leaves a node deaf, mute or both. Clients still reach it.
func (w *world) isolate(m *machine) {
	how, until := pick(w, "deaf", "mute", "cut off"), w.now+w.spell()
	w.fault(m, how+" until "+until.String())
	w.cutOff(m, how, until)
}

func (w *world) cutOff(m *machine, how string, until time.Duration) {
	for _, other := range w.machines {
		if other != m && how != "mute" {
			w.routes[other.id][m.id].cutUntil = until
		}
		if other != m && how != "deaf" {
			w.routes[m.id][other.id].cutUntil = until
		}
	}
}

func (w *world) cut(m *machine) {
	if to := w.victim(); to != m {
		w.cutRoute(m, to)
	}
}

func (w *world) cutRoute(from, to *machine) {
	until := w.now + w.spell()
	w.fault(from, fmt.Sprintf("mute to node %d until %v", to.id, until))
	w.routes[from.id][to.id].cutUntil = until
}

func (w *world) slowDown(m *machine) {
	w.fault(m, "slow network")
	until := w.now + w.spell()
	for _, to := range w.machines {
		w.routes[m.id][to.id].slowUntil = until
	}
}

// throttle leaves the links from a node so thin that one chunk can take longer than any timeout.
func (w *world) throttle(m *machine) {
	rate, until := pick(w, 1000, 4000), w.now+2*w.spell()
	w.fault(m, fmt.Sprintf("its links carry %d B/s until %v", rate, until))
	w.counts[thinLinks]++
	for _, to := range w.machines {
		w.routes[m.id][to.id].rate, w.routes[m.id][to.id].thinUntil = rate, until
	}
}

func (w *world) stallDisk(m *machine) {
	w.fault(m, "the disk hangs")
	m.stalledUntil = w.now + w.spell()
}

func (w *world) fillDisk(m *machine) {
	w.fault(m, "the disk is full")
	m.fullUntil = w.now + w.spell()
}

// canBearLoss reports whether the cluster has made up for all earlier losses:
// every partition has two complete copies, and the quorum three voters that know of each other.
func (w *world) canBearLoss() bool {
	for _, p := range w.truth.Partitions() {
		lost := func(n ids.Node) bool { return w.machine(n).gone || w.hasLost(n, p.ID) }
		if len(p.Complete()) < 2 || p.Unproven || w.ledger(p.ID).open || slices.ContainsFunc(p.Replicas, lost) {
			return false
		}
	}
	return w.sturdy && w.quorumCanBearLoss()
}

func (w *world) quorumCanBearLoss() bool {
	state := w.truth
	for _, n := range state.Members() {
		if m := w.machine(n.ID); !m.gone && (m.disk.id != n.Disk || m.disk.restored || m.member != n.Member) {
			return false
		}
	}
	return !w.underWay && len(state.Voters) >= 3 && !slices.ContainsFunc(state.Voters, func(member ids.Member) bool {
		n := state.NodeOf(member)
		return n == nil || w.machine(n.ID).gone || !slices.Equal(w.machine(n.ID).voters, state.Voters)
	})
}

func (w *world) loss(m *machine, what string) bool {
	if m.gone || !w.canBearLoss() {
		return false
	}
	w.fault(m, what)
	w.counts[losses]++
	return true
}

func (w *world) wipe(m *machine) {
	what := pick(w, "records", "records", "metadata", "all")
	loss := w.loss
	if what == "records" {
		loss = w.lossOfAnyCopy
	}
	if !loss(m, "wiped "+what) {
		return
	}
	m.crash(w.oneIn(2), w.upTo(pick(w, 50*ms, 3000*ms)))
	if what != "metadata" {
		m.disk = &disk{host: m, id: ids.Disk(w.unique())}
	}
	if what != "records" {
		m.retireMember()
	}
	if what == "all" {
		m.marked = 0
	}
	if what == "all" && m.skew == 0 {
		m.memory = clock.Memory{}
	}
}

// rot damages a log. A read finds that out, or else the scrubber.
func (w *world) rot(m *machine) {
	if len(m.disk.logs) == 0 {
		return
	}
	l := pick(w, m.disk.logs...)
	if len(l.stored.batches) == 0 || l.deleted || l.durable == ids.NoOffset || !w.loss(m, "damage to "+l.ledger.name) {
		return
	}
	l.rotten, l.stored.rotten, l.inFlight.rotten = true, true, true
	var scrub func()
	scrub = func() {
		if m.disk != l.disk || m.gone || !l.rotten && !l.stored.rotten {
			return
		}
		if p := m.process; p != nil {
			w.after(0, p, l.findDamage)
		}
		w.after(w.spell(), nil, scrub)
	}
	w.after(w.spell(), nil, scrub)
}

type tear struct {
	*log
	run metadata.Process
}

// tear takes the last sync from a node that crashes, alone or with all others:
// Pebble reads damage at the end of its write-ahead log as a write that never finished.
func (w *world) tear(m *machine) {
	if m.process == nil || slices.ContainsFunc(w.machines, (*machine).troubled) || !w.loss(m, "torn write-ahead log") {
		return
	}
	run, all := m.process.run, w.oneIn(2)
	for _, other := range w.machines {
		if all || other == m {
			other.crash(w.oneIn(2), w.upTo(300*ms))
		}
	}
	for _, l := range m.disk.logs {
		if !l.earlier.rotten && l.earlier.start == l.stored.start {
			l.stored, w.torn = l.earlier, append(w.torn, tear{l, run})
			l.recover()
		}
	}
}

func (m *machine) troubled() bool {
	p, until := m.process, max(m.stalledUntil, m.blockedUntil)
	for _, r := range m.w.routes[m.id] {
		until = max(until, r.cutUntil, r.slowUntil, r.thinUntil)
	}
	return !m.gone && (p == nil || p.paused || p.stopping || !m.w.truth.IsLatest(p.run) || until > m.w.now)
}

// kill ends a machine for good. Another is bought.
func (w *world) kill(m *machine) {
	if len(w.machines) < maxMachines/2 && w.oneIn(2) && w.quorumCanBearLoss() && w.lossOfAnyCopy(m, "dead for good") {
		m.destroy()
		w.after(w.spell(), nil, w.join)
	}
}

func (m *machine) destroy() {
	m.gone = true
	m.crash(m.w.oneIn(2), 0)
	m.disk = &disk{host: m}
}

// ambush sometimes strikes at a node that a command is about, and holds the
// command up meanwhile. Faults at random times seldom hit so short a window.
func (w *world) ambush(proposer *machine, c metadata.Command) (delay time.Duration) {
	if !w.mayStrike() || !w.oneIn(w.ambushOdds) {
		return 0
	}
	var targets metadata.Nodes
	for _, a := range c.Alter {
		for _, r := range a.Add {
			targets = append(targets, r.Node, r.Node)
		}
		if targets = append(targets, proposer.id); a.Successor != nil {
			targets = append(targets, a.Successor.Node)
		}
	}
	for _, e := range c.Elect {
		targets = append(targets, e.Leader)
	}
	if c.Work != nil {
		for _, r := range c.Work.Releases {
			if _, p := w.truth.Partition(r.Partition); p != nil {
				targets = append(targets, p.Replicas...)
			}
		}
	}
	if len(targets) == 0 {
		return 0
	}
	strike, target := pick(w, w.crash, w.wipe, w.wipe, w.rot, w.pause, w.stallDisk, w.isolate), w.machine(pick(w, targets...))
	w.after(w.upTo(w.latency), nil, func() {
		if !w.mayStrike() {
			return
		}
		if strike(target); target != proposer && w.oneIn(2) {
			w.cutRoute(proposer, target) // or it would have caught up again before anyone could tell
		}
	})
	return w.upTo(pick(w, ms, 1000*ms))
}
