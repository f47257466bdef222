package storage

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.uber.org/goleak"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	dir      = "/data/store"
	noLimit  = ids.Offset(math.MaxInt64)
	patience = time.Minute
)

// tester is what the helpers need of testing.T and rapid.T.
type tester interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func partition(i int) ids.Partition { return ids.Partition{Topic: ids.Topic{1}, Index: int32(i)} }

// smallLimits reach spills, evictions and sweeps with kilobytes and milliseconds.
func smallLimits() limits {
	lim := defaultLimits()
	lim.direct, lim.tail, lim.spill, lim.table, lim.cache = 2<<10, 3<<10, 8<<10, 4<<10, 4<<10
	lim.memTable, lim.keys = 256<<10, 4
	lim.tick, lim.sweep = 2*time.Millisecond, 5*time.Millisecond
	return lim
}

// packingLimits are smallLimits at which one log makes a crowd, once the format allows it.
func packingLimits() limits {
	lim := smallLimits()
	lim.pack = packLimits{least: 500, alone: 4 << 10, logs: 1, rate: 1, size: 32 << 10, members: 3, tables: 4, unpacked: 8 << 10}
	return lim
}

func openTest(t testing.TB, opts Options, lim limits) *Engine {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = dir
	}
	s, err := open(opts, lim)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// put appends one batch in epoch 0.
func put(t tester, l *Log, records ...record.Record) record.Batch {
	t.Helper()
	b := record.Build(records)
	must(t, l.Append(chunkOf(l.Bounds().End, b)))
	return b
}

func chunkOf(from ids.Offset, b record.Batch) logstate.Chunk {
	b.Stamp(from, 0)
	return logstate.Chunk{From: from, Next: b.NextOffset(), Epochs: logstate.Epochs{{}}, Batches: record.Batches(b)}
}

func sized(n int) record.Record { return record.Record{Value: bytes.Repeat([]byte{byte(n)}, n)} }

// settle waits until all of a log is durable, and commits it.
func settle(t tester, l *Log) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	must(t, l.await(ctx, func() bool { return l.durability.synced == span{start: l.layout.start, end: l.layout.end} }))
	l.Commit(noLimit)
}

// checkProducer asks a log's derived state whether it would take a batch.
func checkProducer(l *Log, b record.Batch) (first logstate.Duplicate, refusal error) {
	if err := l.Inspect(func(v logstate.View) { first, refusal = v.Check(b, record.Serial{}) }); err != nil {
		return logstate.Duplicate{}, err
	}
	return first, refusal
}

// readAll returns a log's records, reading maxBytes at a time.
func readAll(l *Log, maxBytes int) ([]record.Record, int64, error) {
	var records []record.Record
	var size int64
	bounds := l.Bounds()
	for at := bounds.Start; at < bounds.End; {
		c, err := l.Read(nil, at, noLimit, maxBytes)
		if err == nil {
			err = c.Batches.Verify()
		}
		if err != nil {
			return records, size, err
		}
		if c.From != at || c.Next <= at {
			return nil, 0, fmt.Errorf("a read from %d covers [%d, %d)", at, c.From, c.Next)
		}
		for b := range c.Batches.All() {
			if b.NextOffset() <= at || b.NextOffset() > c.Next || c.Epochs.At(max(at, b.BaseOffset())) != b.Epoch() {
				return nil, 0, fmt.Errorf("batch %d of epoch %d is in chunk [%d, %d) with epochs %v", b.BaseOffset(), b.Epoch(), at, c.Next, c.Epochs)
			}
			records = append(records, recordsOf(b, bounds.Start)...)
		}
		at, size = c.Next, size+int64(len(c.Batches))
	}
	return records, size, nil
}

func recordsOf(b record.Batch, from ids.Offset) (records []record.Record) {
	if err := b.Each(func(r record.Record) error {
		if r.Offset >= from {
			r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
			records = append(records, r)
		}
		return nil
	}); err != nil {
		panic(err)
	}
	return records
}

func segmentFiles(t tester, fs vfs.FS) (paths []string, size int64) {
	t.Helper()
	names, err := fs.List(dir + "/" + segmentsDir)
	must(t, err)
	for _, name := range names {
		path := dir + "/" + segmentsDir + "/" + name
		if info, err := fs.Stat(path); err == nil {
			paths, size = append(paths, path), size+info.Size()
		}
	}
	return paths, size
}

// hookFS lets a test watch, hold or fail file operations.
type hookFS struct {
	vfs.FS
	hook atomic.Pointer[func(errorfs.Op) error]
}

func newHookFS(inner vfs.FS) *hookFS {
	h := new(hookFS)
	h.FS = errorfs.Wrap(inner, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if hook := h.hook.Load(); hook != nil {
			return (*hook)(op)
		}
		return nil
	}))
	return h
}

func (h *hookFS) set(hook func(errorfs.Op) error) { h.hook.Store(&hook) }
func (h *hookFS) clear()                          { h.hook.Store(nil) }

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
}
