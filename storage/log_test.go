package storage

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// holdSyncs blocks the syncs of files with a suffix. It returns a channel that
// tells when one is held, and a function that lets one pass.
func holdSyncs(t *testing.T, fs *hookFS, suffix string) (held <-chan struct{}, pass, release func()) {
	arrived, passed := make(chan struct{}, 100), make(chan struct{})
	fs.set(func(op errorfs.Op) error {
		if isSync(op) && strings.HasSuffix(op.Path, suffix) {
			await.Signal(arrived).Wake()
			<-passed
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(passed) })
	t.Cleanup(release)
	return arrived, func() { passed <- struct{}{} }, release
}

func quietLimits() limits {
	lim := smallLimits()
	lim.tick, lim.sweep = time.Hour, time.Hour
	return lim
}

func TestASyncInFlightDoesNotVouchForWhatReplacedIt(t *testing.T) {
	for name, cut := range map[string]func(*Log) error{
		"truncate": func(l *Log) error { return l.Truncate(0) },
		"reset":    func(l *Log) error { return l.Reset(logstate.Checkpoint{}) },
	} {
		t.Run(name, func(t *testing.T) {
			fs := newHookFS(vfs.NewMem())
			l := openTest(t, Options{FS: fs}, quietLimits()).Log(partition(0))
			held, pass, release := holdSyncs(t, fs, ".log")
			put(t, l, sized(1))
			<-held
			must(t, cut(l))
			put(t, l, sized(2))
			pass()
			<-held
			if b := l.Bounds(); b.Durable > 0 {
				t.Fatalf("durable before its sync: %+v", b)
			}
			release()
			settle(t, l)
		})
	}
}

func TestSmallAppendsDoNotWaitForASpill(t *testing.T) {
	fs := newHookFS(vfs.NewMem())
	s := openTest(t, Options{FS: fs}, quietLimits())
	held, _, _ := holdSyncs(t, fs, ".seg")
	bulk, live := s.Log(partition(0)), s.Log(partition(1))
	put(t, bulk, sized(5000))
	<-held
	for range 5 { // the fourth makes the tail spill
		put(t, live, sized(900))
		settle(t, live)
	}
	if b := bulk.Bounds(); b.Durable != 0 {
		t.Fatalf("durable before its file was synced: %+v", b)
	}
}

func TestAdmitBlocksWhileTooMuchIsUnsynced(t *testing.T) {
	fs, lim := newHookFS(vfs.NewMem()), quietLimits()
	lim.unsynced = 10_000
	s := openTest(t, Options{FS: fs}, lim)
	_, _, release := holdSyncs(t, fs, ".seg")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	put(t, s.Log(partition(0)), sized(6000))
	must(t, s.Admit(ended))
	put(t, s.Log(partition(1)), sized(6000))
	if err := s.Admit(ended); !errors.Is(err, context.Canceled) {
		t.Fatalf("Admit over the limit: %v", err)
	}
	go release()
	must(t, s.Admit(t.Context()))
	must(t, s.Close())
	if err := s.Admit(t.Context()); !errors.Is(err, ErrClosed) {
		t.Fatalf("Admit after Close: %v", err)
	}
}

func TestOnChangeFollowsDurableAndStoredStart(t *testing.T) {
	seen := make(chan logstate.Bounds, 10)
	var l *Log
	l = openTest(t, Options{FS: vfs.NewMem(), OnChange: func(ids.Partition) { seen <- l.Bounds() }}, smallLimits()).Log(partition(0))
	put(t, l, sized(1), sized(2))
	if b := <-seen; b.Durable != 2 {
		t.Fatalf("after an append: %+v", b)
	}
	l.Commit(1)
	l.SetStart(2)
	if b := <-seen; b.StoredStart != 1 {
		t.Fatalf("after SetStart: %+v", b)
	}
}

func TestCommitIsStoredWithoutAnotherAppend(t *testing.T) {
	mem := vfs.NewCrashableMem()
	l := openTest(t, Options{FS: mem}, smallLimits()).Log(partition(0))
	put(t, l, sized(1))
	settle(t, l)
	await.Eventually(t, "the high watermark survives a crash", func() bool {
		s := openTest(t, Options{FS: mem.CrashClone(vfs.CrashCloneCfg{})}, smallLimits())
		defer s.Close()
		return s.Log(partition(0)).Bounds().Committed == 1
	})
}

func TestAppendRefusesWhatDoesNotFit(t *testing.T) {
	l := openTest(t, Options{FS: vfs.NewMem()}, smallLimits()).Log(partition(0))
	put(t, l, sized(1), sized(1))
	two := func(base ids.Offset) record.Batches {
		return chunkOf(base, record.Build([]record.Record{{}, {}})).Batches
	}
	for name, c := range map[string]logstate.Chunk{
		"a hole":             {From: 3, Next: 5, Batches: two(3)},
		"an empty hole":      {From: 3, Next: 3},
		"an overlap":         {From: 2, Next: 3, Batches: two(1)},
		"a batch past Next":  {From: 2, Next: 3, Batches: two(2)},
		"a Next before From": {From: 2, Next: 1},
	} {
		if err := l.Append(c); !errors.Is(err, ErrOutOfRange) || l.Bounds().End != 2 {
			t.Errorf("%s: %v, and the log ends at %d", name, err, l.Bounds().End)
		}
	}
}

// A leader asks before every append.
func TestInspectAllocatesNothingAndRefusesADeletedLog(t *testing.T) {
	e := openTest(t, Options{FS: vfs.NewMem()}, quietLimits())
	l := e.Log(partition(0))
	b := record.BuildFrom(record.Producer{ID: 7}, []record.Record{sized(1)})
	if n := testing.AllocsPerRun(10_000, func() { _, _ = checkProducer(l, b) }); n > 0 {
		t.Errorf("%v allocations for each question", n)
	}
	e.Delete(l.id)
	if _, err := checkProducer(l, b); !errors.Is(err, ErrClosed) {
		t.Errorf("asking a deleted log: %v", err)
	}
}

func TestReadLimits(t *testing.T) {
	for name, size := range map[string]int{"tail": 100, "segments": 3000} {
		for _, cache := range []int64{0, 1 << 20} {
			lim := quietLimits()
			lim.cache = cache
			l := openTest(t, Options{FS: vfs.NewMem()}, lim).Log(partition(0))
			var n int
			for range 4 {
				n = len(put(t, l, sized(size), sized(size)))
			}
			settle(t, l)
			l.SetStart(1)
			for _, c := range []struct {
				from, limit, next ids.Offset
				maxBytes, batches int
			}{
				{from: 1, limit: 8, maxBytes: 0, next: 2, batches: 1},
				{from: 3, limit: 8, maxBytes: 2*n + n/2, next: 6, batches: 2},
				{from: 2, limit: 5, maxBytes: 9 * n, next: 4, batches: 1},
				{from: 2, limit: 3, maxBytes: 9 * n, next: 2},
				{from: 6, limit: 4, maxBytes: 9 * n, next: 6},
				{from: 8, limit: 99, maxBytes: 9 * n, next: 8},
			} {
				got, err := l.Read([]byte("old"), c.from, c.limit, c.maxBytes)
				if err != nil || got.From != c.from || got.Next != c.next || len(got.Batches) != c.batches*n {
					t.Errorf("%s, cache %d, %+v: [%d, %d), %d bytes, %v", name, cache, c, got.From, got.Next, len(got.Batches), err)
				}
			}
			for _, from := range []ids.Offset{0, 9} {
				if _, err := l.Read(nil, from, noLimit, 1); !errors.Is(err, ErrOutOfRange) {
					t.Errorf("reading from %d: %v", from, err)
				}
			}
			if got := l.BytesFrom(4); got != int64(2*n) {
				t.Errorf("%s, cache %d: BytesFrom = %d; want %d", name, cache, got, 2*n)
			}
		}
	}
}

func TestRecentAppendsAreReadFromMemory(t *testing.T) {
	fs, lim := newHookFS(vfs.NewMem()), quietLimits()
	lim.cache = 20_000
	l := openTest(t, Options{FS: fs}, lim).Log(partition(0))
	for range 10 {
		put(t, l, sized(5000))
		settle(t, l)
	}
	fs.set(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpOpen {
			return errorfs.ErrInjected
		}
		return nil
	})
	_, err := l.Read(nil, 7, noLimit, 1<<20)
	must(t, err)
	if _, err := l.Read(nil, 0, noLimit, 1); !errors.Is(err, errorfs.ErrInjected) || l.Damaged() {
		t.Fatalf("an old read that cannot open its file: %v, damaged: %v", err, l.Damaged())
	}
}

