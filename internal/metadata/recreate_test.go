package metadata

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

func TestEpochsAreShiftedFromLevel2On(t *testing.T) {
	s := Found("c", Register{Member: 1, Disk: 1, Address: "a:1", PeerAddress: "a:2", Release: release.This()})
	s.Level = 1
	apply := func(c Command) {
		t.Helper()
		next, _, err := s.Apply(s.Index+1, c)
		if err != nil {
			t.Fatal(err)
		}
		s = next
	}
	create := func() {
		apply(Command{CreateTopic: &CreateTopic{Name: "t", ID: ids.NewTopic(), Heritage: s.HeritageOf("t")}})
	}
	recreate := func() {
		apply(Command{DeleteTopic: &DeleteTopic{ID: s.Topic("t").ID}})
		create()
	}
	expect := func(when string, want Heritage) {
		t.Helper()
		topic := s.Topic("t")
		if topic.Heritage != want || topic.Partitions[0].Epoch != 0 {
			t.Errorf("%s: %+v in epoch %d, want %+v in epoch 0", when, topic.Heritage, topic.Partitions[0].Epoch, want)
		}
	}

	create()
	expect("at first", Heritage{})
	recreate()
	expect("at level 1", Heritage{})
	apply(Command{Raise: &Raise{To: 2, Nodes: s.Installs()}})
	recreate()
	recreate()
	expect("twice more", Heritage{Recreated: true, EpochShift: 2})
}
