package sim

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/table"
	"github.com/ebb/ebb/replication/protocol"
)

// disk is a protocol.Storage that keeps the promises of package storage, and no more.
type disk struct {
	host    *machine
	id      ids.Disk
	logs    []*log
	syncing bool
	note    []byte
	// written says that something was synced since the note last heard of it.
	written bool
	// restored means that it is from a backup, and that no run has served from it since.
	restored bool
}

// image is a log at one instant. Its slices are never written to, only appended to or clipped.
type image struct {
	start, committed, end, purged ids.Offset
	batches                       []record.Batch
	epochs                        logstate.Epochs
	arrivals                      []arrival
	// cleaned is how far a pass of compaction has come, and sealed how far the high watermark was stored for one.
	cleaned, sealed ids.Offset
	// The producers as of a committed offset. The rest is replayed after a crash.
	producersAt ids.Offset
	snapshot    []byte
	catalogue
	rotten  bool // a read will find it damaged
	damaged bool
	deleted bool
}

// log is a protocol.Log.
type log struct {
	disk   *disk
	ledger *ledger
	image
	producers    *logstate.Producers
	transactions logstate.Transactions
	bytes        int64

	// stored survives a crash, and inFlight may. earlier is what a torn write-ahead log leaves.
	earlier, stored, inFlight image
	dirty, flying             bool
	durable, storedStart      ids.Offset
	// willBeDurable is what the sync in flight makes durable. A truncation or a reset lowers it.
	willBeDurable ids.Offset

	// generation rises when offsets may come to hold other records.
	generation int
	compacting bool
	// inherited is how far it had the ledger when the quorum was rebuilt, or 0 if it has changed since.
	inherited ids.Offset
	// discarded means that the operator has asked for it to be deleted.
	discarded bool
}

func (d *disk) find(id ids.Partition) *log {
	for _, l := range d.logs {
		if l.ledger.id == id {
			return l
		}
	}
	return nil
}

func (d *disk) Open(id ids.Partition, _ *metadata.TopicConfig) protocol.Log {
	l := d.find(id)
	if l == nil {
		l = &log{disk: d, ledger: d.host.w.ledger(id), producers: new(logstate.Producers)}
		d.logs = append(d.logs, l)
	} else if l.deleted {
		l.deleted = false
		l.changed()
	}
	return l
}

func (d *disk) Partitions() []ids.Partition {
	var all []ids.Partition
	for _, l := range d.logs {
		if !l.deleted {
			all = append(all, l.ledger.id)
		}
	}
	return all
}

func (d *disk) Delete(id ids.Partition) {
	if l := d.find(id); l != nil {
		l.ledger.checkDestruction(l, max(l.committed, l.inherited))
		l.wipe(image{deleted: true}, new(logstate.Producers), logstate.Transactions{})
	}
}

// changed has the log synced soon, together with the others that have changed.
func (l *log) changed() {
	l.dirty = true
	if d, p := l.disk, l.disk.host.process; !d.syncing {
		d.syncing = true
		p.w.after(0, p, d.beginSync)
	}
}

func (d *disk) beginSync() {
	for _, l := range d.logs {
		if l.dirty {
			l.stage()
		}
	}
	d.host.w.after(d.host.syncDelay(), d.host.process, d.endSync)
}

func (l *log) stage() {
	if l.producersAt < l.start {
		l.producersAt, l.snapshot = l.producers.Snapshot()
	}
	// The catalogue often lags, so that a restart has more to replay.
	if w := l.ledger.w; w.transacting && (l.settled < l.start || w.oneIn(2)) {
		l.settleTransactions()
	}
	l.inFlight, l.willBeDurable, l.dirty, l.flying = l.image, l.end, false, true
}

func (d *disk) endSync() {
	d.syncing = false
	for _, l := range d.logs {
		if l.flying {
			l.earlier, l.stored, l.flying = l.stored, l.inFlight, false
			l.durable, l.storedStart = l.willBeDurable, min(l.stored.start, l.start)
			d.written = true
			l.ledger.recheck()
			d.host.process.synced(l.ledger.id)
		}
		if l.dirty {
			l.changed()
		}
	}
}

// crash leaves what was synced, with or without the sync in flight.
func (d *disk) crash(keepInFlight bool) {
	d.syncing = false
	for _, l := range d.logs {
		if l.flying && keepInFlight {
			l.stored = l.inFlight
		}
		l.recover()
	}
}