// Each record says in which epoch it was written, so a chunk that mixes two logs shows.
func TestReadsAreConsistentAgainstTruncation(t *testing.T) {
	l := openTest(t, Options{FS: vfs.NewMem()}, smallLimits()).Log(partition(0))
	l.Configure(LogConfig{SegmentBytes: 8 << 10})
	var stop atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop.Store(true)
	readers.Go(func() {
		for !stop.Load() {
			from := l.Bounds().Start
			c, err := l.Read(nil, from, noLimit, 1<<20)
			if errors.Is(err, ErrOutOfRange) {
				continue
			}
			err = errors.Join(err, c.Batches.Verify())
			for b := range c.Batches.All() {
				if b.BaseOffset() != from || c.Epochs.At(from) != b.Epoch() {
					err = errors.New("a chunk mixes two logs")
				}
				from = b.NextOffset()
			}
			if err != nil {
				t.Error(err)
				return
			}
		}
	})
	for epoch := range ids.Epoch(150) {
		base := l.Bounds().End
		for i := range 8 {
			c := chunkOf(l.Bounds().End, record.Build([]record.Record{sized(300 + 700*(i*int(epoch)%7))}))
			c.Batches.First().Stamp(c.From, epoch)
			c.Epochs = logstate.Epochs{{Epoch: epoch, Start: base}}
			must(t, l.Append(c))
		}
		must(t, l.await(t.Context(), func() bool { return l.durability.synced.end > base+ids.Offset(epoch%8) }))
		must(t, l.Truncate(base+2))
		l.Commit(base)
		l.SetStart(base - 10)
	}
}

