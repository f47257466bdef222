package backup

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed of TestEveryBackupHoldsItsCut")
	seeds     = flag.Uint64("seeds", 20, "how many seeds it runs")
)

var errInterrupted = errors.New("interrupted")

// disturb does one of the things that may happen to a log between two calls of a backup.
func (s *fakeSource) disturb(random *rand.Rand) error {
	switch dice := random.IntN(100); {
	case dice < 40:
		s.write(fmt.Sprint(random.IntN(12)), random.IntN(3) == 0)
	case dice < 50:
		s.leader = 1 - s.leader
		s.epoch++
	case dice < 65 && s.compacted:
		replica := random.IntN(2)
		if random.IntN(2) == 0 {
			s.purged[replica] = s.cleaned[replica]
		}
		s.cleaned[replica] = s.end()
	case dice < 53:
		s.start += ids.Offset(random.IntN(int(s.end()-s.start)/2 + 1))
	case dice == 98 && random.IntN(2) == 0:
		s.epoch++
		s.losses.Epoch = s.epoch
		s.cutBack(random.IntN(len(s.history) + 1))
	case dice == 99:
		return errInterrupted
	}
	return nil
}

// upset does one of the things after which a log does not go on from the last backup.
func (s *fakeSource) upset(random *rand.Rand) {
	keep := random.IntN(len(s.history) + 1)
	switch random.IntN(8) {
	case 0: // The topic is created again.
		s.topic = ids.NewTopic()
		keep = 0
	case 1: // A loss is accepted.
		s.epoch++
		s.losses.Epoch = s.epoch
	case 2: // A lone node is put back from a copy of its disk.
		if s.compacted {
			return
		}
	default:
		return
	}
	s.cutBack(keep)
}

func (s *fakeSource) cutBack(keep int) {
	s.history = s.history[:keep]
	s.start = min(s.start, s.end())
	s.cleaned, s.purged = [2]ids.Offset{}, [2]ids.Offset{}
}

func TestEveryBackupHoldsItsCut(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if err := backUpAtRandom(t, seed); err != nil {
			t.Fatalf("%v\nreplay: go test ./replication/backup -run HoldsItsCut -first %d -seeds 1", err, seed)
		}
	}
}

func TestALossBetweenTwoCutsTakesNoKeyThatHadGivenWay(t *testing.T) {
	t.Parallel()
	source, place := newSource(true), newPlace(t)
	source.write("kept", false)
	source.write("other", false)
	calls := 0
	source.before = func() error {
		calls++
		switch calls {
		case 3: // This is the first read, after the cut.
			source.write("kept", false)
			source.cleaned[source.leader] = source.end()
		case 4: // A replica that lacks the new value, and has not compacted, takes over.
			source.epoch++
			source.losses.Epoch = source.epoch
			source.cutBack(2)
		}
		return nil
	}
	taken, err := Take(t.Context(), source, place, Options{Note: quiet})
	check(t, err)
	check(t, holdsCut(t, place, taken.Number, source.atCut, true))
}

func backUpAtRandom(t *testing.T, seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 0))
	source, place := newSource(seed%3 != 0), newPlace(t)
	source.before = func() error { return source.disturb(random) }
	cuts := map[int][]entry{}
	for range 6 {
		source.upset(random)
		for range random.IntN(80) {
			_ = source.disturb(random) // There is no backup to interrupt.
		}
		taken, err := Take(t.Context(), source, place, Options{Keep: random.IntN(4), Note: quiet})
		gaveUp := err != nil && (strings.Contains(err.Error(), "compaction") || strings.Contains(err.Error(), "has lost records"))
		if errors.Is(err, errInterrupted) || gaveUp {
			continue
		}
		if err != nil {
			return err
		}
		cuts[taken.Number] = source.atCut
		maps.DeleteFunc(cuts, func(number int, _ []entry) bool { return slices.Contains(taken.Removed, number) })
		for number, cut := range cuts {
			if err := holdsCut(t, place, number, cut, source.compacted); err != nil {
				return fmt.Errorf("backup %d, after backup %d: %w", number, taken.Number, err)
			}
		}
	}
	return nil
}

