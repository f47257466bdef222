package storage

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/clean"
	"github.com/ebb/ebb/storage/internal/segment"
)

// committer stores the changes of all logs, as many as have gathered, with one sync.
// A sync for each log would limit a node to a few thousand appends a second.
//
// One commit takes three steps. It prepares each queued log under that log's
// lock, which makes the log's part one consistent state. It syncs the batch with
// no lock held. Then it finishes each log: only here does anything count as
// durable, and only after this are the files that the commit dropped removed.
//
// One goroutine uses it, so at most one commit is in flight, and a log's commits end in the sequence in which they began.
// Its methods need no lock unless they say so.
type committer struct {
	engine *Engine
	cache  cache

	// These describe the commit in flight.
	batch    *catalog.Batch
	group    []*Log
	removals []removal
	newFile  bool

	batches []record.Batch // It is scratch space for stage.
}

func newCommitter(e *Engine) *committer { return &committer{engine: e, batch: e.db.NewBatch()} }

// run commits until the engine closes or fails.
func (c *committer) run() {
	e := c.engine
	tick := time.NewTicker(e.limits.tick)
	defer tick.Stop()
	for e.ctx.Err() == nil && e.failure.Load() == nil {
		select {
		case <-e.ctx.Done():
		case <-e.commits.ready:
			c.commit()
			if e.commits.len() > 0 {
				e.commits.ready.Wake()
			}
		case now := <-tick.C:
			c.promoteLazy()
			c.cache.shrink(e.limits.cache, now.Add(-e.limits.cacheAge))
		}
	}
}

// promoteLazy queues for a commit the logs that have waited for a tick. It takes their locks.
func (c *committer) promoteLazy() {
	waiting := c.engine.lazyCommits
	for range waiting.len() {
		l, _ := waiting.pop()
		l.mu.Lock()
		waiting.noteTaken(l)
		l.backlog.lazy = true
		l.spiller.allowRetry()
		l.commitSoon()
		l.mu.Unlock()
	}
}

// drain commits until nothing is queued.
func (c *committer) drain() {
	for c.engine.commits.len() > 0 && c.engine.failure.Load() == nil {
		c.commit()
	}
}

func (c *committer) commit() {
	e := c.engine
	// A log that is queued again meanwhile waits for the next group.
	for n := e.commits.len(); n > 0 && c.batch.Len() < catalog.MaxBatch; n-- {
		l, _ := e.commits.pop()
		c.prepare(l)
		c.group = append(c.group, l)
	}
	if err := c.store(); err != nil {
		e.fail(err)
	}
	if e.failure.Load() != nil {
		return
	}
	e.changes.Add(uint64(len(c.group)))
	now := time.Now()
	for _, l := range c.group {
		c.finish(l, now)
	}
	for _, r := range c.removals {
		e.unlinks.push(r)
	}
	clear(c.group)
	c.group = c.group[:0]
	c.removals = nil
	// What waits to be synced is served from memory too, so it counts against the cache.
	room := max(e.limits.cache-e.unsynced.bytes.Load(), e.limits.cache/2)
	c.cache.shrink(room, time.Time{})
}

// prepare adds to the batch all that a log can store now. It takes the log's lock.
func (c *committer) prepare(l *Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.engine.commits.noteTaken(l)
	lay := &l.layout
	lay.dropBelowStart()
	removals, newFile := l.backlog.beginCommit(c.batch, l.id)
	c.removals = append(c.removals, removals...)
	c.newFile = c.newFile || newFile
	if l.deleted {
		return
	}
	leftToSpill := !l.closed && l.spiller.claimsAppends()
	if lay.hasUnstaged() && !leftToSpill {
		c.stage(l)
	}
	l.durability.syncing = lay.storable()
	l.backlog.storeEpochs(c.batch, l.id, l.epochs.Below(lay.staged))
	l.derived.store(c.batch, l.id, lay.start, l.backlog.lazy)
	head := l.head()
	l.transactions.store(c.batch, l.id, max(head.Start, clean.Upto(head.Cleaning)), head.Committed)
	l.backlog.storeHead(c.batch, l.id, head)
	l.schedule()
	if lay.hasTailBelowStart() {
		l.commitSoon() // What was just staged can be deleted already.
	}
}

// stage puts a log's appends that are only in memory into its tail, under one key. It needs the log's lock.
func (c *committer) stage(l *Log) {
	from := l.layout.staged
	extent := segment.Extent{From: from, MaxTime: record.NoTimestamp}
	for _, e := range l.layout.unstaged() {
		c.batches = slices.AppendSeq(c.batches, e.all())
		extent = extent.Join(e.Extent)
	}
	c.batch.PutTail(l.id, from, c.batches)
	clear(c.batches)
	c.batches = c.batches[:0]
	// A spill takes whole extents off the tail, so none may reach across its end.
	keepApart := l.spiller.endsAt(from)
	l.layout.stage(extent, keepApart)
}

// head returns what the catalogue should say of where the log stands. It needs the lock.
func (l *Log) head() catalog.Head {
	lay := &l.layout
	stored := lay.storable()
	return catalog.Head{
		Start:      stored.start,
		Committed:  min(lay.committed, stored.end),
		Purged:     l.compactor.purged,
		Tail:       lay.tailExtent(),
		TailSince:  lay.tail.since,
		SnapshotAt: l.derived.snapshot.at,
		ReplayEnd:  l.derived.replayEnd,
		Damaged:    l.damage.cause != nil,
		Cleaning:   l.compactor.cleaning,
	}
}

// store syncs the batch, unless it may hold what a panic has left half done.
func (c *committer) store() error {
	if failure := c.engine.failure.Load(); failure != nil {
		return *failure
	}
	if err := c.batch.Commit(); err != nil {
		return err
	}
	if !c.newFile {
		return nil
	}
	// Open takes a file that a whole catalogue does not list for one that never
	// counted. So this one commit in a segment's life pays for a second sync.
	c.newFile = false
	return c.engine.db.Attest()
}

// finish tells a log, and then the engine's owner, what is durable now. It takes the log's lock.
func (c *committer) finish(l *Log, now time.Time) {
	l.mu.Lock()
	risen := !l.deleted && l.durability.wouldRise()
	if risen {
		c.raiseDurable(l, now)
	}
	damage := l.damage.takeUntold()
	l.transactions.endCommit()
	l.backlog.endCommit()
	l.mu.Unlock()

	e := c.engine
	if e.ctx.Err() != nil {
		return // The owner is closing the engine, and expects no more calls.
	}
	if risen {
		e.opts.OnChange(l.id)
	}
	if damage != nil {
		e.opts.Logger.Error("a log is damaged", "partition", l.id, "error", damage)
		e.opts.OnDamage(l.id, damage)
	}
}

// raiseDurable also moves the memory of the appends that are now durable from the gate to the cache. It needs the log's lock.
func (c *committer) raiseDurable(l *Log, now time.Time) {
	d := &l.durability
	d.synced = d.syncing
	before := d.unsynced
	l.countUnsynced()
	if freed := before - d.unsynced; freed > 0 {
		c.cache.add(cached{log: l, next: d.synced.end, cost: freed, since: now})
	}
}
