package storage

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// lineCount counts what is logged.
type lineCount struct{ atomic.Int64 }

func (c *lineCount) Write(p []byte) (int, error) {
	c.Add(1)
	return len(p), nil
}

func makesFile(op errorfs.Op) bool {
	return op.Kind == errorfs.OpCreate || op.Kind == errorfs.OpReuseForWrite ||
		op.Kind == errorfs.OpOpen && strings.HasSuffix(op.Path, ".seg")
}

func refuseFiles(fs *hookFS, cause error) (refused *atomic.Int64) {
	refused = new(atomic.Int64)
	fs.set(func(op errorfs.Op) error {
		if makesFile(op) {
			refused.Add(1)
			return cause
		}
		return nil
	})
	return refused
}

func TestAShortageIsNamedAndOutlasted(t *testing.T) {
	for name, c := range map[string]struct {
		cause  syscall.Errno
		spills bool
	}{
		"no descriptor for the database": {cause: syscall.EMFILE},
		"no inode for the database":      {cause: syscall.ENOSPC},
		"no inode for a segment":         {cause: syscall.ENOSPC, spills: true},
	} {
		t.Run(name, func(t *testing.T) {
			lim := smallLimits()
			lim.tick = 20 * time.Millisecond
			if !c.spills {
				lim.direct, lim.tail, lim.spill = 1<<30, 1<<30, 1<<30
			}
			var told atomic.Pointer[error]
			fs, lines := newHookFS(vfs.NewMem()), new(lineCount)
			s := openTest(t, Options{
				FS: fs, Logger: slog.New(slog.NewTextHandler(lines, nil)), OnShortage: func(err error) { told.Store(&err) },
			}, lim)
			l := s.Log(partition(0))
			refused := refuseFiles(fs, c.cause)
			// That is more than a memtable, so the database needs a new log.
			b := record.Build([]record.Record{sized(20_000)})
			for range 30 {
				if err := l.Append(chunkOf(l.Bounds().End, b)); !errors.Is(err, ErrFull) {
					must(t, err)
				}
			}
			await.Eventually(t, "the shortage is named and producers are refused", func() bool {
				return refused.Load() > 3 && told.Load() != nil && errors.Is(*told.Load(), c.cause) && s.Full()
			})
			if got, _, err := readAll(l, 1<<20); err != nil || len(got) == 0 {
				t.Fatalf("read %d records: %v", len(got), err)
			}
			fs.clear()
			settle(t, l)
			await.Eventually(t, "the shortage is over", func() bool { return *told.Load() == nil && !s.Full() })
			if lines.Load() != 1 {
				t.Fatalf("%d failures were logged in %d lines", refused.Load(), lines.Load())
			}
		})
	}
}

func TestOpenAndCloseDoNotWaitForADatabaseThatCannotWrite(t *testing.T) {
	lim := quietLimits()
	lim.patience = 50 * time.Millisecond
	fs := newHookFS(vfs.NewMem())
	s := openTest(t, Options{FS: fs}, lim)
	put(t, s.Log(partition(0)), sized(100))
	reopen := func() bool {
		var err error
		s, err = open(Options{FS: fs, Dir: dir}, lim)
		return err == nil
	}
	diskIsFull := func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt {
			return syscall.ENOSPC
		}
		return nil
	}
	expectStuck := func(err error) {
		t.Helper()
		if !errors.Is(err, dbguard.ErrStuck) || !errors.Is(err, syscall.ENOSPC) || errors.Is(err, ErrDamaged) {
			t.Fatalf("got %v", err)
		}
		fs.clear()
		await.Eventually(t, "the directory is released", reopen)
	}
	fs.set(diskIsFull)
	if err := s.SetNote([]byte("note")); !errors.Is(err, dbguard.ErrStuck) {
		t.Fatalf("SetNote: %v", err)
	}
	expectStuck(s.Close())

	must(t, s.Close())
	fs.set(diskIsFull)
	_, err := open(Options{FS: fs, Dir: dir}, lim)
	expectStuck(err)
	if got, _, err := readAll(s.Log(partition(0)), 1); err != nil || len(got) != 1 {
		t.Errorf("read %d records: %v", len(got), err)
	}
	must(t, s.Close())
}

func TestTheBallastLetsAStoreStartOnAFullDisk(t *testing.T) {
	mem := vfs.NewMem()
	mem.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: 10 << 30})
	s := openTest(t, Options{FS: mem}, quietLimits())
	put(t, s.Log(partition(0)), sized(100))
	must(t, s.Close())

	mem.TestingSetDiskUsage(vfs.DiskUsage{UsedBytes: 10 << 30})
	fs := newHookFS(mem)
	var freeInodes atomic.Int64
	fs.set(func(op errorfs.Op) error {
		switch {
		case op.Kind == errorfs.OpRemove:
			freeInodes.Add(1)
		case op.Kind == errorfs.OpCreate && freeInodes.Add(-1) < 0:
			freeInodes.Add(1)
			return syscall.ENOSPC
		}
		return nil
	})
	s = openTest(t, Options{FS: fs}, quietLimits())
	if got, _, err := readAll(s.Log(partition(0)), 1); err != nil || len(got) != 1 || !s.Full() {
		t.Fatalf("read %d records: %v; full: %v", len(got), err, s.Full())
	}
	s.Delete(partition(0))
	must(t, s.Close())
}

func TestAPanicUnderALogsLockStopsTheStore(t *testing.T) {
	mem, fatal := vfs.NewMem(), make(chan error, 1)
	s := openTest(t, Options{FS: mem, OnFatal: func(err error) { fatal <- err }}, quietLimits())
	l := s.Log(partition(0))
	put(t, l, sized(1))
	settle(t, l)
	l.mu.Lock()
	l.derived.state = nil
	l.mu.Unlock()
	func() {
		defer func() { _ = recover() }() // as an HTTP server would
		_ = l.Append(chunkOf(1, record.BuildFrom(record.Producer{ID: 7}, []record.Record{sized(1)})))
	}()
	if err := l.Append(logstate.Chunk{From: 1, Next: 2}); err == nil {
		t.Fatal("the log goes on")
	}
	if err := <-fatal; !strings.Contains(err.Error(), "panic") || !errors.Is(s.Close(), err) {
		t.Fatalf("OnFatal: %v", err)
	}
}
