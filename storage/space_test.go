package storage

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

func TestMaxBytes(t *testing.T) {
	const most = 4 << 20
	fs := vfs.NewMem()
	s := openTest(t, Options{FS: fs, MaxBytes: most}, smallLimits())
	l, batch := s.Log(partition(0)), record.Build([]record.Record{sized(50_000)})
	spare := 0
	for {
		full := s.Full()
		if err := l.Append(chunkOf(l.Bounds().End, batch)); errors.Is(err, ErrFull) {
			break
		} else if must(t, err); full {
			spare++
		}
		settle(t, l)
		s.measure()
	}
	_, size := segmentFiles(t, fs)
	if u := s.Usage(); spare == 0 || size > most || size < most/2 || u.Capacity != most || u.Free > most/10 || u.Used < size {
		t.Fatalf("%d appends after Full, %d bytes in files, %+v", spare, size, u)
	}
	_, _, err := readAll(l, 1<<20)
	must(t, err)
	s.Delete(l.id)
	await.Eventually(t, "there is room again", func() bool { return !s.Full() })
	put(t, s.Log(l.id), sized(50_000))
}

func TestAMeasurementDoesNotLoseAnAppendThatIsUnderWay(t *testing.T) {
	s := openTest(t, Options{FS: vfs.NewMem(), MaxBytes: 4 << 20}, quietLimits())
	must(t, s.reserve(3<<20))
	s.measure()
	if err := s.reserve(3 << 20); !errors.Is(err, ErrFull) {
		t.Fatalf("a second append into the same room: %v", err)
	}
}

// leap opens an engine that is well below its limit, and returns a chunk for partition 1 that would take it past the limit.
func leap(t *testing.T, lim limits) (*Engine, logstate.Chunk) {
	t.Helper()
	s := openTest(t, Options{FS: vfs.NewMem(), MaxBytes: 4 << 20}, lim)
	l := s.Log(partition(0))
	put(t, l, sized(1200<<10)) // A measurement beside it may count it as reserved, unsynced and spilled, and still finds room.
	settle(t, l)
	return s, chunkOf(0, record.Build([]record.Record{sized(3 << 20)}))
}

func TestAProducersRefusedBatchDoesNotMakeTheEngineFull(t *testing.T) {
	s, chunk := leap(t, quietLimits())
	if err := s.Log(partition(1)).Append(chunk); !errors.Is(err, ErrFull) || s.Full() {
		t.Fatalf("%v, full: %v", err, s.Full())
	}
}

func TestAnEngineIsFullUntilARefusedCopyFits(t *testing.T) {
	s, chunk := leap(t, quietLimits())
	l := s.Log(partition(1))
	if err := l.AppendCopy(chunk); !errors.Is(err, ErrFull) || !s.Full() {
		t.Fatalf("%v, full: %v", err, s.Full())
	}
	s.Delete(partition(0))
	notFull := func() bool {
		s.measure()
		return !s.Full()
	}
	await.Eventually(t, "the copy fits", func() bool { return notFull() && l.AppendCopy(chunk) == nil })
	await.Eventually(t, "nothing waits any more", notFull)
}

func TestARefusedCopyThatNobodyRepeatsIsForgotten(t *testing.T) {
	s, chunk := leap(t, smallLimits())
	if err := s.Log(partition(1)).AppendCopy(chunk); !errors.Is(err, ErrFull) {
		t.Fatal(err)
	}
	await.Eventually(t, "producers are welcome again", func() bool { return !s.Full() })
}

func TestAFileSystemThatOthersFill(t *testing.T) {
	fs := vfs.NewMem()
	s := openTest(t, Options{FS: fs}, smallLimits())
	l, batch := s.Log(partition(0)), record.Build([]record.Record{sized(10)})
	leave := func(free uint64) {
		fs.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: free, UsedBytes: 100<<30 - free})
		await.Eventually(t, "the store has looked", func() bool { return s.Usage().Free>>20 == int64(free>>20) })
	}
	leave(2*reserve - 1<<19)
	if err := l.Append(chunkOf(0, batch)); err != nil || !s.Full() {
		t.Fatalf("below the soft limit: %v, full: %v", err, s.Full())
	}
	leave(reserve - 1<<19)
	if err := l.Append(chunkOf(1, batch)); !errors.Is(err, ErrFull) {
		t.Fatalf("below the hard limit: %v", err)
	}
	leave(3*reserve - 1<<19)
	if err := l.Append(chunkOf(1, batch)); err != nil || s.Full() {
		t.Fatalf("with room again: %v, full: %v", err, s.Full())
	}
}

func TestAFileSystemWithoutBlocksHasNoKnownSize(t *testing.T) {
	s := openTest(t, Options{FS: blocklessFS{vfs.NewMem()}}, smallLimits())
	put(t, s.Log(partition(0)), sized(10))
	if u := s.Usage(); s.Full() || u.Capacity != boundless || u.Reserve != 0 {
		t.Fatalf("full: %v, %+v", s.Full(), u)
	}
}

type blocklessFS struct{ vfs.FS }

func (blocklessFS) GetDiskUsage(string) (vfs.DiskUsage, error) { return vfs.DiskUsage{}, nil }

