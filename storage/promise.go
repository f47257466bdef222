package storage

import (
	"github.com/ebb/ebb/internal/ids"
)

// A checkpoint describes the log that it was taken from, and so says things
// about records that a copy has yet to get. These methods take that back.

// LowerPurged lowers Purged, but never below End. That is stored no later than the next append. It takes the lock.
func (l *Log) LowerPurged(purged ids.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	purged = max(purged, l.layout.end)
	if purged < l.compactor.purged && !l.closed {
		l.compactor.purged = purged
		l.commitSoon()
	}
}

// ForgetDerivedAhead drops a derived state that is as of an offset above End.
// That is stored no later than the next append. It takes the lock.
func (l *Log) ForgetDerivedAhead() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.derived.state.At() > l.layout.end && !l.closed {
		l.derived.forget(l.layout.end)
		l.commitSoon()
	}
}
