package txn

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Due is when Tick should be called next. Any request can bring it forward.
func (m *Machine) Due() time.Time { return m.due }

func (m *Machine) schedule(at time.Time) {
	if at.Before(m.due) {
		m.due = at
	}
}

// RestartTimers leaves every transaction some time. It is for when a delay was the coordinator's fault.
func (m *Machine) RestartTimers(now time.Time) {
	for _, t := range m.unfinished {
		if least := now.Add(grace); t.deadline.Before(least) {
			t.deadline = least
		}
	}
}

// Tick acts on the timers that have run out.
func (m *Machine) Tick(now time.Time) {
	if now.Before(m.due) {
		return
	}
	if !now.Before(m.nextSweep) {
		m.sweep()
		m.nextSweep = now.Add(sweepInterval)
	}
	m.due = m.nextSweep
	if !now.Before(m.completedDue) {
		maps.Copy(m.changed, m.completed)
		clear(m.completed)
	} else {
		m.schedule(m.completedDue)
	}
	for _, id := range slices.Sorted(maps.Keys(m.unfinished)) {
		m.expire(now, m.unfinished[id])
	}
}

// expire aborts a transaction that has outlasted its timeout.
func (m *Machine) expire(now time.Time, t *transaction) {
	switch {
	case t.phase != ongoing:
	case now.Before(t.deadline):
		m.schedule(t.deadline)
	default:
		t.impose(timedOut)
		m.change(t)
	}
	m.release(t, func(w Wait) bool { return !now.Before(w.Until) })
	for _, w := range t.held {
		m.schedule(w.Until)
	}
}

// sweep forgets the ids that have been idle for idleExpiry.
func (m *Machine) sweep() {
	reached := m.env.Reached(idleExpiry)
	for _, t := range m.byID {
		if !t.unfinished() && reached.Sub(t.updated) >= idleExpiry {
			m.forget(t)
		}
	}
}

// makeRoom forgets a tenth of the ids at once, so that the sort is rare. It reports whether there is room for another.
func (m *Machine) makeRoom() bool {
	if len(m.byID) < maxIDs {
		return true
	}
	idle := slices.DeleteFunc(slices.Collect(maps.Values(m.byID)), (*transaction).unfinished)
	slices.SortFunc(idle, func(a, b *transaction) int { return cmp.Or(a.updated.Compare(b.updated), cmp.Compare(a.id, b.id)) })
	for _, t := range idle[:min(len(idle), maxIDs/10)] {
		m.forget(t)
	}
	return len(m.byID) < maxIDs
}

func (m *Machine) forget(t *transaction) {
	delete(m.byID, t.id)
	m.changed[t.id] = true
}
