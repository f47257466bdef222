package storage

import (
	"maps"
	"slices"
	"sync"

	"github.com/ebb/ebb/internal/ids"
)

// transacting has every log with a transaction that is not settled, so that nobody need look at all logs to find those.
// A log leaves it only when Engine.Transacting finds it idle. Each method takes the lock, which comes after a log's.
type transacting struct {
	mu   sync.Mutex
	logs map[*Log]bool
}

func (t *transacting) add(l *Log) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.logs == nil {
		t.logs = map[*Log]bool{}
	}
	t.logs[l] = true
}

func (t *transacting) remove(l *Log) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.logs, l)
}

func (t *transacting) all() []*Log {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.logs))
}

// Transacting lists the logs that may have an open transaction, in no order. Other logs cost it nothing. It takes their locks.
func (e *Engine) Transacting() []ids.Partition {
	var partitions []ids.Partition
	for _, l := range e.transacting.all() {
		left := l.leaveTransactingIfIdle()
		if !left {
			partitions = append(partitions, l.id)
		}
	}
	return partitions
}

// joinTransacting follows whatever may have begun a transaction. It needs the lock.
func (l *Log) joinTransacting() {
	if !l.transactions.joined && !l.transactions.state.Idle() {
		l.transactions.joined = true
		l.engine.transacting.add(l)
	}
}

// leaveTransactingIfIdle takes the lock.
func (l *Log) leaveTransactingIfIdle() (left bool) {
	l.mu.Lock()
	defer l.endChange()
	if !l.transactions.state.Idle() {
		return false
	}
	l.transactions.joined = false
	l.engine.transacting.remove(l)
	return true
}