func (l *log) recover() {
	l.image, l.dirty, l.flying, l.compacting = l.stored, false, false, false
	l.arrivals = slices.Clip(l.arrivals)
	l.batches, l.durable, l.storedStart = slices.Clip(l.batches), l.end, l.start
	if l.ledger.w.oneIn(2) {
		l.committed = max(l.start, l.sealed, l.settled) // nothing may rest on a stored high watermark
	}
	var err error
	if l.producers, err = logstate.RestoreProducers(l.producersAt, l.snapshot); err != nil {
		l.ledger.w.fail("producer state survives a restart", "%v", err)
	}
	for _, b := range l.from(l.producersAt) {
		l.producers.Append(b)
	}
	l.producers.Commit(l.committed)
	l.restoreTransactions()
	l.bytes = l.BytesFrom(l.start)
	l.ledger.recheck()
}

// from returns the batches that end above an offset.
func (im *image) from(offset ids.Offset) []record.Batch {
	return im.batches[sort.Search(len(im.batches), func(i int) bool { return im.batches[i].NextOffset() > offset }):]
}

func (l *log) Bounds() logstate.Bounds {
	return logstate.Bounds{
		Start: l.start, StoredStart: l.storedStart, Stable: l.stable(), Committed: l.committed, Durable: l.durable, End: l.end,
		Purged: l.purged, Bytes: l.bytes, AnyOpen: l.transactions.AnyOpen(),
	}
}

func (l *log) Epochs() logstate.Epochs { return l.epochs }
func (l *log) Damaged() bool           { return l.damaged }

func (l *log) CheckProducer(b record.Batch, admitted record.Serial) (logstate.Duplicate, error) {
	duplicate, err := l.producers.Check(b, admitted)
	switch {
	case !duplicate.Found:
	case !b.Control():
		l.ledger.w.counts[duplicates]++
	case l.hasOpen(b.ProducerID()):
		l.ledger.w.counts[lateMarkers]++
	}
	return duplicate, err
}

func (l *log) Checkpoint() logstate.Checkpoint {
	c := logstate.Checkpoint{Start: l.start, Purged: l.purged, Epochs: l.epochs.Below(l.start)}
	c.ProducersAt, c.Producers = l.producers.Snapshot()
	return c
}

func (l *log) AppendCopy(c logstate.Chunk) error { return l.Append(c) }

func (l *log) Append(c logstate.Chunk) error {
	gapless := !l.ledger.compacted
	for b := range c.All() {
		b = slices.Clone(b)
		if b.BaseOffset() < l.end || gapless && b.BaseOffset() != l.end {
			l.ledger.w.fail("a log has no gaps", "%v appends %d at %d", l, b.BaseOffset(), l.end)
		}
		l.ledger.checkPromise(l, b)
		if b.Control() && b.NextOffset() <= l.producers.At() {
			l.ledger.w.counts[copiedMarkers]++
		}
		l.producers.Append(b)
		l.transactions.Append(b, 0)
		l.batches, l.end, l.bytes = append(l.batches, b), b.NextOffset(), l.bytes+int64(len(b))
	}
	if l.end > c.Next || gapless && l.end != c.Next {
		l.ledger.w.fail("a log has no gaps", "%v ends at %d after a chunk up to %d", l, l.end, c.Next)
	}
	l.end, l.inherited = c.Next, 0
	l.noteArrival()
	l.ledger.w.ambushCopy(l)
	l.epochs = l.epochs.Extend(c.Epochs.Below(c.Next))
	l.changed()
	return nil
}

func (l *log) Commit(hw ids.Offset) {
	if hw = min(hw, l.end); hw > l.committed {
		l.ledger.commit(l, hw)
		l.committed = hw
		l.producers.Commit(hw)
	}
}

func (l *log) Truncate(end ids.Offset) error {
	if end >= l.end {
		return nil
	}
	if end < l.committed {
		l.ledger.w.fail("no log is cut below its high watermark", "%v cuts to %d", l, end)
	}
	if end < l.inherited {
		l.ledger.checkDestruction(l, l.inherited)
	}
	l.ledger.w.tell("%v cuts to %d", l, end)
	l.ledger.w.counts[truncations]++
	if slices.ContainsFunc(l.from(end), record.Batch.Control) {
		l.ledger.w.counts[cutMarkers]++
	}
	l.batches = slices.Clip(l.batches[:len(l.batches)-len(l.from(end))])
	l.end, l.durable, l.willBeDurable = end, min(l.durable, end), min(l.willBeDurable, end)
	l.epochs, l.bytes = l.epochs.Below(end), l.BytesFrom(l.start)
	l.producers.Truncate(end)
	l.transactions.Truncate(end)
	if i := slices.IndexFunc(l.arrivals, func(a arrival) bool { return a.next >= end }); i >= 0 {
		l.arrivals = append(slices.Clip(l.arrivals[:i]), arrival{next: end, at: l.arrivals[i].at})
	}
	l.inherited = 0
	l.generation++
	l.ledger.recheck()
	l.changed()
	return nil
}

