package sim

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ebb/ebb/internal/compaction"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

// keyHistory is what the ledger has of one key.
type keyHistory struct {
	latest ids.Offset
	// tombstones are the offsets at which it was deleted.
	tombstones []ids.Offset
}

func (h keyHistory) deleted() bool { return slices.Contains(h.tombstones, h.latest) }

// anyKeyed draws from a window of keys that moves on, so that most tombstones stay their key's last word.
func (l *ledger) anyKeyed() record.Record {
	key := int64(l.end)/6 + l.w.Int64N(5)
	// A transaction that loses its last record late has its marker on some replicas, and not on others that have purged as far.
	if l.w.transacting && l.w.oneIn(3) {
		key = l.w.Int64N(key + 1)
	}
	r := record.Record{Key: strconv.AppendInt(nil, key, 10)}
	if !l.w.oneIn(3) {
		r.Value = []byte("v")
	}
	return r
}

func (w *world) each(b record.Batch, visit func(record.Record)) {
	err := b.Each(func(r record.Record) error {
		visit(r)
		return nil
	})
	if err != nil {
		w.fail("a batch can be read", "%v", err)
	}
}

func (l *ledger) noteKeys(b record.Batch) {
	l.w.each(b, func(r record.Record) {
		h := l.keys[string(r.Key)]
		h.latest = max(h.latest, r.Offset) // A transaction's keys count only from its marker on.
		if r.Value == nil {
			h.tombstones = append(h.tombstones, r.Offset)
		}
		l.keys[string(r.Key)] = h
	})
}

// checkKeys reads a complete copy as a consumer would, and compares the outcome with the ledger.
func (l *ledger) checkKeys(held *log) {
	if !l.compacted || l.open || held == nil || !l.isIn(&held.image) {
		return
	}
	read := make(map[string]ids.Offset, len(l.keys))
	for _, b := range held.batches[:len(held.batches)-len(held.from(l.end))] {
		if l.counts(b) {
			l.w.each(b, func(r record.Record) { read[string(r.Key)] = r.Offset })
		}
	}
	for _, key := range slices.Sorted(maps.Keys(l.keys)) {
		h := l.keys[key]
		switch got, present := read[key]; {
		case present && got == h.latest:
		case present && h.deleted():
			l.w.fail("a deleted key never returns", "%v has key %s at %d, and not its tombstone at %d", held, key, got, h.latest)
		case present, !h.deleted() && h.latest >= held.start:
			l.w.fail("compaction keeps each key's latest value", "%v lacks key %s at %d", held, key, h.latest)
		}
	}
}

// checkPromise holds a batch that a log takes against the log's Purged. A copy
// that breaks this brings the key back as soon as it turns to a source that has purged as far.
func (l *ledger) checkPromise(by *log, b record.Batch) {
	if by.purged <= b.BaseOffset() || l.open || !l.has(b.Epoch(), b.BaseOffset()) {
		return
	}
	l.w.each(b, func(r record.Record) {
		// A tombstone that a later record has replaced goes without a rise of Purged. That record then replaces the older ones too.
		h := l.keys[string(r.Key)]
		if h.latest >= by.purged {
			return
		}
		for _, tombstone := range h.tombstones {
			if r.Offset < tombstone {
				l.w.fail("a deleted key never returns", "%v takes key %s at %d, whose tombstone at %d is below its Purged of %d",
					by, r.Key, r.Offset, tombstone, by.purged)
			}
		}
	})
}

// harassCopy slows a copy of a purged log, and takes its source away a few times. Left alone it is over too soon to mix any.
func (w *world) harassCopy(l *log, times int) {
	if !w.mayStrike() || times == 0 || w.oneIn(4) {
		return
	}
	receiver := l.disk.host
	for _, m := range w.machines {
		w.routes[m.id][receiver.id].rate, w.routes[m.id][receiver.id].thinUntil = 1000, w.now+3*time.Second
	}
	w.after(w.upTo(1500*ms), nil, func() {
		crashed := w.crashSource(l)
		if crashed {
			w.harassCopy(l, times-1)
		}
	})
}

