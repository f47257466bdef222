package storage

import (
	"context"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// unstored is how a log in memory differs from the stored one.
type unstored struct {
	edits    []func(*catalog.Batch) // in order
	removals []removal              // files to unlink once the edits are synced
	newFile  bool                   // the edits catalogue a file for the first time

	stored       bool // the database knows the log, or is about to
	storedEpochs int  // how many; -1 if they must be written again
	damageUntold bool
	quiet        bool // the next commit is a lazy one

	// syncing is where the commit in flight leaves the log. A truncation or a
	// reset lowers it, because what that commit stores is then another log.
	syncing     position
	begun, done uint64        // commits
	progress    chan struct{} // closed by the next commit; nil unless somebody waits
}

type position struct{ start, end ids.Offset }

const (
	// A tail is described in up to fineExtents pieces, and from there on in
	// pieces of coarseExtent bytes, so that tiny appends cost little memory.
	fineExtents  = 32
	coarseExtent = 16 << 10
)

func (l *Log) edit(change func(*catalog.Batch)) { l.edits = append(l.edits, change) }

// committer stores the changes of all logs, as many as have gathered, with one sync.
type committer struct {
	*Engine
	batch    *catalog.Batch
	cache    cache
	group    []*Log
	removals []removal
	newFile  bool
	pieces   []record.Batches
}

func newCommitter(s *Engine) *committer { return &committer{Engine: s, batch: s.db.NewBatch()} }

func (c *committer) run() {
	tick := time.NewTicker(c.limits.tick)
	defer tick.Stop()
	for c.ctx.Err() == nil && c.failure.Load() == nil {
		select {
		case <-c.ctx.Done():
		case <-c.commits.ready:
			if c.commit(); c.commits.len() > 0 {
				signal(c.commits.ready)
			}
		case now := <-tick.C:
			for range c.lazy.len() {
				l, _ := c.lazy.pop()
				l.mu.Lock()
				l.queued.lazy, l.quiet, l.spillFailed = false, true, false
				l.commitSoon()
				l.mu.Unlock()
			}
			c.cache.shrink(c.limits.cache, now.Add(-c.limits.cacheAge))
		}
	}
}

func (c *committer) drain() {
	for c.commits.len() > 0 && c.failure.Load() == nil {
		c.commit()
	}
}

func (c *committer) commit() {
	// A log that is queued again meanwhile waits for the next group.
	for n := c.commits.len(); n > 0 && c.batch.Len() < catalog.MaxBatch; n-- {
		l, _ := c.commits.pop()
		c.prepare(l)
		c.group = append(c.group, l)
	}
	if err := c.store(); err != nil {
		c.fail(err)
	}
	if c.failure.Load() != nil {
		return
	}
	now := time.Now()
	for _, l := range c.group {
		c.finish(l, now)
	}
	for _, r := range c.removals {
		c.unlinks.push(r)
	}
	clear(c.group)
	c.group, c.removals = c.group[:0], nil
	// What waits to be synced is served from memory too, so it counts.
	c.cache.shrink(max(c.limits.cache-c.unsynced.bytes.Load(), c.limits.cache/2), time.Time{})
}

// store commits the batch, unless it may hold what a panic has left half done.
func (c *committer) store() error {
	if failure := c.failure.Load(); failure != nil {
		return *failure
	}
	if err := c.batch.Commit(); err != nil || !c.newFile {
		return err
	}
	// Open takes a file that a whole catalogue does not list for one that never
	// counted. So this one commit in a segment's life pays for a second sync.
	c.newFile = false
	return c.db.Attest()
}

// prepare adds to the batch all that the log can store now.
func (c *committer) prepare(l *Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queued.commit = false
	l.dropBelow(min(l.start, l.staged))
	for _, change := range l.edits {
		change(c.batch)
	}
	c.removals = append(c.removals, l.removals...)
	c.newFile = c.newFile || l.newFile
	l.edits, l.removals, l.newFile = nil, nil, false
	l.begun++
	if l.deleted {
		return
	}
	if l.staged < l.end && (l.closed || !l.mustSpill()) {
		c.stage(l)
	}
	l.syncing = position{start: min(l.start, l.staged), end: l.staged}
	if epochs := l.epochs.Below(l.staged); len(epochs) != l.storedEpochs {
		c.batch.PutEpochs(l.id, epochs)
		l.storedEpochs = len(epochs)
	}
	l.derived.store(c.batch, l.id, l.start, l.quiet)
	c.batch.PutHead(l.id, l.head())
	l.stored, l.quiet = true, false
	l.schedule()
	if len(l.tail) > 0 && l.tail[0].Next <= l.start {
		l.commitSoon() // what was just staged lies below the start
	}
}

// stage puts the appends that are only in memory into the tail, under one key.
func (c *committer) stage(l *Log) {
	entries := l.recent.after(l.staged)
	extent := segment.Extent{From: l.staged, MaxTime: record.NoTimestamp}
	for _, e := range entries {
		c.pieces, extent = append(c.pieces, e.data), extent.Join(e.Extent)
	}
	c.batch.PutTail(l.id, l.staged, c.pieces)
	clear(c.pieces)
	c.pieces = c.pieces[:0]

	n := len(l.tail)
	if n >= fineExtents && l.tail[n-1].Bytes < coarseExtent && (l.running == nil || l.running.next != l.staged) {
		l.tail[n-1] = l.tail[n-1].Join(extent)
	} else {
		l.tail = append(l.tail, extent)
	}
	l.staged = l.end
	l.tailBytes += extent.Bytes
	c.tailBytes.Add(extent.Bytes)
}

func (l *Log) head() catalog.Head {
	tail := segment.Extent{From: l.cut, Next: l.cut, MaxTime: record.NoTimestamp}
	for _, e := range l.tail {
		tail = tail.Join(e)
	}
	return catalog.Head{
		Start: l.syncing.start, Committed: min(l.committed, l.staged), Purged: l.purged,
		Tail: tail, TailSince: l.tailSince,
		SnapshotAt: l.derived.snapshot.at, ReplayEnd: l.derived.replayEnd,
		Damaged: l.damage != nil, Cleaning: l.cleaning,
	}
}

// finish tells a log, and then the store's owner, what is durable now.
func (c *committer) finish(l *Log, now time.Time) {
	l.mu.Lock()
	risen := !l.deleted && (l.syncing.end > l.durable || l.syncing.start > l.storedStart)
	if risen {
		l.durable, l.storedStart = l.syncing.end, l.syncing.start
		before := l.unsynced
		if l.countUnsynced(); before > l.unsynced {
			c.cache.add(cached{log: l, next: l.durable, cost: before - l.unsynced, since: now})
		}
	}
	var damage error
	if l.damageUntold {
		damage, l.damageUntold = l.damage, false
	}
	l.done = l.begun
	if l.progress != nil {
		close(l.progress)
		l.progress = nil
	}
	l.mu.Unlock()
	if c.ctx.Err() != nil {
		return // the owner is closing the store, and expects no more calls
	}
	if risen {
		c.opts.OnChange(l.id)
	}
	if damage != nil {
		c.opts.Logger.Error("a log is damaged", "partition", l.id, "error", damage)
		c.opts.OnDamage(l.id, damage)
	}
}

// flush queues all that the log has not stored, for Close.
func (l *Log) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.derived.requireSnapshot()
	if l.queued.lazy || l.staged < l.end || l.derived.hasChanged() {
		l.commitSoon()
	}
}

// await waits until reached is true, which is asked under the lock after each commit.
func (l *Log) await(ctx context.Context, reached func() bool) error {
	for {
		l.mu.Lock()
		if err := l.writable(); err != nil || reached() {
			l.mu.Unlock()
			return err
		}
		if l.progress == nil {
			l.progress = make(chan struct{})
		}
		progress := l.progress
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

// sync waits for a commit that begins after this call.
func (l *Log) sync(ctx context.Context) error {
	l.mu.Lock()
	want := l.begun + 1
	l.commitSoon()
	l.mu.Unlock()
	return l.await(ctx, func() bool { return l.done >= want })
}
