package storage

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// A checkpoint describes the log that it was taken from, and so says things
// about records that a copy has yet to get. These methods take that back.

// LowerPurged never goes below End. It is stored no later than the next append.
func (l *Log) LowerPurged(purged ids.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	purged = max(purged, l.end)
	if purged < l.purged && !l.closed {
		l.purged = purged
		l.commitSoon()
	}
}

// ForgetProducersAhead drops a producers' state that is as of an offset above
// End. It is stored no later than the next append.
func (l *Log) ForgetProducersAhead() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.producers.At() > l.end && !l.closed {
		l.producers = logstate.NoProducers(l.end)
		l.snapshot = snapshot{at: l.end, due: true, replaced: true}
		l.commitSoon()
	}
}
