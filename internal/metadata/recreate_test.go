package metadata

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
)

func TestEpochsAreShiftedOnlyWhileEveryNodeShifts(t *testing.T) {
	s := Found("c", Register{Member: 1, Disk: 1, Address: "a:1", PeerAddress: "a:2"})
	node := s.Members()[0].ID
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
	expect("before the node has spoken", Heritage{Recreated: true})
	apply(Command{ReserveProducerIDs: &ReserveProducerIDs{Shifter: &Shifter{Node: node}}})
	recreate()
	recreate()
	expect("twice more", Heritage{Recreated: true, EpochShift: 2})
	apply(Command{ReserveProducerIDs: &ReserveProducerIDs{Count: 1}})
	expect("once an older release has started", Heritage{Recreated: true})
	recreate()
	expect("from then on", Heritage{Recreated: true})
}
