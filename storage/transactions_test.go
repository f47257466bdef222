package storage

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

func (c *compacted) writeIn(text string) {
	must(c.t, c.Append(chunkOf(c.Bounds().End, record.BuildInTransaction(record.Producer{ID: 7}, keyed(text, c.Now)))))
	settle(c.t, c.Log)
}

func (c *compacted) end(commit bool) {
	must(c.t, c.Append(chunkOf(c.Bounds().End, record.Marker{Producer: 7, Commit: commit}.Batch(c.Now.UnixMilli()))))
	settle(c.t, c.Log)
}

// readCommitted reads as Kafka's consumers do: an abort hides its producer's batches from its first offset to the next marker that aborts.
func readCommitted(t tester, l *Log, maxBytes int) (records []record.Record) {
	t.Helper()
	bounds := l.Bounds()
	for at := bounds.Start; at < bounds.Stable; {
		read, err := l.ReadDecided(nil, at, bounds.Stable, maxBytes)
		must(t, err)
		hidden := map[int64]bool{}
		for b := range read.Batches.All() {
			for len(read.Aborts) > 0 && read.Aborts[0].First < b.NextOffset() {
				hidden[read.Aborts[0].Producer] = true
				read.Aborts = read.Aborts[1:]
			}
			switch {
			case b.Control() && !b.Marker().Commit:
				delete(hidden, b.ProducerID())
			case !b.Control() && (!b.Transactional() || !hidden[b.ProducerID()]):
				records = append(records, recordsOf(b, bounds.Start)...)
			}
		}
		at = read.Next
	}
	return records
}

func (c *compacted) expectCommitted(want string) {
	c.t.Helper()
	got := ""
	for _, r := range readCommitted(c.t, c.Log, 1<<20) {
		got += fmt.Sprintf("%s%s ", r.Key, r.Value)
	}
	if got != want {
		c.t.Fatalf("a consumer reads %q, want %q", got, want)
	}
}

func (c *compacted) compactAfter(hours time.Duration) {
	c.Now = c.Now.Add(hours * time.Hour)
	must(c.t, c.Compact(c.t.Context(), c.CompactOptions))
}

func (c *compacted) markers() (offsets []ids.Offset) {
	must(c.t, c.scan(0, c.Bounds().End, func(b record.Batch) error {
		if b.Control() {
			offsets = append(offsets, b.BaseOffset())
		}
		return nil
	}))
	return offsets
}

func TestCompactionStopsAtAnOpenTransactionAndLearnsNothingFromAnAbortedOne(t *testing.T) {
	c := newCompacted(t, vfs.NewMem(), "a=1", "b=1")
	c.writeIn("a=2")
	c.write("b=2")
	c.compactAfter(2)
	c.expectCommitted("a1 b1 ")
	c.end(false)
	c.compactAfter(2)
	c.expectCommitted("a1 b2 ")
}

func TestOnlyLogsWithAnUnsettledTransactionAreTransacting(t *testing.T) {
	c := newCompacted(t, vfs.NewMem(), "a=1")
	for range 2 {
		await.Eventually(t, "no log is transacting", func() bool { return len(c.engine.Transacting()) == 0 })
		c.writeIn("a=2")
		if got := c.engine.Transacting(); !slices.Equal(got, []ids.Partition{c.id}) {
			t.Fatalf("%v are transacting", got)
		}
		c.end(true)
		c.write("b=1")
	}
}

// This is KAFKA-13727.
func TestAPassThatEndsInMidSegmentLeavesLaterAbortsHidden(t *testing.T) {
	c := newCompacted(t, vfs.NewMem(), "a=1 b=1 c=1")
	c.engine.limits.keys = 2
	c.writeIn("a=2")
	c.end(false)
	c.write("d=1")
	c.Now = c.Now.Add(2 * time.Hour)
	must(t, c.compactor.sealOld(t.Context(), c.CompactOptions))
	if finished, err := c.compactor.compactIfDue(t.Context(), c.CompactOptions, false); finished || err != nil {
		t.Fatalf("the first pass has finished: %v, %v", finished, err)
	}
	c.expectCommitted("a1 b1 c1 d1 ")
}

