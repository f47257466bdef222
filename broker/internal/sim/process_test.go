package sim

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication/protocol"
)

// machine is what outlasts a process.
type machine struct {
	w       *world
	id      ids.Node
	rack    string
	process *process // nil while none runs

	member       ids.Member
	metadata     quorum.Stored
	voters       []ids.Member // as its copy of the metadata has them
	disk, backup *disk
	bequest      bequest
	clocks
	compactEvery time.Duration

	// release is installed, and nextRelease, if set, takes its place at the next start.
	release, nextRelease release.Release
	// marked is the highest level that its directory has seen.
	marked release.Level

	stalledUntil, fullUntil, crampedUntil, blockedUntil time.Duration
	// refuses means that the process is gone and the machine says so.
	refuses bool
	// gone means that it never starts again.
	gone bool
	// away means that it does not start for now.
	away bool
	// cancels counts the cancels of its drain that may yet take effect.
	cancels int
}

func (m *machine) syncDelay() time.Duration {
	return max(m.stalledUntil-m.w.now, 0) + m.w.upTo(m.w.syncTime)
}

// process is one run of a node: the production cores, and stand-ins for their shells.
type process struct {
	*machine
	dead, paused bool
	backlog      []func() // events that came during a pause
	startedAt    time.Duration
	time         *clock.Core
	custody      *custody.Ledger
	savedTime    bool
	vetting      bool
	run          metadata.Process // its incarnation is 0 until it has registered
	ticks        int

	seat
	set       *protocol.Set // nil until the metadata here shows the registration
	wires     [maxMachines + 1][2]wire
	dueWires  []*wire
	conns     []*conn
	proposals struct{ due, busy bool }
	waiters   []waiter
	forwarder
	controlPlane
	lease
	coordinators [journals]*coordinator[*txn.Machine]
	groups       *coordinator[*group.Machine]
	stopping     bool
}

func (w *world) addMachine() *machine {
	m := &machine{w: w, id: ids.Node(len(w.machines) + 1), member: ids.Member(w.unique())}
	m.rack, m.clocks = fmt.Sprint("rack", int(m.id)%w.racks), w.newClocks()
	m.compactEvery = pick(w, 400*ms, 400*ms, 2000*ms, 20_000*ms)
	m.disk = &disk{host: m, id: ids.Disk(w.unique())}
	m.release = w.firstRelease()
	w.machines = append(w.machines, m)
	return m
}

// registration names the release in the address too, where the checks can rely on it.
func (m *machine) registration() metadata.Register {
	return metadata.Register{
		Node: m.id, Member: m.member, Disk: m.disk.id, Rack: m.rack, At: m.clock(), Release: m.release, Address: m.release.Version,
	}
}

func (m *machine) logger() *slog.Logger {
	if *story {
		return slog.New(slog.NewTextHandler(os.Stdout, nil)).With("node", m.id)
	}
	return slog.New(slog.DiscardHandler)
}

func (m *machine) start() {
	if m.process != nil || m.gone || m.away {
		return
	}
	m.chooseRelease()
	if m.marked > m.release.MaxLevel {
		m.turnAway("its directory")
		return
	}
	m.w.tell("node %d starts", m.id)
	p := &process{machine: m, run: metadata.Process{Node: m.id}, startedAt: m.w.now}
	p.time, p.custody = clock.NewCore(m.wall(), m.memory), m.disk.openCustody()
	m.process = p
	p.takeSeat()
	if !p.adoptLevel() {
		return
	}
	m.w.after(0, p, p.register)
	m.w.after(m.w.upTo(protocol.TickEvery), p, p.tick)
}

// register goes through another node if this one's member is not known, as package join does.
func (p *process) register() {
	w := p.w
	if p.run.Incarnation != 0 {
		return
	}
	via := p
	if w.truth.NodeOf(p.member) == nil {
		via = w.anyServing()
	}
	if via == nil || !w.connected(p.machine, via.machine) || via != p && via.blockedUntil > w.now {
		w.after(300*ms, p, p.register)
		return
	}
	if via != p {
		w.after(2*time.Second, p, p.register)
	}
	r := p.registration()
	propose := func() {
		if via == p {
			p.checkRecords()
			r.Disk = p.disk.id
		}
		if last := via.core.State().Node(p.id); last != nil {
			r.Dead = last.Incarnation
		}
		via.propose(metadata.Command{Register: via.passOn(r)}, metadata.Forever/2, func(o quorum.Outcome) {
			w.after(0, p, func() {
				if isUnsupported(o.Err) {
					p.turnAway("its registration")
					return
				}
				if p.run.Incarnation = cmp.Or(p.run.Incarnation, o.Result.Incarnation); via == p {
					w.after(300*ms, p, p.register)
				}
			})
		})
	}
	w.after(0, via, func() {
		via.read(func(o quorum.Outcome) {
			switch {
			case p.dead:
			case o.Err == nil && (via == p || via.core.State().NodeOf(r.Member) == nil):
				propose()
			case via == p:
				p.register()
			}
		})
	})
}

