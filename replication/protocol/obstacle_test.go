package protocol

import (
	"testing"

	"github.com/ebb/ebb/internal/metadata"
)

func TestWhatKeepsWritesWaitingIsNamed(t *testing.T) {
	maintenance := metadata.Command{Maintenance: &metadata.Maintenance{Node: 1, On: true}}
	for name, c := range map[string]struct {
		fault func(*stage)
		want  Obstacle
	}{
		"nothing":         {func(s *stage) { s.write(1, 1) }, Obstacle{}},
		"leader's disk":   {func(s *stage) { s.nodes[1].diskHangs = true; s.write(1, 1) }, Obstacle{DiskStalled, 1}},
		"follower's disk": {func(s *stage) { s.nodes[3].diskHangs = true; s.write(1, 1) }, Obstacle{FollowerStalled, 3}},
		"idle link":       {func(s *stage) { s.nodes[1].Reconnect(Link{Peer: 2, Leading: true}) }, Obstacle{FollowerAbsent, 2}},
		"handover":        {func(s *stage) { s.slowQuorum = true; s.commit(maintenance) }, Obstacle{HandoverHeld, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			c.fault(s)
			s.pass(TickEvery)
			if got := s.replica(1).Obstacle(); got != (Obstacle{}) {
				t.Fatalf("%+v is named at once", got)
			}
			s.pass(patience)
			if got := s.replica(1).Obstacle(); got != c.want {
				t.Fatalf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestANodeThatCannotBeDialledGetsNoLeadershipBack(t *testing.T) {
	s := newStage(t)
	s.fence(1)
	s.nodes[2].SetUnreached(metadata.Nodes{1})
	s.bringBack(1)
	s.pass(2 * settleFor)
	s.wantISR(1, 2, 3)
	s.tenure(2)

	s.nodes[2].SetUnreached(nil)
	s.pass(TickEvery)
	s.tenure(1)
}