func TestASpillOutlastsENOSPC(t *testing.T) {
	mem := vfs.NewMem()
	fs := newHookFS(mem)
	l := openTest(t, Options{FS: fs}, smallLimits()).Log(partition(0))
	var refused atomic.Int64
	fs.set(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWriteAt && strings.HasSuffix(op.Path, ".seg") && refused.Add(1) <= 3 {
			return syscall.ENOSPC
		}
		return nil
	})
	put(t, l, sized(5000))
	settle(t, l)
	await.Eventually(t, "the failed files are gone", func() bool {
		paths, _ := segmentFiles(t, mem)
		return len(paths) == 1 && refused.Load() > 3
	})
}

func TestSpaceComesBackOnAnIdleStore(t *testing.T) {
	const n, size = 20, 10_000
	for name, c := range map[string]struct {
		segmentBytes int64
		free         func(*Log)
		left         int64
	}{
		"delete":                  {3 * size, func(l *Log) { l.engine.Delete(l.id) }, 0},
		"whole segments":          {3 * size, func(l *Log) { l.SetStart(n) }, 0},
		"most of an open segment": {1 << 30, func(l *Log) { l.SetStart(n - 2) }, 3 * size},
	} {
		t.Run(name, func(t *testing.T) {
			fs := vfs.NewMem()
			s := openTest(t, Options{FS: fs}, smallLimits())
			l := s.Log(partition(0))
			l.Configure(LogConfig{SegmentBytes: c.segmentBytes})
			for range n {
				put(t, l, sized(size))
			}
			settle(t, l)
			c.free(l)
			await.Eventually(t, "the files have shrunk", func() bool {
				_, size := segmentFiles(t, fs)
				return size <= c.left && s.totals.segmentBytes.Load() == size
			})
			l = s.Log(l.id)
			if got, _, err := readAll(l, 1); err != nil || ids.Offset(len(got)) != l.Bounds().End-l.Bounds().Start {
				t.Fatalf("%d records are left of %+v: %v", len(got), l.Bounds(), err)
			}
		})
	}
}

func TestDeletedTailsLeaveTheDatabase(t *testing.T) {
	fs := vfs.NewMem()
	s := openTest(t, Options{FS: fs}, smallLimits())
	for i := range 600 {
		put(t, s.Log(partition(i)), sized(1500))
	}
	must(t, s.Close())
	s = openTest(t, Options{FS: fs}, smallLimits())
	databaseFiles(t, fs, ".blob")
	for i, id := range s.Partitions() {
		if i%2 == 0 {
			s.Delete(id)
		} else {
			s.Log(id).Commit(1)
			s.Log(id).SetStart(1)
		}
	}
	await.Eventually(t, "no blob file is left", func() bool {
		names, err := fs.List(dir + "/" + databaseDir)
		return err == nil && !strings.Contains(strings.Join(names, " "), ".blob")
	})
}

func TestTailsSpillWhenOldOrMany(t *testing.T) {
	for name, tweak := range map[string]func(*limits, *LogConfig){
		"old":  func(_ *limits, c *LogConfig) { c.SegmentAge = time.Millisecond },
		"many": func(lim *limits, _ *LogConfig) { lim.allTails = 500 },
	} {
		t.Run(name, func(t *testing.T) {
			lim, config := smallLimits(), LogConfig{}
			tweak(&lim, &config)
			s := openTest(t, Options{FS: vfs.NewMem()}, lim)
			l := s.Log(partition(0))
			l.Configure(config)
			put(t, l, sized(1000))
			settle(t, l)
			await.Eventually(t, "the tail has spilled", func() bool { return s.totals.tailBytes.Load() == 0 && s.totals.segmentBytes.Load() > 0 })
		})
	}
}

func TestExpired(t *testing.T) {
	now := time.Now()
	for _, size := range []int{100, 5000} { // in the tail, and in an open segment
		yesterday := func() time.Time { return now.Add(-24 * time.Hour) }
		l := openTest(t, Options{FS: vfs.NewMem(), Now: yesterday}, quietLimits()).Log(partition(0))
		var n int64
		for _, age := range []time.Duration{5, 3, 4, 1, 9} {
			r := sized(size)
			r.Timestamp = now.Add(-age * time.Hour).UnixMilli()
			n = int64(len(put(t, l, r)))
			settle(t, l)
		}
		put(t, l, sized(size)) // ancient, and not committed
		for _, c := range []struct {
			age   time.Duration
			bytes int64
			want  ids.Offset
		}{
			{-1, -1, 0}, {6 * time.Hour, -1, 0}, {210 * time.Minute, -1, 1}, {2 * time.Hour, -1, 3}, {0, -1, 5},
			{-1, 6 * n, 0}, {-1, 4 * n, 2}, {-1, 4*n + 1, 1}, {-1, 0, 5}, {210 * time.Minute, 4 * n, 3},
		} {
			if got := l.Expired(now, c.age, c.bytes); got != c.want {
				t.Errorf("records of %d bytes, %+v: got %d", size, c, got)
			}
		}
	}
	l := openTest(t, Options{FS: vfs.NewMem()}, quietLimits()).Log(partition(0))
	put(t, l, record.Record{Timestamp: record.NoTimestamp})
	settle(t, l)
	if soon, late := l.Expired(now, time.Hour, -1), l.Expired(now.Add(2*time.Hour), time.Hour, -1); soon != 0 || late != 1 {
		t.Errorf("a record without a timestamp: %d now, %d later", soon, late)
	}
}
