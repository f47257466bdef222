package storage

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"pgregory.net/rapid"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/release"
)

var powerCuts = flag.Int("power-cuts", 150, "least number of power cuts for TestPowerCuts")

// subject is a log under test.
type subject struct {
	model
	past     []model         // every state since the engine was opened
	promised model           // the state when the log last gave its bounds before the cut
	bounds   logstate.Bounds // those bounds
}

// machine drives an engine and its model, and cuts the power in the middle of file operations.
type machine struct {
	mem      *vfs.MemFS
	fs       *hookFS
	engine   *Engine
	disk     ids.Disk
	logs     [2]subject
	packing  bool // Logs share files, whenever they take appends.
	epoch    ids.Epoch
	serial   int
	now      time.Time
	cutting  atomic.Bool
	survivor chan *vfs.MemFS
	kept     int // the percentage of unsynced data that the next cut leaves
	cuts     *int
	outcomes map[string]int // of the flipped bits
}

func (m *machine) open(t *rapid.T, mem *vfs.MemFS) {
	m.mem, m.fs, m.survivor = mem, newHookFS(mem), make(chan *vfs.MemFS, 1)
	m.cutting.Store(false)
	s, err := open(Options{FS: m.fs, Dir: dir}, packingLimits())
	must(t, err)
	if m.packing {
		must(t, s.RaiseFormat(release.Packs.Level()))
	}
	if m.engine = s; m.disk != 0 && s.Disk() != m.disk {
		t.Fatalf("the disk id has changed")
	}
	m.disk = s.Disk()
}

func (m *machine) log(i int) *Log {
	l := m.engine.Log(partition(i))
	l.Configure(LogConfig{SegmentBytes: 6 << 10})
	return l
}

func (m *machine) pick(t *rapid.T) (*subject, *Log) {
	i := rapid.IntRange(0, len(m.logs)-1).Draw(t, "log")
	return &m.logs[i], m.log(i)
}

// boundary draws an offset between two batches, from least on.
func (s *subject) boundary(t *rapid.T, least ids.Offset) ids.Offset {
	offsets := []ids.Offset{s.end, least}
	for _, b := range s.batches {
		if b.NextOffset() >= least {
			offsets = append(offsets, b.NextOffset())
		}
	}
	return rapid.SampledFrom(offsets).Draw(t, "offset")
}

func (m *machine) batch(t *rapid.T, s model) record.Batch {
	records := make([]record.Record, rapid.IntRange(1, 3).Draw(t, "records"))
	size := rapid.SampledFrom([]int{10, 300, 900, 2500}).Draw(t, "size")
	for i := range records {
		m.serial++
		records[i] = record.Record{Key: []byte{byte(m.serial * 7 % 11 % 6)}, Timestamp: int64(m.serial + m.serial*13%17)}
		if m.serial%5 != 0 {
			records[i].Value = fmt.Appendf(nil, "%*d", size, m.serial)
		}
	}
	p := record.Producer{ID: rapid.Int64Range(-1, 1).Draw(t, "producer")}
	for _, b := range s.batches {
		if b.ProducerID() == p.ID {
			p.Sequence = b.LastSequence() + 1
		}
	}
	return record.BuildFrom(p, records)
}

func (m *machine) append(t *rapid.T) {
	s, l := m.pick(t)
	for range rapid.IntRange(1, 4).Draw(t, "appends") {
		c := logstate.Chunk{From: s.end, Next: s.end}
		if s.epochs.Last() != m.epoch || rapid.IntRange(0, 5).Draw(t, "election") == 5 {
			m.epoch++
			c.Epochs = logstate.Epochs{{Epoch: m.epoch, Start: s.end}}
		}
		for range rapid.SampledFrom([]int{1, 1, 1, 2, 3, 0}).Draw(t, "batches") {
			b := m.batch(t, s.append(c))
			b.Stamp(c.Next+rapid.SampledFrom([]ids.Offset{0, 0, 0, 2}).Draw(t, "gap"), m.epoch)
			c.Batches, c.Next = append(c.Batches, b...), b.NextOffset()
		}
		if len(c.Batches) == 0 {
			c.Next += 3
		}
		must(t, l.Append(c))
		s.model = s.append(c)
	}
}

func (m *machine) commit(t *rapid.T) {
	s, l := m.pick(t)
	s.committed = s.boundary(t, s.committed)
	l.Commit(s.committed)
}