func TestManySmallLogsShareTheirSyncs(t *testing.T) {
	const logs = 2000
	mem := vfs.NewMem()
	fs := newHookFS(mem)
	s := openTest(t, Options{FS: fs}, defaultLimits())
	var syncs atomic.Int64
	appended := make(chan struct{})
	fs.set(func(op errorfs.Op) error {
		if isSync(op) {
			<-appended // a disk is slower than a loop
			syncs.Add(1)
		}
		return nil
	})
	for i := range logs {
		put(t, s.Log(partition(i)), sized(1000))
		s.Log(partition(logs + i)) // stays empty
	}
	close(appended)
	for i := range logs {
		settle(t, s.Log(partition(i)))
	}
	if files, _ := segmentFiles(t, mem); syncs.Load() > logs/20 || len(files) > 0 {
		t.Fatalf("%d logs took %d syncs and %d files", logs, syncs.Load(), len(files))
	}
	must(t, s.Close())
	if got := len(openTest(t, Options{FS: mem}, defaultLimits()).Partitions()); got != logs {
		t.Fatalf("%d logs were stored; want %d", got, logs)
	}
}

func TestLargeAppendsAreWrittenOnce(t *testing.T) {
	mem := vfs.NewMem()
	s := openTest(t, Options{FS: mem}, defaultLimits())
	l := s.Log(partition(0))
	for range 20 {
		put(t, l, sized(512<<10))
		settle(t, l)
	}
	_, written := segmentFiles(t, mem)
	names, err := mem.List(dir + "/" + databaseDir)
	must(t, err)
	for _, name := range names {
		info, err := mem.Stat(dir + "/" + databaseDir + "/" + name)
		must(t, err)
		written += info.Size()
	}
	const zerosAheadOfTheWAL = 256 << 10
	if held := s.Usage().Bytes; held != l.Bounds().Bytes || written < held || written > held+held/50+zerosAheadOfTheWAL {
		t.Fatalf("%d bytes were written for %d", written, held)
	}
	must(t, s.Close())
	if got, _, err := readAll(openTest(t, Options{FS: mem}, defaultLimits()).Log(l.id), 1<<20); err != nil || len(got) != 20 {
		t.Fatalf("%d records came back: %v", len(got), err)
	}
}

func TestAnIdleEngineSweepsOnlyWhenSomethingMayHaveGrownOld(t *testing.T) {
	e := openTest(t, Options{FS: vfs.NewMem()}, quietLimits())
	l := e.Log(partition(0))
	s, now := &sweeper{engine: e}, time.Now()
	sweeps := func() (n int) {
		for range 10 {
			if s.isDue(now) {
				s.sweepLogs(now)
				n++
			}
		}
		return n
	}
	l.Configure(LogConfig{SegmentAge: 100 * time.Minute})
	if n := sweeps(); n != 3 {
		t.Errorf("a change brings %d sweeps", n)
	}
	now = now.Add(time.Minute)
	if n := sweeps(); n != 1 {
		t.Errorf("a hundredth of the segment age brings %d sweeps", n)
	}
	must(t, l.sync(t.Context()))
	if n := sweeps(); n != 3 {
		t.Errorf("a commit brings %d sweeps", n)
	}
}