func (p *process) serve() {
	w := p.w
	p.set = protocol.NewSet(protocol.Config{
		Process: p.run, Storage: p.disk, Doubted: p.custody.Doubted(), Now: p.monotonic, Logger: p.logger(),
		Handed: p.recallHandovers(),
		OnSend: p.wake, OnPropose: func() { p.proposals.due = true },
		Clogged: func(l protocol.Link) bool { return p.wire(l).clogged },
	})
	p.reporter = protocol.NewReporter(p.set)
	p.set.Apply(p.core.State())
	p.startControl()
	p.beats.hurry()
	p.steps.hurry()
	if w.expiring {
		p.keepTime()
		w.after(w.upTo(time.Second), p, p.retain)
	}
	if w.shared {
		w.after(w.upTo(time.Second), p, p.tendStore)
	}
	if w.compacting {
		w.after(w.upTo(p.compactEvery), p, p.compact)
	}
}

func (p *process) tick() {
	p.w.after(protocol.TickEvery, p, p.tick)
	if p.ticks++; p.ticks%2 == 0 {
		p.tickQuorum()
	}
	if p.set != nil {
		p.set.SetFull(p.fullUntil > p.w.now)
		p.set.Tick()
		p.tickLease()
		for _, journal := range p.w.journals {
			p.coordinating(journal)
		}
		if journal := p.w.groupLedger; journal != nil {
			p.coordinatingGroups(journal)
		}
	}
	if p.set != nil && p.ticks%20 == 0 {
		p.w.must(p.custody.Advance(p.disk.written, p.set.Doubted()))
		p.disk.written = false
	}
	// A run that is over learns of it late, as one that must ask the others does.
	if p.ticks%40 == 0 {
		if n := p.w.truth.Node(p.id); n != nil && (n.Removed || p.run.Incarnation != 0 && n.Incarnation > p.run.Incarnation) {
			p.w.tell("node %d finds that its run is over", p.id)
			p.gone = p.gone || n.Removed
			p.exit(p.w.upTo(time.Second))
		}
	}
}

// settle does what the shells' goroutines would do after an event.
func (p *process) settle() {
	for busy := true; busy && !p.dead; busy = p.stirred {
		if p.stirred {
			p.pump()
		}
		if p.set == nil || p.dead {
			continue
		}
		if p.news {
			p.pursueAll()
		}
		p.noteTenures()
		p.wakeSleepers()
		for done := 0; done < len(p.dueWires); { // a flush may add to them
			p.flush(p.dueWires[done])
			done++
		}
		p.dueWires = p.dueWires[:0]
		if p.proposals.due && !p.proposals.busy {
			p.proposals.due, p.proposals.busy = false, true
			p.proposeEach(p.set.Proposals())
		}
		p.answerWaiters()
	}
}

func (p *process) proposeEach(commands []metadata.Command) {
	if len(commands) == 0 {
		p.proposals.busy = false
		return
	}
	p.w.after(p.w.ambush(p.machine, commands[0]), p, func() {
		p.propose(commands[0], 2*time.Second, func(quorum.Outcome) { p.proposeEach(commands[1:]) })
	})
}

func (p *process) synced(id ids.Partition) {
	if p.set != nil {
		if r := p.set.Replica(id); r != nil {
			r.Synced()
		}
	}
}

// crash ends the process, if there is one, and starts another after a while.
func (m *machine) crash(refuses bool, away time.Duration) {
	w, p := m.w, m.process
	if p == nil {
		return
	}
	p.dead, m.process, m.refuses = true, nil, refuses
	m.disk.crash(w.oneIn(2))
	p.loseWrites()
	p.countCutForwards()
	for _, c := range p.conns {
		if refuses {
			w.sever(c, w.latency)
		} else {
			w.sever(c, w.spell())
		}
	}
	w.after(away, nil, m.start)
}

// exit is a crash after the store was closed in good order.
func (p *process) exit(away time.Duration) {
	p.rememberHandovers()
	for _, l := range p.disk.logs {
		l.stage()
		l.stored = l.inFlight
	}
	p.crash(true, away)
}

// anyServing returns a process that has registered, or nil.
func (w *world) anyServing() *process {
	serving := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.process == nil || m.process.set == nil })
	if len(serving) == 0 {
		return nil
	}
	return pick(w, serving...).process
}
