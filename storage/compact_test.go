package storage

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// keyed parses "a=1 b-": a value for a, and a tombstone for b.
func keyed(text string, at time.Time) (records []record.Record) {
	for word := range strings.FieldsSeq(text) {
		r := record.Record{Key: []byte(word[:1]), Timestamp: at.UnixMilli()}
		if word[1] == '=' {
			r.Value = []byte(word[2:])
		}
		records = append(records, r)
	}
	return records
}

// compacted is a log with a clock. Its segments close after an hour.
type compacted struct {
	*Log
	t *testing.T
	CompactOptions
}

func newCompacted(t *testing.T, fs vfs.FS, batches ...string) *compacted {
	c := &compacted{Log: openTest(t, Options{FS: fs}, quietLimits()).Log(partition(0)), t: t}
	c.CompactOptions = CompactOptions{Now: time.Now(), TombstoneFloor: noLimit, DeleteRetention: 24 * time.Hour}
	c.Configure(LogConfig{SegmentAge: time.Hour})
	c.write(batches...)
	return c
}

func (c *compacted) write(batches ...string) {
	for _, text := range batches {
		put(c.t, c.Log, keyed(text, c.Now)...)
	}
	settle(c.t, c.Log)
}

// after compacts some hours later, and checks the batches that are left.
func (c *compacted) after(hours time.Duration, want string) {
	c.t.Helper()
	c.Now = c.Now.Add(hours * time.Hour)
	must(c.t, c.Compact(c.t.Context(), c.CompactOptions))
	chunk, err := c.Read(nil, 0, noLimit, 1<<20)
	must(c.t, err)
	var got []string
	for b := range chunk.Batches.All() {
		var words []string
		for _, r := range recordsOf(b, 0) {
			words = append(words, fmt.Sprintf("%d:%s%s", r.Offset, r.Key, r.Value))
		}
		got = append(got, "["+strings.Join(words, " ")+"]")
	}
	if got := strings.Join(got, " "); got != want || c.Bounds().Bytes != int64(len(chunk.Batches)) {
		c.t.Fatalf("got %s (%d bytes, counted as %d); want %s", got, len(chunk.Batches), c.Bounds().Bytes, want)
	}
}

func TestCompactionKeepsTheLatestOfEachKey(t *testing.T) {
	c := newCompacted(t, vfs.NewMem(), "a=1 b=1", "c=1", "a=2 c=2")
	c.after(0, "[0:a1 1:b1] [2:c1] [3:a2 4:c2]") // the tail is young
	c.after(2, "[1:b1] [3:a2 4:c2]")
	if chunk, err := c.Read(nil, 2, noLimit, 1); err != nil || chunk.Batches.First().BaseOffset() != 3 {
		t.Fatalf("a read in a gap: %+v, %v", chunk, err)
	}
	put(t, c.Log, keyed("b=2", c.Now)...) // not committed, so it replaces nothing
	c.after(2, "[1:b1] [3:a2 4:c2] [5:b2]")
	c.write()
	c.after(2, "[3:a2 4:c2] [5:b2]")
}

func TestCompactionWithMoreKeysThanMemory(t *testing.T) {
	const all = "a=1 b=1 c=1 d=1 e=1 f=1 g=1 h=1 i=1"
	c := newCompacted(t, vfs.NewMem(), all, all)
	c.after(2, "[9:a1 10:b1 11:c1 12:d1 13:e1 14:f1 15:g1 16:h1 17:i1]")
}

func TestTombstonesWaitForRetentionAndTheFloor(t *testing.T) {
	mem := vfs.NewCrashableMem()
	c := newCompacted(t, mem, "a=1 b=1 c=1", "a-", "b-")
	c.after(100, "[2:c1] [3:a] [4:b]") // their time counts from the first compaction
	c.after(23, "[2:c1] [3:a] [4:b]")
	c.TombstoneFloor = 3
	c.after(2, "[2:c1] [3:a] [4:b]")
	c.TombstoneFloor = 4
	c.after(0, "[2:c1] [4:b]")
	c.Log = openTest(t, Options{FS: mem.CrashClone(vfs.CrashCloneCfg{})}, quietLimits()).Log(c.id)
	if got := c.Bounds().Purged; got != 4 {
		t.Fatalf("Purged = %d after a crash; want 4", got)
	}
	c.TombstoneFloor = 5
	c.after(0, "[2:c1] []") // the last header stays, so that consumers reach the end
	c.write("d=1")
	if chunk, err := c.Read(nil, 3, noLimit, 1); err != nil || chunk.Next != 6 {
		t.Fatalf("a read stopped at an empty batch: %+v, %v", chunk, err)
	}
}