func (m *machine) truncate(t *rapid.T) {
	s, l := m.pick(t)
	if s.committed > 0 && !errors.Is(l.Truncate(s.committed-1), ErrOutOfRange) {
		t.Fatalf("a truncation below the high watermark was not refused")
	}
	end := s.boundary(t, s.committed)
	s.bounds.Durable = min(s.bounds.Durable, end)
	must(t, l.Truncate(end))
	s.inexact = s.inexact || end < s.end
	s.model = s.truncate(end)
	m.epoch++
}

func (m *machine) setStart(t *rapid.T) {
	s, l := m.pick(t)
	start := ids.Offset(rapid.Int64Range(0, int64(s.end)).Draw(t, "start"))
	l.SetStart(start)
	s.start = max(s.start, min(start, s.committed))
	s.inexact = s.inexact || s.start > 0
}

// wipe deletes a log, or restarts it from a checkpoint of the other.
func (m *machine) wipe(t *rapid.T) {
	s, l := m.pick(t)
	s.bounds = logstate.Bounds{}
	if rapid.Bool().Draw(t, "delete") {
		m.engine.Delete(l.id)
		if _, err := l.Read(nil, 0, noLimit, 1); !errors.Is(err, ErrClosed) {
			t.Fatalf("reading a deleted log: %v", err)
		}
		s.model = model{}
		return
	}
	other := 1 - int(l.id.Index)
	source := m.log(other)
	checkpoint := source.Checkpoint()
	must(t, l.Reset(checkpoint))
	for at, end := checkpoint.Start, source.Bounds().End; at < end; {
		c, err := source.ReadCopy(at, end, logstate.Portion{Bytes: 3000, Table: rapid.SampledFrom([]int{0, 3000, 1 << 20}).Draw(t, "table")})
		must(t, err)
		must(t, l.Append(c))
		c.Memory.Release()
		at = c.Next
	}
	held, _, err := readAll(source, 1<<20)
	must(t, err)
	s.model = m.logs[other].copied(held)
	l.Commit(s.committed)
}

func (m *machine) compact(t *rapid.T) {
	s, l := m.pick(t)
	m.now = m.now.Add(time.Hour)
	s.compacted = true
	floor := s.boundary(t, 0)
	before := l.Bounds().Purged
	must(t, l.Compact(context.Background(), CompactOptions{Now: m.now, TombstoneFloor: floor, DeleteRetention: time.Minute, MaxLag: time.Minute}))
	if purged := l.Bounds().Purged; purged > max(before, floor) {
		t.Fatalf("tombstones were dropped up to %d, above the floor %d", purged, floor)
	}
}

func (m *machine) wait(t *rapid.T) {
	_, l := m.pick(t)
	must(t, l.await(context.Background(), func() bool { return l.durability.synced.end == l.layout.end }))
}

func (m *machine) lookUp(t *rapid.T) {
	s, l := m.pick(t)
	limit, ms := s.boundary(t, s.start), rapid.Int64Range(0, int64(m.serial+20)).Draw(t, "time")
	records, _, err := readAll(l, 1<<20)
	must(t, err)
	first, latest := noPosition(), noPosition()
	for _, r := range records {
		at := Position{Offset: r.Offset, Timestamp: r.Timestamp, Epoch: s.epochs.At(r.Offset)}
		if r.Offset < limit && r.Timestamp >= ms && first.Offset < 0 {
			first = at
		}
		if r.Offset < limit && r.Timestamp > latest.Timestamp {
			latest = at
		}
	}
	if got, err := l.OffsetForTime(ms, limit); err != nil || got != first {
		t.Fatalf("OffsetForTime = %+v, %v; want %+v", got, err, first)
	}
	if got, err := l.MaxTimestamp(limit); err != nil || got != latest {
		t.Fatalf("MaxTimestamp = %+v, %v; want %+v", got, err, latest)
	}
}

func (m *machine) restart(t *rapid.T) {
	m.fs.clear()
	must(t, m.engine.Close())
	m.open(t, m.mem.CrashClone(vfs.CrashCloneCfg{}))
	for i := range m.logs {
		s := &m.logs[i]
		s.past, s.bounds = nil, logstate.Bounds{}
		if got := m.log(i).Bounds().Committed; got != s.committed {
			t.Fatalf("Close stored the high watermark %d, not %d", got, s.committed)
		}
	}
}

