package storage

import (
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// These are the windows that are too narrow for TestPowerCuts to hit in a short run.

func afterCrash(t *testing.T, mem *vfs.MemFS) *Log {
	return openTest(t, Options{FS: mem.CrashClone(vfs.CrashCloneCfg{})}, quietLimits()).Log(partition(0))
}

func TestASpillSparesWhatAnUnsyncedTruncationDropped(t *testing.T) {
	mem := vfs.NewCrashableMem()
	fs := newHookFS(mem)
	l := openTest(t, Options{FS: fs}, quietLimits()).Log(partition(0))
	for range 2 {
		put(t, l, sized(5000))
		must(t, l.await(t.Context(), func() bool { return l.durability.synced.end == l.layout.end }))
	}
	holdSyncs(t, fs, ".log")
	must(t, l.Truncate(1))
	put(t, l, sized(6000))
	await.Eventually(t, "the append has spilled", func() bool {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return l.layout.cut == 2
	})
	if got, _, err := readAll(afterCrash(t, mem), 1); err != nil || len(got) != 2 || len(got[1].Value) != 5000 {
		t.Fatalf("%d records, %v", len(got), err)
	}
}

func TestAnEpochThatReplacesAnotherWithinOneCommitIsStored(t *testing.T) {
	mem := vfs.NewCrashableMem()
	fs := newHookFS(mem)
	l := openTest(t, Options{FS: fs}, quietLimits()).Log(partition(0))
	held, _, release := holdSyncs(t, fs, ".log")
	put(t, l, sized(1))
	<-held
	want := logstate.Epochs{{Epoch: 5}}
	must(t, l.Truncate(0))
	must(t, l.Append(logstate.Chunk{Next: 1, Epochs: want}))
	release()
	settle(t, l)
	if got := afterCrash(t, mem).Epochs(); !slices.Equal(got, want) {
		t.Fatalf("epochs %v; want %v", got, want)
	}
}

func TestARetryOfACompactedBatchIsKnownAfterACrash(t *testing.T) {
	mem := vfs.NewCrashableMem()
	c := newCompacted(t, mem)
	sent := func(sequence int32) record.Batch {
		return record.BuildFrom(record.Producer{ID: 7, Sequence: sequence}, keyed("a=1", time.Now()))
	}
	for i := range int32(2) {
		must(t, c.Append(chunkOf(ids.Offset(i), sent(i))))
	}
	c.write()
	c.after(2, "[1:a1]")
	if got, err := checkProducer(afterCrash(t, mem), sent(0)); err != nil || got != (logstate.Duplicate{Found: true, Next: 1}) {
		t.Fatalf("%+v, %v", got, err)
	}
}