func TestAClockThatJumpsDropsNoTombstone(t *testing.T) {
	c := newCompacted(t, vfs.NewMem(), "a=1", "a-", "b=1")
	c.after(2, "[1:a] [2:b1]")
	reached := c.Now
	c.Reached = func(time.Duration) time.Time { return reached }
	c.after(100, "[1:a] [2:b1]")
	reached = c.Now
	c.after(0, "[2:b1]")
}

func TestNoTombstoneGoesUnrecordedDuringATruncation(t *testing.T) {
	fs := newHookFS(vfs.NewMem())
	c := newCompacted(t, fs, "a=1", "a-", "b=1")
	c.after(2, "[1:a] [2:b1]")
	put(t, c.Log, keyed("c=1", c.Now)...)
	c.Configure(LogConfig{SegmentAge: 1000 * time.Hour})
	var once sync.Once
	fs.set(func(op errorfs.Op) (err error) {
		if strings.HasSuffix(op.Path, ".seg") {
			once.Do(func() { err = c.Truncate(3) })
		}
		return err
	})
	c.after(25, "[1:a] [2:b1]")
	c.after(0, "[2:b1]")
	if got := c.Bounds().Purged; got != 2 {
		t.Fatalf("Purged = %d; want 2", got)
	}
}

func TestALoweredPurgedIsStoredWithTheNextAppend(t *testing.T) {
	mem := vfs.NewCrashableMem()
	c := newCompacted(t, mem)
	must(t, c.Reset(logstate.Checkpoint{Purged: 10}))
	c.write("a=1 b=1")
	c.LowerPurged(0)
	c.write("c=1")
	after := openTest(t, Options{FS: mem.CrashClone(vfs.CrashCloneCfg{})}, quietLimits()).Log(c.id)
	if got := after.Bounds(); got.Purged != 2 || got.End != 3 {
		t.Fatalf("after a crash: %+v; want Purged 2 and End 3", got)
	}
}

func TestProducersThatAreAheadOfTheLogCanBeForgotten(t *testing.T) {
	mem := vfs.NewCrashableMem()
	c := newCompacted(t, mem)
	must(t, c.Reset(logstate.Checkpoint{ProducersAt: 10}))
	c.write("a=1")
	c.ForgetDerivedAhead()
	batch := record.BuildFrom(record.Producer{ID: 7}, keyed("a=2", c.Now))
	must(t, c.Append(chunkOf(1, batch)))
	c.write()
	after := openTest(t, Options{FS: mem.CrashClone(vfs.CrashCloneCfg{})}, quietLimits()).Log(c.id)
	for _, l := range []*Log{c.Log, after} {
		if first, err := checkProducer(l, batch); err != nil || first.Base != 1 {
			t.Errorf("a batch that is sent again is found at %+v, %v; want offset 1", first, err)
		}
	}
}

func TestCompactionWaitsForLagAndDirt(t *testing.T) {
	fs := newHookFS(vfs.NewMem())
	c := newCompacted(t, fs, "a=1", "a=2", "b=1", "c=1")
	c.MinLag, c.MinDirtyRatio = 5*time.Hour, 0.5
	c.after(2, "[0:a1] [1:a2] [2:b1] [3:c1]")
	c.after(4, "[1:a2] [2:b1] [3:c1]")
	c.write("a=3")
	c.after(6, "[1:a2] [2:b1] [3:c1] [4:a3]")
	c.MaxLag = 20 * time.Hour
	c.after(0, "[1:a2] [2:b1] [3:c1] [4:a3]")
	c.after(20, "[2:b1] [3:c1] [4:a3]")
	fs.set(func(op errorfs.Op) error {
		if strings.HasSuffix(op.Path, ".seg") && op.Kind != errorfs.OpRemove && op.Kind != errorfs.OpStat {
			t.Errorf("%+v, though nothing is due", op)
		}
		return nil
	})
	must(t, c.Compact(t.Context(), c.CompactOptions))
}

func TestCompactionKeepsCodecsAndProducers(t *testing.T) {
	c := newCompacted(t, vfs.NewMem())
	zipped, err := record.Build(keyed("a=1 b=1", c.Now)).Compress(record.Zstd)
	must(t, err)
	must(t, c.Append(chunkOf(0, zipped)))
	for i := range int32(2) {
		must(t, c.Append(chunkOf(2+ids.Offset(i), record.BuildFrom(record.Producer{ID: 7, Sequence: i}, keyed("a=2", c.Now)))))
	}
	c.write("a=3")
	c.after(2, "[1:b1] [] [4:a3]")
	chunk, err := c.Read(nil, 0, noLimit, 1<<20)
	must(t, err)
	first := chunk.Batches.First()
	if second := chunk.Batches[len(first):].First(); first.Codec() != record.Zstd || second.ProducerID() != 7 || second.LastSequence() != 1 {
		t.Fatalf("codec %v, then producer %d at %d", first.Codec(), second.ProducerID(), second.LastSequence())
	}
}