// arm has the power fail before some later write or sync.
func (m *machine) arm(t *rapid.T) {
	if m.fs.hook.Load() != nil {
		return
	}
	var left atomic.Int64
	left.Store(rapid.Int64Range(1, 12).Draw(t, "operations"))
	config := vfs.CrashCloneCfg{
		UnsyncedDataPercent: rapid.SampledFrom([]int{0, 50, 100}).Draw(t, "unsynced"),
		RNG:                 rand.New(rand.NewPCG(uint64(m.serial), 0)),
	}
	m.kept = config.UnsyncedDataPercent
	mem, survivor := m.mem, m.survivor
	m.fs.set(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && left.Add(-1) == 0 {
			m.cutting.Store(true)
			survivor <- mem.CrashClone(config)
		}
		return nil
	})
}

// check runs after every action.
func (m *machine) check(t *rapid.T) {
	for i := range m.logs {
		s, l := &m.logs[i], m.log(i)
		s.past = append(s.past, s.model)
		if bounds := l.Bounds(); !m.cutting.Load() {
			s.promised, s.bounds = s.model, bounds
		}
		must(t, s.matches(l, 1+m.serial%3*2000))
		must(t, s.sameProducers(l))
	}
	if m.cutting.Load() {
		m.recover(t)
	}
}

func (m *machine) recover(t *rapid.T) {
	*m.cuts++
	survivor := <-m.survivor
	must(t, m.engine.Close())
	copied := survivor.CrashClone(vfs.CrashCloneCfg{})
	m.open(t, survivor)
	if aside := filesIn(survivor, setAsideDir); len(aside) > 0 {
		t.Fatalf("a mere power cut has set %v aside", aside)
	}
	m.flipAndCheck(t, copied)
	for i := range m.logs {
		s, l := &m.logs[i], m.log(i)
		must(t, s.keptItsPromise(l))
		recovered, err := s.recall(l)
		must(t, err)
		*s = subject{model: recovered, past: []model{recovered}}
	}
}

// keptItsPromise checks that a log has come back with all that it had called durable.
func (s *subject) keptItsPromise(l *Log) error {
	b := l.Bounds()
	purgeUndone := b.Purged < s.bounds.Purged && s.bounds.Durable >= 0
	if l.Damaged() || b.End < s.bounds.Durable || b.Start < s.bounds.StoredStart || purgeUndone {
		return fmt.Errorf("log %v promised %+v and came back as %+v, damaged: %v", l.id, s.bounds, b, l.Damaged())
	}
	if s.bounds.Durable <= b.Start {
		return nil
	}
	got, _, err := readAll(l, 1<<20)
	if err != nil || s.compacted {
		return err
	}
	durable := s.promised.truncate(s.bounds.Durable)
	durable.start = b.Start
	return durable.explains(slices.DeleteFunc(got, func(r record.Record) bool { return r.Offset >= durable.end }), b.Purged)
}

// recall returns the state that a log has come back in, if it ever had that.
func (s *subject) recall(l *Log) (model, error) {
	var reasons []error
	for _, past := range slices.Backward(append(s.past, model{})) {
		recovered, err := past.recovered(l)
		if err == nil {
			return recovered, nil
		}
		reasons = append(reasons, err)
	}
	return model{}, fmt.Errorf("log %v came back as it never was:\n%w", l.id, errors.Join(reasons...))
}

// TestPowerCuts checks every call against a model, and every recovery against
// the states that the model went through and what the log said was durable.
// What each cut leaves is also opened with one bit flipped.
func TestPowerCuts(t *testing.T) {
	cuts, outcomes := 0, map[string]int{}
	for cuts < *powerCuts && !t.Failed() {
		rapid.Check(t, func(t *rapid.T) {
			m := &machine{packing: rapid.Bool().Draw(t, "packing"), now: time.Now(), cuts: &cuts, outcomes: outcomes}
			m.open(t, vfs.NewCrashableMem())
			defer func() { _ = m.engine.Close() }()
			t.Repeat(map[string]func(*rapid.T){
				"": m.check, "append": m.append, "append more": m.append, "append again": m.append,
				"commit": m.commit, "commit more": m.commit, "truncate": m.truncate, "set start": m.setStart,
				"compact": m.compact, "wait": m.wait, "look up": m.lookUp, "arm": m.arm,
				"rarely": func(t *rapid.T) {
					rapid.SampledFrom([]func(*rapid.T){m.arm, m.wipe, m.restart}).Draw(t, "action")(t)
				},
			})
		})
	}
	t.Logf("%d power cuts; with a flipped bit: %v", cuts, outcomes)
}
