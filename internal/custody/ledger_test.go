package custody

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/internal/ids"
)

type store struct {
	disk ids.Disk
	note []byte
	logs []ids.Partition
}

func (s *store) Disk() ids.Disk              { return s.disk }
func (s *store) Note() ([]byte, error)       { return s.note, nil }
func (s *store) Partitions() []ids.Partition { return s.logs }

func (s *store) Renew() error {
	s.disk++
	return nil
}

func (s *store) SetNote(note []byte) error {
	s.note = note
	return nil
}

func open(t *testing.T, s *store) *Ledger {
	t.Helper()
	l, err := Open(s)
	must(t, err)
	return l
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAStoreBehindItsMarkIsRenewed(t *testing.T) {
	s := &store{disk: 1}
	l := open(t, s)
	must(t, l.Begin(0, 1))
	early := *s
	must(t, l.Advance(false, nil))
	idle := *s
	if open(t, &idle).Mark() != open(t, &early).Mark() {
		t.Error("the mark of an idle store rises")
	}
	must(t, l.Advance(true, nil))

	for copied, want := range map[*store]bool{&early: true, s: false} {
		wentBack, err := open(t, copied).Check(l.Mark())
		must(t, err)
		if renewed := copied.disk != 1; wentBack != want || renewed != want {
			t.Errorf("went back: %v, renewed: %v; want %v", wentBack, renewed, want)
		}
	}
}

func TestARebuildOfTheQuorumPutsEveryLogInDoubtUntilItIsCleared(t *testing.T) {
	s := &store{logs: []ids.Partition{{Index: 1}, {Index: 2}}}
	wantAfterStart := func(generation uint64, want []ids.Partition) {
		t.Helper()
		must(t, open(t, s).Begin(generation, 1))
		if got := open(t, s).Doubted(); !slices.Equal(got, want) {
			t.Errorf("in generation %d, %v are in doubt; want %v", generation, got, want)
		}
	}
	wantAfterStart(0, nil)
	wantAfterStart(7, s.logs)
	must(t, open(t, s).Advance(false, s.logs[1:]))
	wantAfterStart(7, s.logs[1:])
	wantAfterStart(8, s.logs)
}

func TestARestoredStoreCannotCountItsWayUpToItsMark(t *testing.T) {
	s := &store{disk: 1}
	restored, lost := *s, open(t, s)
	must(t, lost.Begin(0, 1))
	l := open(t, &restored)
	must(t, l.Begin(0, 2))
	own := l.Mark()
	must(t, l.Advance(true, nil))
	if wentBack, _ := l.Check(own); wentBack {
		t.Error("the store does not know a mark of its own run")
	}
	if wentBack, _ := l.Check(lost.Mark()); !wentBack {
		t.Error("the store takes the mark of the run that it has lost for its own")
	}
}

func TestAStoreOfTheFirstFormatIsNotDoubtedForAnOldRebuild(t *testing.T) {
	l := open(t, &store{logs: []ids.Partition{{Index: 1}}})
	l.Assume(7)
	must(t, l.Begin(7, 1))
	if len(l.Doubted()) > 0 {
		t.Errorf("%v are in doubt", l.Doubted())
	}
}
