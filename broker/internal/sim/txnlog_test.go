package sim

import (
	"slices"
	"sort"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// catalogue is what package storage stores of a log's transactions, as of a committed offset. The rest is replayed after a crash.
type catalogue struct {
	settled ids.Offset
	open    []logstate.Open
	// aborts are sorted by their markers.
	aborts []logstate.Abort
}

func (l *log) stable() ids.Offset { return l.transactions.Stable(l.start, l.committed) }

// abortFloor is the offset below which an abort is no longer listed.
func (l *log) abortFloor() ids.Offset { return max(l.start, l.cleaned) }

// abortsFrom returns the stored aborts whose markers are not below an offset.
func (c *catalogue) abortsFrom(offset ids.Offset) []logstate.Abort {
	return c.aborts[sort.Search(len(c.aborts), func(i int) bool { return c.aborts[i].Marker >= offset }):]
}

// settleTransactions brings the catalogue up to the high watermark.
func (l *log) settleTransactions() {
	s := l.transactions.Settle(l.committed)
	if len(s.Opened)+len(s.Closed) > 0 {
		closed := func(o logstate.Open) bool { return slices.Contains(s.Closed, o) }
		l.open = slices.DeleteFunc(slices.Concat(l.open, s.Opened), closed)
	}
	l.settled = l.committed
	l.aborts = append(l.aborts, s.Aborts...)
	l.aborts = l.abortsFrom(l.abortFloor())
}

// restoreTransactions follows a crash.
func (l *log) restoreTransactions() {
	l.aborts = slices.Clip(l.aborts)
	l.transactions = logstate.RestoreTransactions(l.settled, l.open)
	for _, b := range l.from(l.settled) {
		l.transactions.Append(b, 0)
	}
}

// abortsIn stands in for storage.Log.aborts.
func (l *log) abortsIn(from, next ids.Offset) []logstate.Abort {
	from = max(from, l.abortFloor())
	aborts := l.transactions.Aborts(from, next)
	for _, a := range l.abortsFrom(from) {
		if a.Overlaps(from, next) {
			aborts = append(aborts, a)
		}
		if a.Stable >= next {
			break
		}
	}
	logstate.SortAborts(aborts)
	return aborts
}

// aborted is what compaction is told of a batch.
func (l *log) aborted(b record.Batch) bool {
	if !holdsTransaction(b) {
		return false
	}
	return slices.ContainsFunc(l.abortsIn(b.BaseOffset(), b.NextOffset()), func(a logstate.Abort) bool { return a.Hides(b) })
}

// holdsTransaction reports whether a batch is part of a transaction, and not its marker.
func holdsTransaction(b record.Batch) bool { return b.Transactional() && !b.Control() }

// hasOpen reports whether the log has a batch of a producer, and no marker after it.
func (l *log) hasOpen(producer int64) bool {
	return slices.ContainsFunc(l.transactions.Open(), func(o logstate.Open) bool { return o.Producer == producer })
}
