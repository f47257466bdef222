package storage

import (
	"context"

	"github.com/ebb/ebb/internal/ids"
)

// span is a log's start and end.
type span struct{ start, end ids.Offset }

// durability says how much of a log would outlast a power cut.
//
// It cannot just take the span of each commit that ends. A truncation or a reset
// may have come while the commit was in flight, and what it stored is then
// another log. So those lower syncing too, and a commit vouches only for what is left of it.
//
// All its methods need the log's lock.
type durability struct {
	synced  span // Its end is NoOffset while a reset is not synced.
	syncing span // The commit in flight leaves the log here.
	// unsynced is the memory that the appends above synced.end hold. It is the log's share of the engine's gate.
	unsynced int64
}

// wouldRise reports whether the commit in flight stores a higher start or end.
func (d *durability) wouldRise() bool {
	return d.syncing.end > d.synced.end || d.syncing.start > d.synced.start
}

func (d *durability) truncate(end ids.Offset) {
	d.synced.end = min(d.synced.end, end)
	d.syncing.end = min(d.syncing.end, end)
}

// restart is for a log that was wiped, of which nothing is durable until the next commit.
func (d *durability) restart(start ids.Offset) {
	d.synced = span{start: min(d.synced.start, start), end: ids.NoOffset}
	d.syncing = d.synced
}

// countUnsynced brings the log's share of the engine's gate up to date. It needs the lock.
func (l *Log) countUnsynced() {
	d := &l.durability
	n := l.layout.recent.costFrom(d.synced.end)
	l.engine.unsynced.add(n - d.unsynced)
	d.unsynced = n
}

// await waits until reached is true. It takes the lock, and asks under it: at once, and after each commit.
func (l *Log) await(ctx context.Context, reached func() bool) error {
	for {
		l.mu.Lock()
		err := l.writable()
		if err != nil || reached() {
			l.mu.Unlock()
			return err
		}
		progress := l.backlog.watch()
		l.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		case <-l.engine.ctx.Done():
			return context.Cause(l.engine.ctx)
		}
	}
}

// sync waits for a commit that begins after this call. It takes the lock.
func (l *Log) sync(ctx context.Context) error {
	l.mu.Lock()
	commit := l.backlog.nextCommit()
	l.commitSoon()
	l.mu.Unlock()
	return l.await(ctx, func() bool { return l.backlog.isDone(commit) })
}

// flush queues all that the log has not stored, for Close. It takes the lock.
func (l *Log) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.derived.requireSnapshot()
	if l.engine.lazyCommits.holds(l) || l.layout.hasUnstaged() || l.derived.hasChanged() {
		l.commitSoon()
	}
}
