package metadata

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

func TestThoseThatLeaveBelowTheMinimumStayEligible(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	s.fence(1)
	s.want("leader 2 epoch 1 of [1 2 3] isr [2 3]")
	s.fence(3)
	s.want("leader 2 epoch 1 of [1 2 3] isr [2] elr [3]")
	s.fence(2)
	s.unfence(1) // it may have missed commits
	s.want("leader -1 epoch 2 of [1 2 3] isr [] elr [2 3]")
	s.unfence(3)
	s.want("leader 3 epoch 3 of [1 2 3] isr [3] elr [2]")
	s.add(1)
	s.want("leader 3 epoch 3 of [1 2 3] isr [1 3]")
}

func TestALowerMinimumEndsEligibility(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	s.fence(2, 3)
	s.do(Command{ConfigureTopic: &ConfigureTopic{ID: s.p().ID.Topic, Set: map[string]string{minISRSetting: "1"}}})
	s.want("leader 1 epoch 0 of [1 2 3] isr [1]")
}

func TestAnAlterIsACompareAndSet(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	late := Command{Alter: []Alter{{Partition: s.p().ID, Version: s.p().Version, Drop: Nodes{1, 3}}}}
	s.do(late)
	s.want("leader 1 epoch 0 of [1 2 3] isr [1 2]")
	s.add(3)
	s.do(late)
	s.want("leader 1 epoch 0 of [1 2 3] isr [1 2 3]")
}

func TestWhoMayNotJoin(t *testing.T) {
	for name, spoil := range map[string]func(*script){
		"an earlier run": func(s *script) { s.restart(3, 33) },
		"a fenced node":  func(s *script) { s.fence(3) },
		"a stopping one": func(s *script) { s.do(Command{Stop: new(s.Node(3).Process())}) },
	} {
		t.Run(name, func(t *testing.T) {
			s := onNodes(t, 1, 2, 3)
			s.alter(Alter{Drop: Nodes{3}})
			run, version := s.Node(3).Process(), s.p().Version
			spoil(s)
			s.alter(Alter{Add: []Process{run, s.Node(4).Process()}, Successor: &run})
			if s.want("leader 1 epoch 0 of [1 2 3] isr [1 2]"); s.p().Version == version {
				t.Error("the leader cannot tell that its change is over")
			}
		})
	}
}

func TestARestartedLeaderNeverResumesItsEpoch(t *testing.T) {
	s := onNodes(t, 2)
	s.restart(2, 2)
	s.want("leader 2 epoch 1 of [2] isr [2]")
}

func TestWhenAllHaveRestartedTheControllerElects(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	s.restart(1, 1)
	s.want("leader 2 epoch 1 of [1 2 3] isr [1 2 3] restarted [1]")
	s.restart(3, 3)
	s.restart(2, 2)
	for _, e := range []Election{{Version: s.p().Version - 1, Leader: 3}, {Version: s.p().Version, Leader: 4}} {
		e.Partition = s.p().ID
		s.do(Command{Elect: []Election{e}})
		s.want("leader -1 epoch 2 of [1 2 3] isr [1 2 3] restarted [1 3 2]")
	}
	s.do(Command{Elect: []Election{{Partition: s.p().ID, Version: s.p().Version, Leader: 3}}})
	s.add(1)
	s.want("leader 3 epoch 3 of [1 2 3] isr [1 2 3] restarted [2]")
}

func TestANewDiskHoldsNothingAndTheOldOneMayReturn(t *testing.T) {
	s := onNodes(t, 2)
	s.restart(2, 22)
	s.want("leader -1 epoch 1 of [2] isr []")
	s.restart(2, 2)
	s.want("leader 2 epoch 2 of [2] isr [2]")
}

func TestARegistrationWithoutADiskIsNotTheLostOne(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	s.fence(2, 3)
	s.restart(3, 0)
	s.want("leader 1 epoch 0 of [1 2 3] isr [1] elr [2]")
}

func TestDamageCostsAPlaceUnlessItIsTheLast(t *testing.T) {
	s := onNodes(t, 1, 2)
	for _, n := range []ids.Node{1, 2} {
		s.do(Command{Damaged: &Damaged{Process: s.Node(n).Process(), Copies: []DamagedCopy{{s.p().ID, s.p().Version}}}})
		s.want("leader 2 epoch 2 of [1 2] isr [2]")
	}
}

func TestAnIdIsTakenOnlyFromTheDead(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	old, usurper := s.Node(2).Process(), Register{Node: 2, Member: 22, Disk: 22, Release: release.This()}
	s.refused(InUse, Command{Register: &usurper})
	usurper.Dead = old.Incarnation
	s.do(Command{Register: &usurper})
	s.refused(Stale, Command{Stop: &old})
	s.refused(Stale, Command{Unfence: &old})
	if s.do(Command{Fence: &Fence{Nodes: []Fenced{{Process: old}}}}); !s.Node(2).Up {
		t.Error("fencing an old run fenced the new one")
	}
}

func TestMaintenanceNeverBlocksWrites(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	s.do(Command{Maintenance: &Maintenance{Node: 1, On: true}})
	if next, urgent := s.Successor(s.p()); next != 2 || !urgent {
		t.Errorf("the successor is %d, urgent %t", next, urgent)
	}
	s.refused(Conflict, Command{Maintenance: &Maintenance{Node: 2, On: true}})
}

