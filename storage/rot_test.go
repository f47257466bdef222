package storage

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard/rot"
	"github.com/ebb/ebb/internal/record"
)

// everything is a crash that loses no write, as when only the process dies.
func everything() vfs.CrashCloneCfg {
	return vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))}
}

// blaming names a cause in every failure, because a run that races with the disk may not replay.
type blaming struct {
	tester
	cause string
}

func (b blaming) Fatalf(format string, args ...any) {
	b.Helper()
	b.tester.Fatalf("with %s flipped: %s", b.cause, fmt.Sprintf(format, args...))
}

// flipAndCheck flips a bit in a copy of what a power cut has left. The engine
// must then keep its promises or say that it cannot, return no record that was
// never written, and unlink no segment that counts. The machine's own engine has
// just opened the same files without the flip.
func (m *machine) flipAndCheck(piece tester, mem *vfs.MemFS) {
	random := rand.New(rand.NewPCG(uint64(*m.cuts), uint64(m.serial)))
	spareLast := m.kept < 100
	flipped, err := rot.Flip(mem, rot.Files(mem, dir), random, spareLast)
	must(piece, err)
	t := blaming{tester: piece, cause: flipped}
	segments := filesIn(mem, segmentsDir)

	s, err := open(Options{FS: mem, Dir: dir}, quietLimits())
	if errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewerFormat) {
		m.outcomes["refused"]++
		must(t, noneUnlinked(mem, segments))
		return
	}
	must(t, err)
	defer func() { _ = s.Close() }()
	outcome := "harmless"
	if s.Disk() != m.disk {
		outcome = "new disk id"
	} else {
		// The flip may have hit a commit that was still under way, and whose new file never counted.
		counts := func(name string) bool { return lists(m.engine, name) && (spareLast || lists(s, name)) }
		segments = slices.DeleteFunc(segments, func(name string) bool { return !counts(name) })
	}
	for i := range m.logs {
		subject, l := &m.logs[i], s.Log(partition(i))
		got, _, err := readAll(l, 1)
		must(t, subject.wasGiven(got))
		if errors.Is(err, ErrDamaged) || l.Damaged() {
			outcome = "damaged log"
			continue
		}
		must(t, err)
		if s.Disk() == m.disk {
			must(t, subject.keptItsPromise(l))
		}
		if _, err := subject.recall(l); s.failure.Load() == nil {
			must(t, err)
		}
	}
	m.outcomes[outcome]++
	if err := s.Close(); !errors.Is(err, ErrDamaged) {
		must(t, err)
	}
	must(t, noneUnlinked(mem, segments))
}

// lists reports whether a segment file is part of a log.
func lists(s *Engine, name string) bool {
	return slices.ContainsFunc(s.allLogs(), func(l *Log) bool {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return slices.ContainsFunc(l.layout.segments, func(f *file) bool { return f.ID.String() == name })
	})
}

// wasGiven checks that the log has held each of the records at some time.
func (s *subject) wasGiven(got []record.Record) error {
	var given []record.Record
	seen := map[*byte]bool{}
	for _, past := range s.past {
		for _, b := range past.batches {
			if !seen[&b[0]] {
				seen[&b[0]] = true
				given = append(given, recordsOf(b, 0)...)
			}
		}
	}
	for _, g := range got {
		same := func(r record.Record) bool {
			return r.Offset == g.Offset && r.Timestamp == g.Timestamp && bytes.Equal(r.Key, g.Key) && bytes.Equal(r.Value, g.Value)
		}
		if !slices.ContainsFunc(given, same) {
			return fmt.Errorf("offset %d holds a record that was never written", g.Offset)
		}
	}
	return nil
}
