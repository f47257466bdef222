package metadata

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
)

func TestAStartingNodeIsAdvertisedOnlyIfItLeads(t *testing.T) {
	state := Found("c", Register{Member: 1, Disk: 1})
	step := func(c Command, advertised bool) error {
		t.Helper()
		next, _, err := state.Apply(state.Index+1, c)
		state = next
		if got := state.Advertised(state.Node(2)); got != advertised {
			t.Fatalf("after %+v, advertised is %v", c, got)
		}
		return err
	}
	must := func(c Command, advertised bool) {
		t.Helper()
		if err := step(c, advertised); err != nil {
			t.Fatal(err)
		}
	}
	start := Command{Register: &Register{Node: 2, Member: 2, Disk: 2, Starting: true, Release: state.Node(1).Release}}
	must(start, false)
	ready := Command{Ready: new(state.Node(2).Process())}
	must(ready, true)
	must(start, false)
	if step(ready, false) == nil {
		t.Error("an earlier incarnation has spoken for this one")
	}
	must(Command{CreateTopic: &CreateTopic{Name: "t", ID: ids.NewTopic(), Assignment: []Nodes{{2}}}}, true)
}
