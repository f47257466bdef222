package metadata

import (
	"testing"
)

func TestARemovalKeepsTheQuorum(t *testing.T) {
	s := newScript(t, "", "")
	s.do(declaring(KindDrain, 1))
	s.refused(Conflict, Command{Remove: &Remove{Node: 1, AcceptLoss: true}})
}

func TestARemovalDoesNotCountOnACopyThatIsDown(t *testing.T) {
	s := onNodes(t, 3, 4)
	s.fence(3, 4)
	s.refused(Conflict, Command{Remove: &Remove{Node: 3}})
	s.unfence(4)
	s.do(Command{Remove: &Remove{Node: 3}})
}

func TestAnOperatorsDrainOutlastsAStart(t *testing.T) {
	s := onNodes(t, 4)
	s.do(Command{Declare: &Declare{Jobs: []JobSpec{{Kind: KindDrain, Node: 4, OnStop: true}}}})
	s.do(Command{Declare: &Declare{Jobs: []JobSpec{{Kind: KindDrain, Node: 4, Job: s.JobFor(KindDrain, 4).ID}}}})
	if s.restart(4, 4); !s.Node(4).Draining {
		t.Error("the start ended the drain")
	}
}

func TestADrainGetsBackWhatARescueHadTakenOver(t *testing.T) {
	s := onNodes(t, 4)
	drain := s.drain(4, 2)
	s.do(Command{Stop: new(s.Node(4).Process())})
	s.do(declaring(KindRescue, 4))
	s.do(Command{Work: &Work{Job: s.JobFor(KindRescue, 4).ID, Moves: []Retarget{{Partition: s.p().ID, Was: Nodes{2}, To: Nodes{2}}}}})
	if s.restart(4, 4); s.p().Move == nil || s.p().Move.Job != drain || !s.p().Replicas.Has(2) {
		t.Errorf("the move is %+v", s.p().Move)
	}
}

func TestALowerFactorDoesNotDropACurrentCopyForOneThatIsDownAndLeaving(t *testing.T) {
	s := onNodes(t, 1, 3, 4)
	s.fence(3)
	job := s.drain(4, 1, 3)
	s.do(declaring(KindRepair, 3))
	if s.release(job); !s.p().Replicas.Has(4) {
		t.Fatalf("the replicas are %v, and %v in sync", s.p().Replicas, s.p().ISR)
	}
	s.unfence(3)
	s.add(3)
	if s.release(job); s.p().Replicas.Has(4) {
		t.Errorf("the replicas are still %v", s.p().Replicas)
	}
}