func TestAMarkerOutlastsItsBatchesAndThenGoesAsATombstoneDoes(t *testing.T) {
	c := newCompacted(t, vfs.NewMem())
	c.writeIn("a=1")
	c.end(false)
	c.writeIn("b=1")
	c.end(true)
	c.write("c=1")
	c.compactAfter(2)
	c.TombstoneFloor = 1
	c.compactAfter(48)
	if got := c.markers(); !slices.Equal(got, []ids.Offset{1, 3}) {
		t.Fatalf("while a replica is away the markers are %v", got)
	}
	c.TombstoneFloor = noLimit
	c.compactAfter(1)
	if got := c.markers(); !slices.Equal(got, []ids.Offset{3}) || c.Bounds().Purged != 2 {
		t.Fatalf("the markers are %v, and it is purged to %d", got, c.Bounds().Purged)
	}
	c.expectCommitted("b1 c1 ")
}

func TestRetentionMayPassAnOpenTransaction(t *testing.T) {
	c := newCompacted(t, vfs.NewMem())
	c.writeIn("a=1")
	c.write("b=1")
	c.writeIn("a=2")
	c.SetStart(1)
	if b := c.Bounds(); b.Stable != 1 {
		t.Fatalf("the bounds are %+v", b)
	}
	c.end(false)
	c.expectCommitted("b1 ")
}

func TestAbortsTakeNoMemoryOnceTheyAreStored(t *testing.T) {
	c := newCompacted(t, vfs.NewMem())
	for range 100 {
		c.writeIn("a=1")
		c.end(false)
	}
	must(t, c.sync(t.Context()))
	c.expectCommitted("")
	c.mu.RLock()
	defer c.mu.RUnlock()
	if held := len(c.transactions.state.Aborts(0, noLimit)) + len(c.transactions.storing); held > 0 {
		t.Errorf("it holds %d aborts", held)
	}
}

func TestDamageDoesNotMakeARestartForgetATransaction(t *testing.T) {
	for name, committed := range map[string]ids.Offset{"below the high watermark": 1, "above it": 0} {
		t.Run(name, func(t *testing.T) {
			mem := vfs.NewCrashableMem()
			engine := openTest(t, Options{FS: mem}, quietLimits())
			l := engine.Log(partition(0))
			must(t, l.Append(chunkOf(0, record.BuildFrom(record.Producer{ID: 1}, []record.Record{sized(5000)}))))
			must(t, l.await(t.Context(), func() bool { return l.durability.synced.end == 1 })) // A sync would put it into the tail.
			l.Commit(committed)
			must(t, l.Append(chunkOf(1, record.BuildInTransaction(record.Producer{ID: 7}, []record.Record{sized(10)}))))
			must(t, l.sync(t.Context()))
			mem = mem.CrashClone(vfs.CrashCloneCfg{})
			must(t, engine.Close())
			paths, _ := segmentFiles(t, mem)
			if !flip(t, mem, paths[0], 5000) {
				t.Fatal("the first batch is not in a segment")
			}
			l = openTest(t, Options{FS: mem}, quietLimits()).Log(partition(0))
			l.Commit(noLimit)
			if b := l.Bounds(); b.Stable != 1 || b.Committed != 2 {
				t.Fatalf("the bounds are %+v", b)
			}
		})
	}
}

// ledger is all the batches that a log was given, from which it works out what readers may see.
type ledger []record.Batch

// outcome returns the marker of the batch with this index, if that lies below an offset.
func (lg ledger) outcome(i int, below ids.Offset) (m record.Marker, decided bool) {
	for _, later := range lg[i:] {
		if later.Control() && later.ProducerID() == lg[i].ProducerID() && later.BaseOffset() < below {
			return later.Marker(), true
		}
	}
	return m, false
}