func holdsCut(t *testing.T, place Place, number int, cut []entry, compacted bool) error {
	got, err := restore(t, place, number)
	foreign := func(e entry) bool { return int(e.offset) >= len(cut) || cut[e.offset] != e }
	switch {
	case err != nil:
		return err
	case got.end != max(ids.Offset(len(cut)), got.start) || slices.ContainsFunc(got.entries, foreign):
		return fmt.Errorf("it has %v up to %d, and the cut had %v", got.entries, got.end, cut)
	case compacted && !maps.Equal(table(got.entries), table(cut)):
		return fmt.Errorf("its keys are %v, and were %v", table(got.entries), table(cut))
	case !compacted && len(got.entries) != int(got.end-got.start):
		return fmt.Errorf("it has %d records in [%d, %d)", len(got.entries), got.start, got.end)
	}
	return nil
}

// backUp writes some records, and backs them up.
func backUp(t *testing.T, source *fakeSource, place Place, options Options) Taken {
	t.Helper()
	for range 5 {
		source.write("k", false)
	}
	if options.Note == nil {
		options.Note = quiet
	}
	taken, err := Take(t.Context(), source, place, options)
	check(t, err)
	return taken
}

func objectsIn(t *testing.T, place Place) []string {
	paths, err := filepath.Glob(filepath.Join(place.directory, "*", "0", "0*"))
	check(t, err)
	return paths
}

func wantRefusal(t *testing.T, err error, reason string) {
	t.Helper()
	if _, refused := errors.AsType[Refusal](err); !refused || !strings.Contains(err.Error(), reason) {
		t.Fatalf("want a refusal with %q, got: %v", reason, err)
	}
}

func TestKeepBoundsTheObjects(t *testing.T) {
	t.Parallel()
	source, place := newSource(false), newPlace(t)
	for range 20 { // So many objects are folded.
		backUp(t, source, place, Options{Keep: 2})
	}
	check(t, holdsCut(t, place, 20, source.history, false))
	source.start = source.end()
	backUp(t, source, place, Options{Keep: 2})
	check(t, holdsCut(t, place, 20, source.history[:100], false))
	source.topic = ids.NewTopic()
	backUp(t, source, place, Options{Keep: 1})
	folders, err := filepath.Glob(filepath.Join(place.directory, "*", "0"))
	check(t, err)
	if objects := objectsIn(t, place); len(objects) != 1 || len(folders) != 1 {
		t.Errorf("one object is needed, and there are %v in %v", objects, folders)
	}
}

// restoring is a cluster that has a half-restored topic.
type restoring struct{ Source }

func (r restoring) Cut(ctx context.Context) (Catalogue, error) {
	c, err := r.Source.Cut(ctx)
	c.Restoring = []string{"orders"}
	return c, err
}

func TestKeepRemovesNothingDuringARestore(t *testing.T) {
	t.Parallel()
	state, _ := begun(t, oneNode(), wholeBackup())
	if c := Describe(state, time.Now()); len(c.Topics) > 0 || !slices.Equal(c.Restoring, []string{"orders"}) {
		t.Errorf("the cut is %+v", c)
	}
	source, place := newSource(false), newPlace(t)
	backUp(t, source, place, Options{})
	taken, err := Take(t.Context(), restoring{source}, place, Options{Keep: 1, Note: quiet})
	if err != nil || len(taken.Removed) > 0 {
		t.Errorf("it has removed %v, and ends with %v", taken.Removed, err)
	}
}

func TestRecordsKeepTheirAge(t *testing.T) {
	t.Parallel()
	source, place := newSource(false), newPlace(t)
	backUp(t, source, place, Options{})
	got, err := restore(t, place, 0)
	check(t, err)
	if !slices.Equal(got.arrivals, []int64{1, 4}) {
		t.Errorf("the two blocks have arrived at %v", got.arrivals)
	}
}

func TestDamageIsRefusedByNameAndIsNotBuiltUpon(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage func(path string, data []byte) error
		next   Options
	}{
		"missing": {damage: func(path string, _ []byte) error { return os.Remove(path) }},
		"short":   {damage: func(path string, data []byte) error { return os.WriteFile(path, data[1:], 0o600) }},
		"flipped": {next: Options{Full: true}, damage: func(path string, data []byte) error {
			data[70] ^= 1
			return os.WriteFile(path, data, 0o600)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			source, place := newSource(false), newPlace(t)
			backUp(t, source, place, Options{})
			backUp(t, source, place, Options{})
			second := objectsIn(t, place)[1]
			data, err := os.ReadFile(second)
			check(t, err)
			check(t, c.damage(second, data))

			_, err = Verify(t.Context(), place, 0, quiet)
			wantRefusal(t, err, "backup 2 is damaged: t/0")
			target, err := restore(t, place, 0)
			wantRefusal(t, err, filepath.Base(second))
			if target.finished {
				t.Error("a damaged backup was opened to clients")
			}
			check(t, holdsCut(t, place, 1, source.history[:5], false))
			backUp(t, source, place, c.next)
			check(t, holdsCut(t, place, 3, source.history, false))
		})
	}
}