func (l *log) Reset(c logstate.Checkpoint) error {
	at := max(c.ProducersAt, c.Start)
	producers, err := logstate.RestoreProducers(at, c.Producers)
	if err == nil {
		l.ledger.w.tell("%v restarts at %d", l, c.Start)
		l.ledger.w.counts[resets]++
		if l.stable() < l.committed && l.end < c.Purged {
			l.ledger.w.counts[missedMarkers]++
		}
		l.ledger.checkDestruction(l, max(l.committed, l.inherited))
		l.wipe(image{
			start: c.Start, committed: c.Start, end: c.Start, purged: c.Purged,
			epochs: c.Epochs.Below(c.Start), producersAt: at, snapshot: c.Producers,
		}, producers, c.Transactions())
		if c.Purged > c.Start {
			l.ledger.w.harassCopy(l, 3)
		}
	}
	return err
}

func (l *log) wipe(to image, producers *logstate.Producers, transactions logstate.Transactions) {
	l.image, l.producers, l.transactions, l.bytes = to, producers, transactions, 0
	l.inherited, l.discarded = 0, false
	l.generation++
	l.durable, l.willBeDurable, l.storedStart = ids.NoOffset, ids.NoOffset, min(l.storedStart, to.start)
	l.ledger.recheck()
	l.changed()
}

func (l *log) SetStart(start ids.Offset) {
	if start = min(start, l.committed); start > l.start {
		if start > l.ledger.droppable() {
			l.ledger.w.fail("only retention drops records", "%v starts at %d", l, start)
		}
		l.start, l.batches, l.bytes = start, l.from(start), l.BytesFrom(start)
		l.changed()
	}
}

func (l *log) LowerPurged(purged ids.Offset) {
	if purged = max(purged, l.end); purged < l.purged {
		l.ledger.w.tell("%v takes back that it is purged to %d", l, l.purged)
		l.ledger.w.counts[retractions]++
		l.purged = purged
		l.changed()
	}
}

func (l *log) ForgetProducersAhead() {
	if l.producers.At() > l.end {
		l.producers, l.producersAt, l.snapshot = logstate.NoProducers(l.end), l.end, nil
		l.changed()
	}
}

var errUnreadable = errors.New("the log is damaged")

// Read often stops early, as a real one does at a megabyte.
func (l *log) Read(dst []byte, from, limit ids.Offset, maxBytes int) (logstate.Chunk, error) {
	if from < l.start || from > l.end {
		return logstate.Chunk{}, fmt.Errorf("%d is not within [%d, %d]", from, l.start, l.end)
	}
	if l.rotten {
		l.findDamage()
		return logstate.Chunk{}, errUnreadable
	}
	c := logstate.Chunk{From: from, Next: max(from, min(limit, l.end)), Batches: dst[:0]}
	maxBytes = min(maxBytes, pick(l.ledger.w, 1, 500, 5000))
	for _, b := range l.from(from) {
		if b.NextOffset() > limit || len(c.Batches) > 0 && len(c.Batches)+len(b) > maxBytes {
			c.Next = min(c.Next, max(from, b.BaseOffset()))
			break
		}
		c.Batches = append(c.Batches, b...)
	}
	c.Epochs = l.epochs.Covering(from, c.Next)
	return c, nil
}

// ReadCopy makes a table of what it has read, half of the times at which it may.
func (l *log) ReadCopy(from, limit ids.Offset, portion logstate.Portion) (logstate.Chunk, error) {
	w := l.ledger.w
	c, err := l.Read(nil, from, limit, portion.Bytes)
	if err != nil || len(c.Batches) == 0 || len(c.Batches) > portion.Table || w.oneIn(2) {
		return c, err
	}
	var stored bytes.Buffer
	out := table.Writer{Out: &stored}
	for b := range c.Batches.All() {
		out.Add(b)
	}
	_, _, _ = out.Finish() // A bytes.Buffer does not fail.
	whole, err := table.Check(stored.Bytes())
	c.Batches, c.Table, c.EndsSegment = nil, &whole, w.oneIn(4)
	w.counts[wholeTables]++
	return c, err
}

func (l *log) findDamage() {
	if l.rotten && !l.damaged {
		l.damaged = true
		l.changed()
	}
}

func (l *log) BytesFrom(offset ids.Offset) (bytes int64) {
	for _, b := range l.from(offset) {
		bytes += int64(len(b))
	}
	return bytes
}

func (l *log) String() string {
	return fmt.Sprintf("node %d's log of %s (%d..%d, committed %d, durable %d, epochs %v)",
		l.disk.host.id, l.ledger.name, l.start, l.end, l.committed, l.durable, l.epochs[max(len(l.epochs)-3, 0):])
}
