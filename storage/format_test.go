package storage

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/release"
)

func formatOf(t *testing.T, e *Engine) release.Level {
	t.Helper()
	format, err := e.readFormat()
	must(t, err)
	return format
}

func TestTheFormatRisesOnlyWhenAskedAndNeverFalls(t *testing.T) {
	mem := vfs.NewCrashableMem()
	e := openTest(t, Options{FS: mem}, quietLimits())
	if got := formatOf(t, e); got != 1 {
		t.Fatalf("a new directory has format %d", got)
	}
	for _, step := range []struct{ ask, want release.Level }{{1, 1}, {2, 2}, {2, 2}, {1, 2}} {
		must(t, e.RaiseFormat(step.ask))
		crashed := openTest(t, Options{FS: mem.CrashClone(vfs.CrashCloneCfg{})}, quietLimits())
		if got := formatOf(t, crashed); got != step.want {
			t.Errorf("after a raise to %d and a crash, the format is %d", step.ask, got)
		}
	}
}

func TestACrashDuringARaiseLeavesOneFormatOrTheOther(t *testing.T) {
	mem := vfs.NewCrashableMem()
	fs := newHookFS(mem)
	e := openTest(t, Options{FS: fs}, quietLimits())
	put(t, e.Log(partition(0)), sized(100))
	settle(t, e.Log(partition(0)))

	var remains []*vfs.MemFS
	fs.set(func(op errorfs.Op) error {
		if op.Path == dir || strings.Contains(op.Path, formatFile) {
			for _, kept := range []int{0, 100} {
				remains = append(remains, mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: rand.New(rand.NewPCG(1, 0))}))
			}
		}
		return nil
	})
	must(t, e.RaiseFormat(2))
	fs.clear()

	seen := map[release.Level]int{}
	for i, disk := range remains {
		crashed := openTest(t, Options{FS: disk}, quietLimits())
		seen[formatOf(t, crashed)]++
		if got, _, err := readAll(crashed.Log(partition(0)), 1); err != nil || len(got) != 1 {
			t.Errorf("crash %d leaves %d records, %v", i, len(got), err)
		}
		must(t, crashed.RaiseFormat(2))
		if got := formatOf(t, crashed); got != 2 {
			t.Errorf("after crash %d, a second raise leaves format %d", i, got)
		}
	}
	if len(seen) != 2 || seen[1] == 0 || seen[2] == 0 {
		t.Errorf("the crashes left the formats %v", seen)
	}
}

func TestARaiseThatCannotSyncFails(t *testing.T) {
	fs := newHookFS(vfs.NewMem())
	e := openTest(t, Options{FS: fs}, quietLimits())
	fs.set(func(op errorfs.Op) error {
		if isSync(op) && strings.Contains(op.Path, formatFile) {
			return errorfs.ErrInjected
		}
		return nil
	})
	if err := e.RaiseFormat(2); !errors.Is(err, errorfs.ErrInjected) || formatOf(t, e) != 1 {
		t.Errorf("%v, with format %d", err, formatOf(t, e))
	}
}