// crashSource reports whether it could do that to a log which is still copying below its Purged.
func (w *world) crashSource(l *log) bool {
	_, p := w.truth.Partition(l.ledger.id)
	receiver := l.disk.host
	if !w.mayStrike() || p == nil || p.Leader == ids.NoNode || receiver.process == nil || l.purged <= l.end {
		return false
	}
	source := w.machine(p.Leader)
	for _, t := range receiver.process.tasks {
		if t.Partition == p.ID {
			source = w.machine(t.Source)
		}
	}
	w.fault(source, "crash, during a copy from it")
	w.counts[crashes]++
	source.crash(true, w.upTo(500*ms))
	return true
}

// ambushCopy sometimes parts a copy from its source between a transaction's batch and its marker, which the next source may lack.
func (w *world) ambushCopy(l *log) {
	if l.purged > l.end && l.transactions.AnyOpen() && w.oneIn(2) {
		w.after(0, nil, func() { w.crashSource(l) })
	}
}

// compact has each node compact at its own pace, so that replicas differ as much as they can.
func (p *process) compact() {
	p.w.after(p.w.upTo(2*p.compactEvery), p, p.compact)
	for _, r := range p.set.All() {
		status, l := r.Status(), p.disk.find(r.ID())
		if status.Config.Compact && !l.rotten && !l.compacting && l.durable != ids.NoOffset {
			l.beginPass(status)
		}
	}
}

// beginPass stands in for storage.Log.Compact, with segments that end anywhere and little memory for keys.
func (l *log) beginPass(status protocol.Status) {
	w := l.ledger.w
	from := max(l.start, l.cleaned)
	limit := max(from, min(l.anyBoundary(), l.stable(), l.durable, l.ledger.producer.firstUnanswered()))
	purgeBelow := min(status.TombstoneFloor, l.cleaned)
	if limit == from && purgeBelow <= l.purged {
		return
	}
	pass := compaction.NewPass(pick(w, 3, 1000, 1000), from, limit, l.purged, purgeBelow)
	for _, b := range l.from(from) {
		more, err := pass.Learn(b, l.aborted(b))
		if err != nil {
			w.fail("a batch can be read", "%v", err)
		}
		if !more {
			break
		}
	}
	l.compacting = true
	l.rewriteFrom(l.start, l.generation, pass)
}

// rewriteFrom rewrites one segment after another. A crash, a truncation or a reset may come between any two.
func (l *log) rewriteFrom(at ids.Offset, generation int, pass *compaction.Pass) {
	w := l.ledger.w
	w.after(w.upTo(50*time.Millisecond), l.disk.host.process, func() {
		rest := l.from(at)
		switch {
		case l.generation != generation:
			l.compacting = false
		case len(rest) == 0 || rest[0].BaseOffset() >= pass.Limit():
			l.compacting, l.cleaned = false, max(l.cleaned, pass.Limit())
			l.changed()
			if w.oneIn(4) {
				l.ledger.checkKeys(l)
			}
		default:
			segment := rest[:min(len(rest), 1+w.IntN(2*len(rest)))]
			l.rewrite(len(l.batches)-len(rest), segment, pass)
			l.rewriteFrom(segment[len(segment)-1].NextOffset(), generation, pass)
		}
	})
}

// rewrite replaces the batches of a segment, which begins at an index, with what a pass leaves of them.
func (l *log) rewrite(index int, segment []record.Batch, pass *compaction.Pass) {
	w := l.ledger.w
	kept := slices.Clone(l.batches[:index])
	for _, b := range segment {
		standing := compaction.Standing{Aborted: l.aborted(b), NeedsHeader: l.producers.NeedsHeader(b)}
		left, err := pass.Filter(b, standing)
		if err != nil {
			w.fail("a batch can be read", "%v", err)
		}
		switch {
		case left != nil:
			kept = append(kept, left)
		case standing.Aborted:
			w.counts[compactedAborts]++
		case b.Control():
			w.counts[expiredMarkers]++
		}
	}
	l.batches = append(kept, l.batches[index+len(segment):]...)
	l.bytes, l.sealed = l.BytesFrom(l.start), max(l.sealed, l.committed)
	l.producersAt, l.snapshot = l.producers.Snapshot()
	if w.transacting {
		l.settleTransactions()
	}
	if pass.Purged() > l.purged {
		l.purged = pass.Purged()
		w.tell("%v drops tombstones below %d", l, l.purged)
		w.counts[purges]++
	}
	l.changed()
}