func TestADamagedCatalogueKeepsEveryObjectUntilItGoes(t *testing.T) {
	t.Parallel()
	source, place := newSource(false), newPlace(t)
	for range 3 {
		backUp(t, source, place, Options{Full: true})
	}
	path := filepath.Join(place.directory, catalogueKey(3))
	stored, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, []byte(strings.Replace(string(stored), `"end":15`, `"end":14`, 1)), 0o600))
	_, err = restore(t, place, 0)
	wantRefusal(t, err, "backup 3 is damaged")

	if taken := backUp(t, source, place, Options{Keep: 2, Full: true}); !slices.Equal(taken.Removed, []int{1}) || len(objectsIn(t, place)) != 4 {
		t.Errorf("%v were removed, and %v are left", taken.Removed, objectsIn(t, place))
	}
	if taken := backUp(t, source, place, Options{Keep: 2, Full: true}); !slices.Equal(taken.Removed, []int{2, 3}) || len(objectsIn(t, place)) != 2 {
		t.Errorf("%v were removed, and %v are left", taken.Removed, objectsIn(t, place))
	}
}

func TestATopicThatIsDeletedMeanwhileIsLeftOut(t *testing.T) {
	t.Parallel()
	source, calls := newSource(false), 0
	source.before = func() error {
		if calls++; calls == 4 {
			source.topic = ids.NewTopic()
		}
		return nil
	}
	if taken := backUp(t, source, newPlace(t), Options{}); len(taken.Topics) != 0 {
		t.Errorf("the backup has %v", taken.Topics)
	}
}

func TestABackupThatHasLostItsLockWritesNoCatalogue(t *testing.T) {
	t.Parallel()
	source, place, calls := newSource(false), newPlace(t), 0
	source.write("k", false)
	source.before = func() error {
		if calls++; calls != 3 {
			return nil
		}
		other := newSource(false)
		_, err := Take(t.Context(), other, place, Options{Note: quiet})
		wantRefusal(t, err, "another backup is being written")
		held, err := filepath.Glob(filepath.Join(place.directory, locks, "*"))
		check(t, err)
		check(t, os.Chtimes(held[0], time.Time{}, time.Now().Add(-2*staleAfter)))
		backUp(t, other, place, Options{})
		return nil
	}
	if _, err := Take(t.Context(), source, place, Options{Note: quiet}); !errors.Is(err, errLockLost) {
		t.Fatalf("got: %v", err)
	}
	list, err := List(t.Context(), place)
	check(t, err)
	if len(list) != 1 || list[0].Number != 2 || list[0].State != Finished {
		t.Errorf("the destination has %+v", list)
	}
}

func TestARenewedLockStaysOneFile(t *testing.T) {
	t.Parallel()
	place := newPlace(t)
	store, err := place.openDestination(t.Context(), "one")
	check(t, err)
	defer store.Close()
	held, err := acquire(t.Context(), store)
	check(t, err)
	first := held.key
	held.renew(t.Context())
	files, err := store.Files(t.Context(), locks)
	if err != nil || len(files) != 1 || held.key == first || held.check(t.Context()) != nil {
		t.Fatalf("the lock was %s, and is %s among %v: %v", first, held.key, files, err)
	}
	check(t, store.RemoveFile(t.Context(), held.key))
	held.renew(t.Context())
	if err := held.check(t.Context()); !errors.Is(err, errLockLost) {
		t.Errorf("a lock that was taken away has been renewed: %v", err)
	}
}

func TestALogThatUsesItsEpochAgainIsCopiedAfresh(t *testing.T) {
	t.Parallel()
	source, place := newSource(false), newPlace(t)
	backUp(t, source, place, Options{})
	before := source.history
	source.history = before[:3]
	var notes []string
	backUp(t, source, place, Options{Note: func(note string) { notes = append(notes, note) }})
	check(t, errors.Join(holdsCut(t, place, 1, before, false), holdsCut(t, place, 2, source.history, false)))
	if len(notes) != 1 || !strings.Contains(notes[0], "Copying t/0 afresh") {
		t.Errorf("the operator was told %q", notes)
	}
}
