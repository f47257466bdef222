package protocol

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// playCrowd creates a topic of idle partitions, which node 1 leads and one other node follows.
func playCrowd(s *scenario, a *args) {
	count := a.number(a.next())
	follower := ids.Node(a.number(a.value("follower")))
	id := ids.Topic{byte(10 + len(s.state.Topics))}
	assignment := slices.Repeat([]metadata.Nodes{{1, follower}}, count)
	s.commit(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "crowd-" + id.String(), ID: id, Assignment: assignment}})
	s.settle()
}

// playLeads counts a node's leaderships, and those of them that hold writes.
func playLeads(s *scenario, a *args) {
	n := a.node()
	var led, held int
	for _, r := range s.nodes[n].All() {
		if r.tenure == nil {
			continue
		}
		led++
		if r.tenure.holding {
			held++
		}
	}
	s.say("node %d leads %d partitions, and holds the writes of %d", n, led, held)
}

func TestHandoversThatHaveEndedKeepNoPlaceInTheWave(t *testing.T) {
	for name, end := range map[string]func(*stage){
		"committed": func(s *stage) { s.slowQuorum = false },
		"stranded":  func(s *stage) { s.nodes[1].SetQuorum(false) },
		"deleted":   func(s *stage) { s.commit(metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: s.id.Topic}}) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			undecided := &s.nodes[1].wave.undecided
			s.slowQuorum = true
			s.commit(metadata.Command{Stop: new(s.process(1))})
			if got := undecided.Load(); got != 1 {
				t.Fatalf("%d handovers wait for the quorum, want 1", got)
			}
			end(s)
			s.pass(2 * strandedAfter)
			if got := undecided.Load(); got != 0 {
				t.Errorf("%d places are still kept", got)
			}
		})
	}
}

func TestJoinsDoNotPileUpBehindAProposal(t *testing.T) {
	s := newStage(t)
	assignment := slices.Repeat([]metadata.Nodes{{1, 4}}, 3*joinsPerWave)
	s.commit(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "crowd", ID: ids.Topic{2}, Assignment: assignment}})
	s.settle()
	s.commit(metadata.Command{Fence: &metadata.Fence{Nodes: []metadata.Fenced{{Process: s.process(4)}}}})
	s.commit(metadata.Command{Unfence: new(s.process(4))})
	for range 3 {
		s.nodes[1].Tick()
	}
	if got := len(s.nodes[1].Proposals()[0].Alter); got != joinsPerWave {
		t.Errorf("one proposal changes %d partitions, want %d", got, joinsPerWave)
	}
}
