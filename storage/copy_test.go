package storage

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/buffer"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// storedLog returns a log with some segments of several tables, each of two batches, and nothing in memory.
func storedLog(t *testing.T, fs vfs.FS) *Log {
	lim := quietLimits()
	lim.cache, lim.table, lim.spill = 0, 1<<20, 1<<20
	l := openTest(t, Options{FS: fs}, lim).Log(partition(0))
	l.Configure(LogConfig{SegmentBytes: 25_000})
	for i := range ids.Offset(9) {
		first, second := record.Build([]record.Record{sized(5000 + int(i))}), record.Build([]record.Record{sized(4000)})
		c := chunkOf(2*i, first)
		c.Batches, c.Next = append(c.Batches, chunkOf(c.Next, second).Batches...), c.Next+1
		must(t, l.Append(c))
		settle(t, l)
	}
	must(t, l.sync(t.Context()))
	return l
}

func filesOf(t *testing.T, l *Log, fs *vfs.MemFS) (files [][]byte) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, f := range l.layout.segments {
		data, err := fs.UnsafeGetFileDataBuffer(l.engine.files.Path(f.File()))
		must(t, err)
		files = append(files, data)
	}
	return files
}

func TestACopyHasTheFilesOfItsSourceByteForByte(t *testing.T) {
	sourceFS, copyFS := vfs.NewMem(), vfs.NewMem()
	source := storedLog(t, sourceFS)
	copied := openTest(t, Options{FS: copyFS}, quietLimits()).Log(partition(0))
	for end := source.Bounds().End; copied.Bounds().End < end; {
		c, err := source.ReadCopy(copied.Bounds().End, end, logstate.Portion{Bytes: 1, Table: 1 << 20})
		must(t, err)
		must(t, copied.AppendCopy(c))
		c.Memory.Release()
	}
	settle(t, copied)
	want, got := filesOf(t, source, sourceFS), filesOf(t, copied, copyFS)
	if len(want) != 3 || len(got) != len(want) {
		t.Fatalf("%d files were copied as %d", len(want), len(got))
	}
	for i := range want {
		if !bytes.Equal(got[i], want[i]) {
			t.Errorf("file %d differs", i)
		}
	}
}

func TestATableComesWholeOnlyWhereAllOfItIsAskedFor(t *testing.T) {
	l := storedLog(t, vfs.NewMem())
	large := logstate.Portion{Bytes: 1 << 20, Table: 1 << 20}
	for name, c := range map[string]struct {
		from, limit, next ids.Offset
		portion           logstate.Portion
		whole             bool
	}{
		"from its start":            {from: 2, limit: noLimit, next: 4, portion: large, whole: true},
		"from within, to its end":   {from: 3, limit: noLimit, next: 4, portion: large},
		"below a limit":             {from: 2, limit: 3, next: 3, portion: large},
		"larger than the portion":   {from: 2, limit: noLimit, next: 3, portion: logstate.Portion{Bytes: 6000, Table: 6000}},
		"for a reader of level one": {from: 2, limit: noLimit, next: 18, portion: logstate.Portion{Bytes: 1 << 20}},
	} {
		got, err := l.ReadCopy(c.from, c.limit, c.portion)
		if err != nil || got.Next != c.next || (got.Table != nil) != c.whole {
			t.Errorf("%s: up to %d, whole: %v; %v", name, got.Next, got.Table != nil, err)
		}
	}
}

func TestABatchStaysInTheBufferThatItCameIn(t *testing.T) {
	l := openTest(t, Options{FS: vfs.NewMem()}, defaultLimits()).Log(partition(0))
	batch := record.Build([]record.Record{sized(100_000)})
	frame := buffer.Share(len(batch))
	c := chunkOf(0, append(frame.Bytes, batch...))
	c.Memory = frame
	must(t, l.Append(c))
	frame.Release()

	lent, err := l.ReadCopy(0, noLimit, logstate.Portion{Bytes: 1 << 20})
	if err != nil || &lent.Batches[0] != &c.Batches[0] {
		t.Fatalf("a follower gets a copy: %v", err)
	}
	// The loan outlasts the log, whatever the pool hands out meanwhile.
	l.engine.Delete(l.id)
	must(t, l.engine.Close())
	clear(buffer.Get(len(batch))[:len(batch)])
	must(t, lent.Batches.Verify())
}

func TestEachBatchOfASharedBufferCountsAgainstTheGate(t *testing.T) {
	fs := newHookFS(vfs.NewMem())
	e := openTest(t, Options{FS: fs}, defaultLimits())
	holdSyncs(t, fs, ".log")
	frame := buffer.Share(1 << 20)
	for i, size := range []int{10, 500_000} {
		at := len(frame.Bytes)
		frame.Bytes = append(frame.Bytes, record.Build([]record.Record{sized(size)})...)
		c := chunkOf(0, frame.Bytes[at:])
		c.Memory = frame
		l := e.Log(partition(i))
		must(t, l.Append(c))
		l.mu.RLock()
		if want := []int64{1 << 20, 500_000}[i]; l.durability.unsynced < want {
			t.Errorf("batch %d counts as %d bytes, not %d", i, l.durability.unsynced, want)
		}
		l.mu.RUnlock()
	}
}