func (lg ledger) check(t *testing.T, l *Log, compacted bool, maxBytes int) {
	t.Helper()
	b := l.Bounds()
	stable := b.Committed
	var want []record.Record
	for i, batch := range lg {
		if batch.Control() || batch.BaseOffset() < b.Start || batch.BaseOffset() >= b.Committed {
			continue
		}
		marker, decided := lg.outcome(i, b.Committed)
		if batch.Transactional() && !decided {
			stable = batch.BaseOffset()
			break
		}
		if !batch.Transactional() || marker.Commit {
			want = append(want, recordsOf(batch, 0)...)
		}
	}
	// A transaction that retention has passed may hold it at the start.
	if b.Stable != stable && (b.Start == 0 || b.Stable != b.Start) {
		t.Fatalf("the bounds are %+v, and the last stable offset should be %d", b, stable)
	}
	if b.Stable != stable {
		return
	}
	got := readCommitted(t, l, maxBytes)
	for _, r := range got {
		if !slices.ContainsFunc(want, func(w record.Record) bool { return w.Offset == r.Offset }) {
			t.Fatalf("offset %d is read, and was not committed", r.Offset)
		}
	}
	if !compacted && len(got) != len(want) || !maps.Equal(latestOffsets(got), latestOffsets(want)) {
		t.Fatalf("it reads %d of %d records, with the keys %v where %v are due", len(got), len(want), latestOffsets(got), latestOffsets(want))
	}
}

func latestOffsets(records []record.Record) map[string]ids.Offset {
	latest := map[string]ids.Offset{}
	for _, r := range records {
		latest[string(r.Key)] = r.Offset
	}
	return latest
}

func (lg ledger) below(end ids.Offset) ledger {
	return slices.DeleteFunc(lg, func(b record.Batch) bool { return b.BaseOffset() >= end })
}

func TestTransactionsOutlastCrashesCutsCopiesAndCompaction(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { playTransactions(t, rand.New(rand.NewPCG(seed, 18))) })
	}
}

func playTransactions(t *testing.T, random *rand.Rand) {
	mem := vfs.NewCrashableMem()
	engine := openTest(t, Options{FS: mem}, smallLimits())
	index, now, compacted := 0, time.Now(), false
	var lg ledger
	between := func(from, to ids.Offset) ids.Offset { return from + ids.Offset(random.Int64N(int64(to-from+1))) }
	for range 250 {
		l := engine.Log(partition(index))
		l.Configure(LogConfig{SegmentBytes: 4 << 10})
		b := l.Bounds()
		switch n := random.IntN(100); {
		case n < 65:
			batch := anyBatch(random)
			must(t, l.Append(chunkOf(b.End, batch)))
			lg = append(lg, batch)
		case n < 80:
			l.Commit(between(b.Committed, b.End))
		case n < 84:
			end := between(b.Committed, b.End)
			must(t, l.Truncate(end))
			must(t, l.sync(t.Context())) // Or a crash could bring back what was cut.
			lg = lg.below(end)
		case n < 89:
			must(t, l.sync(t.Context()))
		case n < 90:
			l.SetStart(between(b.Start, b.Committed))
		case n < 94:
			now, compacted = now.Add(time.Hour), true
			must(t, l.Compact(t.Context(), CompactOptions{Now: now, TombstoneFloor: noLimit, DeleteRetention: time.Minute, MaxLag: time.Minute}))
		case n < 96:
			index = 1 - index
			copyLog(t, l, engine.Log(partition(index)))
		default:
			mem = mem.CrashClone(vfs.CrashCloneCfg{})
			must(t, engine.Close())
			engine = openTest(t, Options{FS: mem}, smallLimits())
			lg = lg.below(engine.Log(partition(index)).Bounds().End)
		}
		lg.check(t, engine.Log(partition(index)), compacted, 1+random.IntN(3000))
	}
}

func anyBatch(random *rand.Rand) record.Batch {
	records := []record.Record{{Key: []byte{byte('a' + random.IntN(6))}, Value: make([]byte, 1+random.IntN(600))}}
	producer := random.Int64N(3)
	switch random.IntN(6) {
	case 0:
		return record.Build(records)
	case 1, 2:
		return record.Marker{Producer: producer, Commit: random.IntN(2) == 0}.Batch(0)
	}
	return record.BuildInTransaction(record.Producer{ID: producer}, records)
}

// copyLog does what a receiver does, whose checkpoint has the producers as of the source's high watermark.
func copyLog(t *testing.T, source, receiver *Log) {
	b := source.Bounds()
	must(t, receiver.Reset(source.Checkpoint()))
	for at := b.Start; at < b.End; {
		chunk, err := source.Read(nil, at, b.End, 2000)
		must(t, err)
		must(t, receiver.Append(chunk))
		at = chunk.Next
	}
	receiver.Commit(b.Committed)
	must(t, receiver.await(t.Context(), func() bool { return receiver.durability.synced.end == b.End }))
}
