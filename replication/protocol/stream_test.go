package protocol

import "testing"

func TestAFollowerThatClogsItsLinkGetsNoExcuse(t *testing.T) {
	for _, clogged := range []bool{false, true} {
		s := newStage(t)
		leader := s.nodes[1]
		leader.cfg.Clogged = func(l Link) bool { return clogged && l.Peer == 3 }
		s.append(1, oneRecord())
		for end := s.now.Add(2 * s.state.Settings.ReplicaLagTime); s.now.Before(end); s.now = s.now.Add(TickEvery) {
			leader.Tick() // and nothing is sent
		}
		for _, c := range leader.Proposals() {
			s.commit(c)
		}
		if clogged {
			s.wantISR(1, 2)
		} else {
			s.wantISR(1, 2, 3)
		}
	}
}

func TestAReadThatFailsOnceIsTriedAgain(t *testing.T) {
	s := newStage(t)
	s.append(1, oneRecord())
	batches := s.log(1).batches
	s.log(1).batches = nil
	s.settle()
	s.wantCommitted(1, 0)
	s.log(1).batches = batches
	s.pass(2 * TickEvery)
	s.wantCommitted(1, 1)
}
