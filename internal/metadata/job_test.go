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

func cancelling(expected ...Expectation) Command { return Command{Cancel: &Cancel{Expect: expected}} }

func TestACancelThatTheEndHasOvertakenLeavesEveryDrainStanding(t *testing.T) {
	s := onNodes(t, 4)
	s.do(declaring(KindDrain, 3))
	job := s.drain(4, 2)
	three, four := s.expectation(KindDrain, 3), s.expectation(KindDrain, 4)
	s.add(2)
	s.alter(Alter{Successor: new(s.Node(2).Process())})
	s.release(job)
	s.refused(Conflict, cancelling(three, four))
	if !s.Node(3).Draining || !s.Node(4).Draining {
		t.Fatal("a node is back in service")
	}
	four.Stage = StageDone
	s.do(cancelling(three, four))
	if s.Node(3).Draining || s.Node(4).Draining {
		t.Error("a node is still being drained")
	}
}

func TestADeclarationIsRefusedOnceItsJobHasChanged(t *testing.T) {
	s := onNodes(t, 4)
	// decided returns a command that is right for the state as it is now.
	decided := func(o Options) Command {
		seen := s.expectation(KindDrain, 4)
		spec := JobSpec{Kind: KindDrain, Node: 4, Options: o}
		if s.Node(4).Draining {
			spec.Job = seen.Job
		}
		return Command{Declare: &Declare{Jobs: []JobSpec{spec}, Expect: []Expectation{seen}}}
	}
	start := decided(Options{})
	s.do(start)
	s.refused(Conflict, start)

	setRate := decided(Options{Rate: 1})
	s.do(decided(Options{Paused: true}))
	s.refused(Conflict, setRate)
	s.cancel(4)
	s.refused(Conflict, setRate)
	s.refused(Conflict, start)
	s.do(decided(Options{}))
	s.refused(Conflict, setRate)
}
