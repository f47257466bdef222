package storage

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/release"
)

const packedLogs, packedAppends, packedSize = 8, 3, 20_000

// openPacking returns an engine whose logs would all fit into one pack.
func openPacking(t *testing.T, fs vfs.FS, level release.Level) *Engine {
	return openPackingWith(t, Options{FS: fs}, level)
}

func openPackingWith(t *testing.T, opts Options, level release.Level) *Engine {
	lim := defaultLimits()
	lim.tick, lim.sweep, lim.cache = smallLimits().tick, smallLimits().sweep, 0
	lim.pack.logs, lim.pack.rate = 1, 1
	e := openTest(t, opts, lim)
	must(t, e.RaiseFormat(level))
	return e
}

func fillPack(t *testing.T, e *Engine) {
	for range packedAppends {
		for i := range packedLogs {
			put(t, e.Log(partition(i)), sized(packedSize+i))
		}
		for i := range packedLogs {
			settle(t, e.Log(partition(i)))
		}
	}
}

func wantPacked(t *testing.T, e *Engine, index int) {
	t.Helper()
	records, _, err := readAll(e.Log(partition(index)), 1<<20)
	if err != nil || len(records) != packedAppends || len(records[packedAppends-1].Value) != packedSize+index {
		t.Fatalf("log %d has %d records: %v", index, len(records), err)
	}
}

func TestACrowdOfLogsSharesOneFileFromTheLevelOn(t *testing.T) {
	for level, wantFiles := range map[release.Level]int{1: 0, 2: 1} {
		mem := vfs.NewCrashableMem()
		e := openPacking(t, mem, level)
		fillPack(t, e)
		files, size := segmentFiles(t, mem)
		inDatabase := e.totals.tailBytes.Load()
		if len(files) != wantFiles || (inDatabase == 0) != (wantFiles == 1) || size != e.totals.segmentBytes.Load() {
			t.Fatalf("level %d: %d files of %d bytes, counted as %d; %d bytes in the database", level, len(files), size, e.totals.segmentBytes.Load(), inDatabase)
		}
		crashed := openPacking(t, mem.CrashClone(vfs.CrashCloneCfg{}), level)
		for i := range packedLogs {
			wantPacked(t, crashed, i)
		}
		if counted := crashed.totals.segmentBytes.Load(); counted != size {
			t.Errorf("level %d: after a restart %d bytes are counted as %d", level, size, counted)
		}
	}
}

func TestAPackGivesBackTheSpaceOfDeletedLogs(t *testing.T) {
	mem := vfs.NewMem()
	e := openPacking(t, mem, 2)
	fillPack(t, e)
	for i := 1; i < packedLogs; i++ {
		e.Delete(partition(i))
	}
	await.Eventually(t, "only the log that is left takes space", func() bool {
		_, size := segmentFiles(t, mem)
		return size < (packedAppends+1)*packedSize && size == e.totals.segmentBytes.Load()
	})
	wantPacked(t, e, 0)
	e.Delete(partition(0))
	await.Eventually(t, "no file is left", func() bool {
		files, _ := segmentFiles(t, mem)
		return len(files) == 0 && e.totals.segmentBytes.Load() == 0
	})
}

func TestAFewDeletedRecordsLeaveAPackInTime(t *testing.T) {
	mem := vfs.NewMem()
	var skipped atomic.Int64
	e := openPackingWith(t, Options{FS: mem, Now: func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }}, 2)
	fillPack(t, e)
	e.Delete(partition(0))
	await.Eventually(t, "each log that is left has a file of its own, and the pack is gone", func() bool {
		skipped.Add(int64(e.limits.pack.linger / 4))
		files, _ := segmentFiles(t, mem)
		return len(files) == packedLogs-1
	})
	for i := 1; i < packedLogs; i++ {
		wantPacked(t, e, i)
	}
}

func TestDamageToAPackMarksOneLogAndIsKept(t *testing.T) {
	mem := vfs.NewMem()
	e := openPacking(t, mem, 2)
	fillPack(t, e)
	victim := e.Log(partition(3))
	victim.mu.RLock()
	f := victim.layout.segments[0]
	pos := f.tables[0].Pos + 100
	victim.mu.RUnlock()
	data, err := mem.UnsafeGetFileDataBuffer(e.files.Path(f.File()))
	must(t, err)
	data[pos] ^= 1
	if _, _, err := readAll(victim, 1<<20); !errors.Is(err, ErrDamaged) || !victim.Damaged() {
		t.Fatalf("the damaged log reads with %v", err)
	}
	if f.pack.isOpen() {
		t.Error("the damaged file takes further tables")
	}
	must(t, victim.Reset(logstate.Checkpoint{}))
	await.Eventually(t, "the pack is kept for the operator", func() bool { return len(filesIn(mem, damagedDir)) == 1 })
	for i := range packedLogs {
		if i != 3 {
			wantPacked(t, e, i)
		}
	}
}

func TestAFailedWriteToAPackIsMadeAgainInAnother(t *testing.T) {
	mem := vfs.NewCrashableMem()
	fs := newHookFS(mem)
	e := openPacking(t, fs, 2)
	var writes atomic.Int64
	fs.set(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWriteAt && strings.HasSuffix(op.Path, ".seg") && writes.Add(1) == 2 {
			return errorfs.ErrInjected
		}
		return nil
	})
	fillPack(t, e)
	crashed := openPacking(t, mem.CrashClone(vfs.CrashCloneCfg{}), 2)
	for i := range packedLogs {
		wantPacked(t, crashed, i)
	}
	if writes.Load() < 3 {
		t.Errorf("there were only %d writes", writes.Load())
	}
}
