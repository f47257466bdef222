package protocol

import (
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func (s *stage) awaitLull() *Lull {
	s.t.Helper()
	s.pass(lullAfter + time.Second)
	lull := s.nodes[1].Lull()
	if lull == nil {
		s.t.Fatal("an idle node has no lull")
	}
	return lull
}

func TestALullEndsWithAnythingThatALookCouldFind(t *testing.T) {
	for name, event := range map[string]func(*stage){
		"a write":          func(s *stage) { s.append(1) },
		"a sync":           func(s *stage) { s.replica(1).Synced() },
		"a link that ends": func(s *stage) { s.nodes[1].Reconnect(Link{Peer: 2, Leading: true}) },
		"new metadata":     func(s *stage) { s.fence(4) },
	} {
		s := newStage(t)
		s.write(1, 1)
		var rounds Rounds
		if lull := s.awaitLull(); !rounds.Due(lull) || rounds.Due(lull) {
			t.Fatalf("%s: a lull does not get exactly one look", name)
		}
		event(s)
		if s.nodes[1].Lull() != nil || !rounds.Due(s.awaitLull()) {
			t.Errorf("%s goes unseen", name)
		}
	}
}

func TestALullRestsForAHundredthOfTheShortestLimitOnAge(t *testing.T) {
	s := newStage(t)
	if rest := s.awaitLull().Rest; rest != longestRest {
		t.Errorf("with default settings the rest is %v", rest)
	}
	s.commit(metadata.Command{CreateTopic: &metadata.CreateTopic{
		Name: "brief", ID: ids.Topic{9}, Assignment: []metadata.Nodes{{4}}, Settings: map[string]string{"retention.ms": "600000"},
	}})
	lull := s.awaitLull()
	var rounds Rounds
	for _, look := range []struct {
		at  time.Duration
		due bool
	}{{0, true}, {5 * time.Second, false}, {6 * time.Second, true}, {-time.Hour, true}} {
		if got := rounds.DueAt(lull, s.now.Add(look.at)); got != look.due {
			t.Errorf("after %v a look is due: %v", look.at, got)
		}
	}
}

func TestSizesAreNotMeasuredInALull(t *testing.T) {
	s := newStage(t)
	reporter := NewReporter(s.nodes[1].Set)
	s.awaitLull()
	reporter.Report(s.now)
	s.log(1).batches = append(s.log(1).batches, oneRecord())
	if sizes := reporter.Report(s.now.Add(time.Minute)).Sizes; len(sizes) > 0 {
		t.Errorf("it has looked, and found %+v", sizes)
	}
	s.nodes[1].Stir()
	if sizes := reporter.Report(s.now.Add(time.Minute)).Sizes; len(sizes) != 1 {
		t.Errorf("after the lull it finds %+v", sizes)
	}
}
