// Package txn is Kafka's transaction coordinator as a state machine: requests and the time go in, and answers,
// records and orders for markers come out. It has no goroutine, clock, socket or disk.
//
// A Machine changes at once and leaves records behind, from which Replay builds the same again. Its caller must not
// give out an answer before every record flushed up to then is committed. The record that says "prepare" is the decision.
// Only when that is Stored does the Machine order the markers, and the next transaction of that id waits until they are Marked.
//
// A request's version picks its protocol. In the old one a producer keeps its epoch, and in that of KIP-890 each end raises it.
package txn

import (
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Env is what a Machine needs to know of the world.
type Env interface {
	// Stamp is the time with which to date what is stored. The time that methods are given only runs timers.
	Stamp() time.Time
	// Reached is the time against which to hold a limit on the age of a Stamp.
	Reached(age time.Duration) time.Time
}

// Order asks for a marker in each of some partitions. The caller tries until all are committed or
// deleted, and then calls Marked. Before Start's tenure ends, an order is given once.
type Order struct {
	ID         string
	Marker     record.Marker
	Partitions []ids.Partition
	// Imposed is why this coordinator has aborted the transaction unasked, if it has.
	Imposed Cause
}

// Cause is a reason for an abort that its producer has not asked for, as the node's log gives it.
type Cause string

const (
	timedOut Cause = "its timeout has passed"
	fenced   Cause = "its producer has been fenced"
)

// Machine holds the transactional ids of one partition of the transactions topic, as a statemachine.Machine.
type Machine struct {
	env Env
	// serial is the latest that was given out.
	serial record.Serial
	byID   map[string]*transaction
	// unfinished are those that are ongoing or prepared, and partitions counts theirs.
	unfinished map[string]*transaction
	partitions int

	// changed are to be stored at the next flush. completed may wait for one, since a successor would only send their markers again.
	changed, completed map[string]bool
	// deciding are the prepared transactions of the last Flush.
	deciding []*transaction
	orders   []Order
	answers  []statemachine.Answer

	due       time.Time // No timer runs out before this.
	nextSweep time.Time
	// completedDue is when the completed ones are stored at the latest.
	completedDue time.Time
}

// New returns a Machine without ids. Replay its partition, then call Start.
func New(env Env) *Machine {
	return &Machine{
		env:        env,
		byID:       map[string]*transaction{},
		unfinished: map[string]*transaction{},
		changed:    map[string]bool{},
		completed:  map[string]bool{},
	}
}

// Start ends the replay. It orders the markers of every decision again, since the last coordinator may not have sent them all.
func (m *Machine) Start(now time.Time, epoch ids.Epoch) {
	m.serial = record.Serial{Coordinator: epoch}
	m.due = now
	m.nextSweep = now
	for _, id := range slices.Sorted(maps.Keys(m.byID)) {
		t := m.byID[id]
		if !t.unfinished() {
			continue
		}
		m.track(t)
		m.partitions += len(t.partitions)
		elapsed := max(m.env.Stamp().Sub(t.began), 0)
		t.deadline = now.Add(t.timeout - elapsed)
		if t.prepared() {
			m.order(t)
		}
	}
	m.RestartTimers(now)
}

// track gives a transaction a serial, and counts it as unfinished.
func (m *Machine) track(t *transaction) {
	m.serial.Number++
	t.serial = m.serial
	m.unfinished[t.id] = t
}

// Dirty reports whether Flush would return records.
func (m *Machine) Dirty() bool { return len(m.changed) > 0 }

// Flush takes the records that bring the log up to the Machine's state.
func (m *Machine) Flush() []record.Record {
	maps.Copy(m.changed, m.completed)
	clear(m.completed)
	stamp := m.env.Stamp().UnixMilli()
	records := make([]record.Record, 0, len(m.changed))
	for _, id := range slices.Sorted(maps.Keys(m.changed)) {
		t := m.byID[id]
		records = append(records, encode(id, t, stamp))
		if t != nil && t.prepared() && !t.ordered {
			m.deciding = append(m.deciding, t)
		}
	}
	clear(m.changed)
	return records
}

// Stored says that the records of the last Flush are committed. It must come before the next Flush.
func (m *Machine) Stored() {
	for _, t := range m.deciding {
		m.order(t)
	}
	m.deciding = nil
}

func (m *Machine) order(t *transaction) {
	t.ordered = true
	marker := record.Marker{Producer: t.marks.ID, Epoch: t.marks.Epoch, Commit: t.commits(), Serial: t.serial}
	m.orders = append(m.orders, Order{ID: t.id, Marker: marker, Partitions: slices.Clone(t.partitions), Imposed: t.imposed})
}

// Orders takes the orders for markers that have come about.
func (m *Machine) Orders() []Order {
	orders := m.orders
	m.orders = nil
	return orders
}

// Marked says that an order has been carried out. It ignores one of another tenure.
func (m *Machine) Marked(now time.Time, o Order) {
	t := m.unfinished[o.ID]
	if t == nil || !t.prepared() || t.serial != o.Marker.Serial {
		return
	}
	m.partitions -= len(t.partitions)
	delete(m.unfinished, t.id)
	t.complete(m.env.Stamp())
	if len(m.completed) == 0 {
		m.completedDue = now.Add(completeWithin)
		m.schedule(m.completedDue)
	}
	m.completed[t.id] = true
	m.release(t, func(Wait) bool { return true })
}

// Answers takes the tickets of the held requests that are to be made again. They have no response.
func (m *Machine) Answers() []statemachine.Answer {
	answers := m.answers
	m.answers = nil
	return answers
}

// change has a transaction's record written at the next flush.
func (m *Machine) change(t *transaction) {
	t.updated = m.env.Stamp()
	m.changed[t.id] = true
}
