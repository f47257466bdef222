// Package group is Kafka's consumer groups as a state machine:
// requests and the time go in, answers and records come out. It has no
// goroutine, clock, socket or disk.
//
// A Machine changes at once and leaves records behind, from which Replay builds
// the same groups again. Its caller must not acknowledge a change to offsets
// before every record flushed up to then is committed. A rebalance should wait
// for that too, but may go on while the log takes no writes: see MayJoinUnstored.
//
// The Machine finds the group that a request is for, and keeps the timers. A group takes its roster
// of members through rebalances, and has offsets. All of them leave their answers and records in one outbox.
// That is the classic protocol. A group of the consumer protocol leaves its members to package consumer.
package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Env is what a Machine needs to know of the world.
type Env interface {
	consumer.Env
	// LeaderEpochs returns the sum of the leader epochs of a topic's partitions, which rises when one of them changes its leader.
	LeaderEpochs(topic string) int64
	// Deleted reports whether the deletion of a topic is on record.
	Deleted(ids.Topic) bool
	// OffsetRetention is how long offsets are kept once nobody uses them.
	OffsetRetention() time.Duration
	// Stamp is the time with which to date what is stored. The time that methods are given only runs timers.
	Stamp() time.Time
	// Reached is the time against which to hold a limit on the age of a Stamp.
	Reached(age time.Duration) time.Time
}

// Client is who sent a request.
type Client = consumer.Client

// Machine holds the groups of one partition of the offsets topic, as a statemachine.Machine.
// It keeps the byte slices of the requests that it is given, and never changes them.
type Machine struct {
	env    Env
	out    *outbox
	groups map[string]*group
	timed  map[string]*group // These are the groups that may have a timer running.
	// replaying has the members of the consumer protocol by group, until Start.
	replaying map[string]map[consumer.Key]*consumer.Member

	// epoch is that of the tenure, and marks are the markers that it has had lately, by producer.
	epoch   ids.Epoch
	marks   map[int64]mark
	pending pendings

	due       time.Time // No timer runs out before this.
	nextSweep time.Time
}

// New returns a Machine without groups. Replay its partition, then call Start.
func New(env Env) *Machine {
	return &Machine{
		env:       env,
		out:       newOutbox(),
		groups:    map[string]*group{},
		timed:     map[string]*group{},
		replaying: map[string]map[consumer.Key]*consumer.Member{},
		marks:     map[int64]mark{},
		pending:   newPendings(),
	}
}

// Start ends the replay. Members get a whole session in which to find their new coordinator.
func (m *Machine) Start(now time.Time, epoch ids.Epoch) {
	m.epoch = epoch
	m.due = now
	m.nextSweep = now
	m.loadMembers()
	for name, g := range m.groups {
		if g.consumers != nil {
			g.followConsumers(now)
		}
		if g.occupied() {
			m.timed[name] = g
		}
	}
	m.RestartTimers(now)
}

// RestartTimers gives every member and rebalance its full time again. It is
// for when silence was the coordinator's fault.
func (m *Machine) RestartTimers(now time.Time) {
	for _, g := range m.timed {
		g.restartTimers(now)
	}
}

// Due is when Tick should be called next. Any request can bring it forward.
func (m *Machine) Due() time.Time { return m.due }

// Tick acts on the timers that have run out.
func (m *Machine) Tick(now time.Time) {
	if now.Before(m.due) {
		return
	}
	if !now.Before(m.nextSweep) {
		m.sweep()
		m.forgetOldMarks(now)
		m.nextSweep = now.Add(sweepInterval)
	}
	m.due = m.nextSweep
	for _, name := range slices.Sorted(maps.Keys(m.timed)) {
		g := m.timed[name]
		g.expire(now)
		m.schedule(g)
	}
}

// schedule makes sure that Tick is due when the group's first timer runs out.
func (m *Machine) schedule(g *group) {
	if g.vacant() {
		delete(m.timed, g.name)
		return
	}
	m.timed[g.name] = g
	for at := range g.timers {
		if at.Before(m.due) {
			m.due = at
		}
	}
}

// Answers takes the answers to JoinGroup and SyncGroup requests that have come about.
func (m *Machine) Answers() []statemachine.Answer {
	answers := m.out.answers
	m.out.answers = nil
	return answers
}

// Dirty reports whether Flush would return records.
func (m *Machine) Dirty() bool { return len(m.out.records)+len(m.out.changed)+len(m.out.members) > 0 }

// Flush takes the records that bring the log up to the Machine's state.
func (m *Machine) Flush() []record.Record {
	records := m.out.records
	m.out.inWrite = m.out.changedGroups()
	for _, name := range slices.Sorted(maps.Keys(m.out.inWrite)) {
		records = append(records, m.recordsOf(name)...)
	}
	stamp := m.env.Stamp().UnixMilli()
	for i := range records {
		records[i].Timestamp = stamp
	}
	m.out.records = nil
	m.out.undo.flush()
	clear(m.out.changed)
	clear(m.out.members)
	return records
}

// Stored says that the records of the last Flush are committed. It must come before the next Flush.
func (m *Machine) Stored() {
	m.out.undo.stored()
	m.out.inWrite = nil
}

// create adds a group that does not exist yet.
func (m *Machine) create(name string) (*group, *kerr.Error) {
	switch {
	case len(name) > maxNameBytes:
		return nil, kerr.InvalidGroupID
	case len(m.groups) >= maxGroups:
		return nil, kerr.PolicyViolation
	}
	g := newGroup(m.env, m.out, name, m.env.Stamp())
	m.groups[name] = g
	return g, nil
}

// drop removes a group and its offsets.
func (m *Machine) drop(g *group) {
	g.offsets.dropAll()
	m.dropAllPending(g.name)
	delete(m.groups, g.name)
	delete(m.timed, g.name)
	g.markChanged()
}