func TestCopiesThatStopTogetherAreStranded(t *testing.T) {
	s := onNodes(t, 1, 2)
	s.do(Command{Stop: new(s.Node(1).Process())})
	if s.Stranded(s.p(), 1) {
		t.Error("stranded, though node 2 serves")
	}
	if s.do(Command{Stop: new(s.Node(2).Process())}); !s.Stranded(s.p(), 1) || s.Stranded(s.p(), 2) {
		t.Error("the leader, and only it, must see to a rescue")
	}
}

func TestAMoveGrowsHandsOverAndThenShrinks(t *testing.T) {
	s := onNodes(t, 2, 1, 3)
	job := s.drain(2, 4, 1, 3)
	s.release(job)
	s.want("leader 2 epoch 0 of [2 1 3 4] isr [2 1 3]")
	s.add(4)
	s.release(job)
	s.want("leader 2 epoch 0 of [2 1 3 4] isr [2 1 3 4]")
	next, _ := s.Successor(s.p())
	s.alter(Alter{Successor: new(s.Node(next).Process())})
	s.restart(3, 3) // a copy that stays is in doubt
	s.release(job)
	s.want("leader 4 epoch 1 of [2 1 3 4] isr [2 1 3 4] restarted [3]")
	s.add(3)
	s.release(job)
	s.want("leader 4 epoch 2 of [4 1 3] isr [4 1 3]")
	if j := s.Job(job); j.Phase != Done || j.Copies != 1 || j.Handovers != 1 || j.Fewest != 3 {
		t.Errorf("the receipt is %+v", j)
	}
	s.refused(InvalidAssignment, Command{CreateTopic: &CreateTopic{Name: "u", ID: ids.Topic{2}, Assignment: []Nodes{{2}}}})
}

func TestAMoveNeverRaisesTheMinimum(t *testing.T) {
	s := onNodes(t, 2)
	s.do(Command{ConfigureTopic: &ConfigureTopic{ID: s.p().ID.Topic, Set: map[string]string{minISRSetting: "2"}}})
	if s.drain(2, 3); s.Topic("t").MinISR(s.p()) != 1 {
		t.Error("starting a move blocks writes")
	}
}

func TestACancelUndoesAMoveUnlessItsCopyIsNeeded(t *testing.T) {
	s := onNodes(t, 2)
	s.drain(2, 3)
	s.add(3)
	s.cancel(2)
	s.want("leader 2 epoch 1 of [2] isr [2]")

	s.drain(2, 3)
	s.add(3)
	s.fence(2)
	s.cancel(2)
	s.want("leader 3 epoch 2 of [2 3] isr [3]")
	s.release(0)
	s.want("leader 3 epoch 3 of [3] isr [3]")
}

func TestADrainIsNotDoneWhileItsNodeVotes(t *testing.T) {
	s := onNodes(t, 2)
	s.do(declaring(KindDrain, 1))
	job := s.JobFor(KindDrain, 1)
	s.refused(Conflict, Command{Seat: &Seat{Member: 1, Role: Learner}})
	s.refused(Stale, Command{Seat: &Seat{Member: 2, Role: Voter}})
	for _, seat := range []Seat{{2, Learner}, {2, Voter}, {1, Learner}} {
		if s.Finished(job) {
			t.Fatalf("finished with voters %v", s.Voters)
		}
		s.do(Command{Seat: &seat})
	}
	if !s.Finished(job) {
		t.Error("not finished")
	}
	s.refused(Stale, Command{Seat: &Seat{Member: 1, Role: Voter}})
}

func TestDrainsCheckedApartAreNotDeclaredTogether(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	first, second := declaring(KindDrain, 2), declaring(KindDrain, 3)
	first.Declare.Staying, second.Declare.Staying = 5, 5
	s.do(first)
	s.refused(Stale, second)
}

func TestARepairEndsWhenItsNodeReturns(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	s.refused(Stale, declaring(KindRepair, 3))
	s.fence(3)
	s.do(declaring(KindRepair, 3))
	if s.unfence(3); s.Node(3).Leaving() || s.JobFor(KindRepair, 3).Active() {
		t.Error("the repair goes on")
	}
}

func TestARemovalOrphansNothingUnasked(t *testing.T) {
	s := onNodes(t, 2, 3)
	s.refused(Conflict, Command{Remove: &Remove{Node: 2}})
	s.fence(3)
	s.fence(2)
	s.unfence(3)
	s.refused(Conflict, Command{Remove: &Remove{Node: 2}})
	if lost := s.do(Command{Remove: &Remove{Node: 2, AcceptLoss: true}}).Lost; len(lost) != 1 || s.p().LossEpoch != 2 {
		t.Errorf("lost are %v, from epoch %d", lost, s.p().LossEpoch)
	}
	s.want("leader 3 epoch 2 of [2 3] isr [3]")
	s.refused(Removed, Command{Register: &Register{Node: 2, Member: 2, Disk: 2, Release: release.This()}})
	if id := s.do(Command{Register: &Register{Member: 9, Disk: 9, Release: release.This()}}).Node; id != 6 {
		t.Errorf("a new node gets id %d, want 6", id)
	}
}

func TestARecoveredQuorumReusesNoNumber(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	s.State = s.Recovered(2, true)
	s.want("leader -1 epoch 1025 of [1 2 3] isr [1 2 3] restarted [1 2 3]")
	if first := s.do(Command{ReserveProducerIDs: &ReserveProducerIDs{Count: 1}}).FirstProducerID; first != missedProducerIDs {
		t.Errorf("the next producer id is %d", first)
	}
}
